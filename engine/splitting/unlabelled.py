"""Which unlabelled rows a fold may train on.

The rule depends on the fold's training rows alone, and treats every other labelled row as held out. It
therefore also covers the outer fold of an inner fold, and the folds that a study derives.
"""

from dataclasses import replace

import numpy as np

from hpcval.engine.rows import Array, Rows
from hpcval.engine.splitting.spatial import compute_buffer_mask


def take_training_rows(rows: Rows, training_indices: Array) -> Rows:
    """Like `Rows.take`, but keep the unlabelled rows that are independent of the rows that are left out.

    Such a row shares no group with them, lies outside their buffer, and is no later than the last
    training row.
    """
    train, unlabelled = rows.take(training_indices), rows.unlabelled
    if unlabelled is None:
        return train
    held_out_mask, usable_mask = np.ones(len(rows), bool), np.ones(len(unlabelled), bool)
    held_out_mask[training_indices] = False
    if rows.groups is not None and unlabelled.groups is not None:
        usable_mask &= ~np.isin(unlabelled.groups, rows.groups[held_out_mask])
    if coordinates := unlabelled.coordinates:
        held_out_coordinates = coordinates.labelled[held_out_mask]
        usable_mask &= ~compute_buffer_mask(
            coordinates.unlabelled, held_out_coordinates, unlabelled.buffer_width
        )
    if times := unlabelled.times:
        usable_mask &= times.unlabelled <= times.labelled[training_indices].max()
    return replace(train, unlabelled=unlabelled.take(np.flatnonzero(usable_mask), training_indices))
