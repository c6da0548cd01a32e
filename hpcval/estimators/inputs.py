"""Conversion of scikit-learn's arrays and estimator arguments to the engine's rows and hyperparameters."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_array

from hpcval.batch.libsvm.svm_params import build_svm_params
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix, Rows, Task
from hpcval.engine.settings import Params, Setting

FEATURE_CHECK_OPTIONS: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64, "order": "C"}
"""The keyword arguments of `validate_data` for a feature matrix."""


def convert_estimator_params(estimator_params: Params, task: Task) -> Params:
    """Return the SVM family's validated hyperparameters, omitting those that do not apply."""
    formulation = "c" if estimator_params.get("nu") is None else "nu"
    values = estimator_params | {"formulation": formulation, "tolerance": estimator_params["tol"]}

    def get_value(setting: Setting) -> Any:
        value = values.get(setting.name, setting.default)
        try:
            return setting.validate_value(value.item() if isinstance(value, np.generic) else value)
        except InputError as error:
            raise InputError(f"{setting.name}: {error}") from None

    return build_svm_params(task, get_value)


def to_canonical_matrix(x: Any) -> Matrix:
    """Return a dense `x` unchanged, or a CSR copy of a sparse one without duplicates or explicit zeros."""
    if isinstance(x, np.ndarray):
        return x
    matrix: csr_array[Any, Any] = csr_array(x, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def validate_sample_weight(sample_weight: Any, row_count: int) -> Array:
    """Return `sample_weight` as an array of shape (row_count,). None gives unit weights."""
    if sample_weight is None:
        return np.ones(row_count)
    weights: Array = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have shape ({row_count},), as y does; got {weights.shape}")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError("sample_weight is negative or all zero; give non-negative weights, some above zero")
    return weights


def merge_duplicate_rows(rows: Rows) -> tuple[Rows, Array]:
    """Return the unique rows with summed weights, and the index of each of `rows` among them.

    The optimum is unchanged, and the solver's result becomes independent of row order and repetition.
    """
    x = rows.x
    if isinstance(x, np.ndarray):
        row_bytes = [row.tobytes() for row in x + 0.0]  # Adding zero converts -0 to 0.
    else:
        row_bytes = [
            x.indices[row_slice].astype(np.int64).tobytes() + x.data[row_slice].tobytes()
            for row_slice in map(slice, x.indptr[:-1], x.indptr[1:], strict=True)
        ]
    keys = np.array([y.tobytes() + features for y, features in zip(rows.y, row_bytes, strict=True)], object)
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return replace(rows.take(first_indices), weights=np.bincount(inverse, rows.weights)), inverse


def compute_weighted_variance(x: Matrix, weights: Array) -> float:
    """Return the variance of all entries of `x`, with row weights of shape (row_count,)."""
    entry_weights = weights / weights.sum() / x.shape[1]
    mean = entry_weights @ x.sum(axis=1)
    if isinstance(x, np.ndarray):
        return float(entry_weights @ ((x - mean) ** 2).sum(axis=1))
    return float(entry_weights @ x.multiply(x).sum(axis=1) - mean**2)
