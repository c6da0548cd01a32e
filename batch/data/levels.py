"""Restriction of the levels of text columns to those of the training rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcval.batch.data import catalog
from hpcval.batch.data.dataset import Dataset
from hpcval.engine.rows import Array, dense


def restrict_levels(dataset: Dataset, training_indices: Array, store: Path | None) -> Dataset:
    """Return `dataset` with only the levels of the rows at `training_indices`, saved to `store` if given.

    Other levels become missing values, as in a separate test file. They would otherwise add indicator
    columns, and could be the reference level. If there are none, `dataset` itself is returned.
    """
    x, level_names = dataset.rows.x, list(dataset.schema.level_names)
    for feature_index in np.flatnonzero(dataset.rows.levels).tolist():
        names = level_names[feature_index]
        codes = np.nan_to_num(dense(x)[:, feature_index], nan=len(names)).astype(np.intp)
        used_codes = np.flatnonzero(np.bincount(codes[training_indices])[: len(names)])
        if 0 < len(used_codes) < len(names):
            new_codes = np.full(len(names) + 1, np.nan)
            new_codes[used_codes] = np.arange(len(used_codes))
            x = x.copy() if x is dataset.rows.x else x
            x[:, feature_index] = new_codes[codes]
            level_names[feature_index] = tuple(names[code] for code in used_codes)
    if x is dataset.rows.x:
        return dataset
    schema = replace(dataset.schema, level_names=tuple(level_names))
    rows = replace(dataset.rows, x=x, levels=schema.level_counts)
    restricted = replace(dataset, rows=rows, schema=schema).with_content_key()
    return restricted if store is None else catalog.save_dataset(restricted, store)
