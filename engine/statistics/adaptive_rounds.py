"""Which candidates of an adaptive search the bootstrap may select.

The bootstrap assumes that the candidates do not depend on its out-of-bag units. Those of a later round do:
they were proposed near what scored well on all units, by chance too. On random labels, selecting among all
of them leaves the corrected estimate optimistic.
"""

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.statistics.contenders import Contenders
from hpcval.engine.statistics.resampling_units import compute_norms

MIN_GAIN = 2
"""The paired standard errors by which later rounds must improve on the earlier ones to count."""


def find_selectable_contenders(contenders: Contenders, round_indices: Array) -> Array:
    """Return a mask of the contenders up to the first round that no later one improves on significantly.

    `round_indices`, of shape (candidate_count,), gives the round that proposed each candidate.
    """
    contender_rounds, losses, influences = (
        round_indices[contenders.indices],
        contenders.losses,
        contenders.influences,
    )
    best_index = losses.argmin()
    for round_index in np.unique(contender_rounds):
        mask: Array = contender_rounds <= round_index
        incumbent_index = np.where(mask, losses, np.inf).argmin()
        standard_error = compute_norms(influences[incumbent_index] - influences[best_index])
        if losses[incumbent_index] - losses[best_index] <= MIN_GAIN * standard_error:
            break
    return mask
