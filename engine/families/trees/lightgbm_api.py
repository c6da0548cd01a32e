"""LightGBM's public C API (c_api.h).

The `lightgbm` package supplies the library. It is not imported, because it imports scikit-learn and pandas,
which takes longer than a small grid does.
"""

import ctypes
import weakref
from ctypes import byref, c_int, c_int64, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hpcval.engine.rows import Array, Matrix
from hpcval.engine.settings import Params

COMMON_PARAMS: Params = {
    "num_threads": 1,
    "deterministic": True,
    "verbosity": -1,
    "feature_pre_filter": False,
}
"""Without `feature_pre_filter`, the bins do not depend on the minimum leaf size."""
_FLOAT32, _FLOAT64, _INT64 = 0, 1, 3
"""The values of C_API_DTYPE_*."""


@cache
def _load_library() -> ctypes.CDLL:
    spec = find_spec("lightgbm")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("boosting requires the package lightgbm; run pip install lightgbm")
    bundled_paths = Path(spec.origin).parent.glob("lib/lib_lightgbm.*")
    library = ctypes.CDLL(next(bundled_paths, "lib_lightgbm.so"))
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library


def _call(function_name: str, *arguments: Any) -> None:
    """Call LGBM_{function_name}. Arrays, which must be contiguous, are passed as pointers."""
    library = _load_library()
    converted = [c_void_p(item.ctypes.data) if isinstance(item, np.ndarray) else item for item in arguments]
    if getattr(library, f"LGBM_{function_name}")(*converted):
        raise RuntimeError(f"LightGBM failed in {function_name}: {library.LGBM_GetLastError().decode()}")


def _format_params(params: Params) -> bytes:
    return " ".join(f"{name}={value}" for name, value in (COMMON_PARAMS | params).items()).encode()


class Dataset:
    """Binned training rows. One booster at a time may use them."""

    def __init__(self, x: Matrix, labels: Array, weights: Array | None, params: Params) -> None:
        self.handle = c_void_p()
        trailing_arguments = (_format_params(params), None, byref(self.handle))
        if isinstance(x, np.ndarray):
            values = np.ascontiguousarray(x, float)
            _call("DatasetCreateFromMat", values, _FLOAT64, *x.shape, True, *trailing_arguments)
        else:
            indptr, indices, values = (
                x.indptr.astype(np.int64),
                x.indices.astype(np.int32),
                x.data.astype(float),
            )
            sizes = map(c_int64, (len(indptr), len(values), x.shape[1]))
            _call(
                "DatasetCreateFromCSR", indptr, _INT64, indices, values, _FLOAT64, *sizes, *trailing_arguments
            )
        weakref.finalize(self, _call, "DatasetFree", self.handle).atexit = False
        _call("DatasetSetField", self.handle, b"label", labels.astype(np.float32), len(labels), _FLOAT32)
        if weights is not None:
            _call(
                "DatasetSetField", self.handle, b"weight", weights.astype(np.float32), len(weights), _FLOAT32
            )


class Booster:
    """Continues boosting from `initial_scores`, the raw scores of shape (row_count, trees per round)."""

    def __init__(self, dataset: Dataset, initial_scores: Array, params: Params) -> None:
        self._dataset, self._handle = dataset, c_void_p()
        scores = initial_scores.ravel("F")
        _call("DatasetSetField", dataset.handle, b"init_score", scores, len(scores), _FLOAT64)
        _call("BoosterCreate", dataset.handle, _format_params(params), byref(self._handle))
        weakref.finalize(self, _call, "BoosterFree", self._handle).atexit = False
        self.iteration_count = 0

    def run_round(self) -> bool:
        """Return whether the round added trees. LightGBM discards a round in which no tree has a split."""
        is_finished, iteration_count, previous_count = c_int(), c_int(), self.iteration_count
        _call("BoosterUpdateOneIter", self._handle, byref(is_finished))
        _call("BoosterGetCurrentIteration", self._handle, byref(iteration_count))
        self.iteration_count = iteration_count.value
        return self.iteration_count > previous_count

    def export_model(self, first_iteration: int, expected_bytes: int) -> str:
        """Return the trees from `first_iteration` on, in LightGBM's text model format."""
        buffer, length = np.empty(expected_bytes, np.uint8), c_int64()
        arguments = (first_iteration, -1, 0, c_int64(len(buffer)), byref(length), buffer)
        _call("BoosterSaveModelToString", self._handle, *arguments)
        if length.value > len(buffer):
            return self.export_model(first_iteration, length.value)
        return buffer[: length.value - 1].tobytes().decode()
