"""cffi bindings to engine/csrc/glm.h."""

import os
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from hpcval.engine.rows import Array

_glm = import_module("hpcval.engine.families.linear._glm")
ffi: Any = _glm.ffi
lib: Any = _glm.lib


def is_avx2_allowed() -> bool:
    """The C code uses AVX2 if the CPU has it, unless HPCVAL_ISA selects the baseline."""
    return os.environ.get("HPCVAL_ISA") != "baseline"


def allocate_aligned(shape: tuple[int, ...]) -> Array:
    """Return an uninitialised array that starts at a cache line, so that no SIMD load spans two."""
    memory = np.empty(prod(shape) + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + prod(shape)].reshape(shape)


def convert_array(array: Array, c_type: str = "double") -> Any:
    """Return a pointer to `array`, or to a copy if it is not contiguous or has another type."""
    return ffi.from_buffer(f"{c_type}[]", np.ascontiguousarray(array, c_type.removesuffix("_t")))


def convert_columns(x: Any) -> dict[str, Any]:
    """Return the fields of a `glm_matrix` for the sparse matrix `x`. They must outlive the struct."""
    columns = x.tocsc()
    return {
        "row_count": x.shape[0],
        "column_count": x.shape[1],
        "values": convert_array(columns.data),
        "column_starts": convert_array(columns.indptr, "int64_t"),
        "row_indices": convert_array(columns.indices, "int32_t"),
    }
