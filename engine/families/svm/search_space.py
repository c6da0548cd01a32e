"""The default search space of the `svm` family."""

import math
from collections.abc import Callable

from hpcval.engine.ranges import DefaultSearchSpace, Range
from hpcval.engine.rows import Rows, dense
from hpcval.engine.settings import Params

MAX_VARIANCE_VALUES = 2**22
LARGE_ROW_COUNT = 20_000
"""Above this size, high values of C take most of the time and rarely help."""


def build_search_space(params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> DefaultSearchSpace:
    """Centre gamma on 1 / the total variance of the preprocessed features, rounded to a power of 2."""
    x = preprocess_rows().x
    total_variance = float(dense(x[:: 1 + x.shape[0] * x.shape[1] // MAX_VARIANCE_VALUES]).var(axis=0).sum())
    center = 2.0 ** -round(math.log2(total_variance)) if 0 < total_variance < math.inf else 1.0
    is_rbf = params["kernel"] == "rbf"
    max_exponent = (11 if is_rbf else 5) - (4 if len(rows) > LARGE_ROW_COUNT else 0)
    space: DefaultSearchSpace = {
        "C": [2.0**exponent for exponent in range(max_exponent - 14, max_exponent + 1, 2)],
        "gamma": Range(center / 256, center * (16 if is_rbf else 1), grid_size=7 if is_rbf else 5),
        "degree": [2, 3],
    }
    if not rows.classes or params["formulation"] == "one-class":
        return space | {"nu": Range(0.05, 0.8, grid_size=5)}
    class_sizes = rows.compute_class_sizes()
    min_size = class_sizes[class_sizes > 0].min()
    max_nu = float(f"{1.8 * min_size / (min_size + class_sizes.max()):.2g}")
    return space | {"nu": Range(max_nu / 16, max_nu, grid_size=5)}
