"""Extrapolate the memory of an estimator's fit from fits on small samples."""

import pickle
import tracemalloc
from contextlib import suppress

import numpy as np

from hpcval.engine.families.sklearn_adapter.estimator import FittedEstimator
from hpcval.engine.rows import Rows
from hpcval.engine.settings import Params

SAMPLE_SIZES = (250, 500, 1000)
MIN_ROW_COUNT = 4000
"""With fewer rows, the samples would cost as much as a fold."""
LIBRARY_BYTES = 80 * 2**20
"""scikit-learn, SciPy and skops, once they are imported."""
MODEL_COPY_COUNT = 3
"""Saving a model holds the estimator, its archive, and the copy that verifies the archive."""


def extrapolate_fit_bytes(rows: Rows, params: Params) -> int:
    """Return the bytes that a fit on `rows` needs, if they grow linearly or quadratically with the rows."""
    order = np.random.default_rng(0).permutation(len(rows))
    samples = [rows.take(order[:size]) for size in SAMPLE_SIZES]
    try:
        FittedEstimator.fit(samples[0], params, 0)  # Imports must not count as the memory of a sample.
        small, medium, large = (_measure_fit_bytes(sample, params) for sample in samples)
    except Exception:  # The estimator may need more rows. If it fails on a fold too, that is reported.
        return 0
    exponent = 2 if large - medium > 3 * abs(medium - small) > 2**20 else 1
    growth = ((len(rows) / SAMPLE_SIZES[-1]) ** exponent - 1) / (1 - 0.5**exponent)
    return int(LIBRARY_BYTES + large + max(0, large - medium) * growth)


def _measure_fit_bytes(rows: Rows, params: Params) -> int:
    """Tracing sees NumPy's temporaries. Only the size of a pickle shows a model that is allocated in C."""
    tracemalloc.start()
    try:
        estimator = FittedEstimator.fit(rows, params, 0).estimator
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        return max(peak_bytes, MODEL_COPY_COUNT * len(pickle.dumps(estimator)))
    return peak_bytes
