"""Rebuild a data frame from numbers and level indices, for estimators that select columns by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

type Columns = Sequence[tuple[str, Sequence[str]]]
"""The name and levels of each feature; a numeric one has no levels."""


def build_data_frame(x: Array, columns: Columns, dtypes: dict[str, str]) -> Any:
    """Return a pandas frame with the `dtypes`. An unknown level is a missing value."""
    import pandas as pd

    if len(columns) != x.shape[1]:
        raise InputError(
            '`frame` needs a table with named columns, and encode = "none" without `select` or `reduce` '
            "under [preprocess]; change these, or remove `frame`"
        )
    series = {}
    for (name, levels), values in zip(columns, x.T, strict=True):
        if levels:
            codes = np.where((values >= 0) & (values < len(levels)), values, -1).astype(int)
            column = pd.Series(pd.Categorical.from_codes(codes, list(levels)))
        else:
            column = pd.Series(values)
        dtype = dtypes.get(name, "category" if levels else "float64")
        is_numeric_dtype = pd.api.types.is_numeric_dtype(pd.api.types.pandas_dtype(dtype))
        if is_numeric_dtype and (levels or column.hasnans):
            dtype = "category" if levels else "float64"
        series[name] = column.astype(dtype)
    return pd.DataFrame(series)
