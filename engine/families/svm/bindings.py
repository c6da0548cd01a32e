"""cffi bindings to the C core, and selection of its instruction set."""

import os
from importlib import import_module
from typing import Any

import numpy as np

from hpcval.engine.errors import Cancelled, InputError
from hpcval.engine.rows import Array

_core = import_module("hpcval.engine.families.svm._core")
ffi: Any = _core.ffi
lib: Any = _core.lib

INSTRUCTION_SETS = {"avx512": lib.SVM_AVX512, "avx2": lib.SVM_AVX2, "baseline": lib.SVM_BASELINE}
_C_ARRAY_TYPES = {"f4": "float[]", "f8": "double[]", "i4": "int32_t[]", "i8": "int64_t[]"}
_PANEL_WIDTH = int(lib.SVM_PANEL_WIDTH)


def list_instruction_sets() -> list[str]:
    """Return the instruction sets that this CPU supports, fastest first."""
    return [name for name, code in INSTRUCTION_SETS.items() if lib.svm_supports_instruction_set(code)]


def get_instruction_set() -> str:
    """Return the instruction set that HPCVAL_ISA names, or else the fastest supported one."""
    supported = list_instruction_sets()
    name = os.environ.get("HPCVAL_ISA") or supported[0]
    if name not in supported:
        raise InputError(
            f"HPCVAL_ISA={name} is not supported by this CPU; choose from {', '.join(supported)}"
        )
    return name


def to_pointer(array: Array | None) -> Any:
    """Return a C view of a contiguous array. A struct that stores the view does not keep `array` alive."""
    return ffi.NULL if array is None else ffi.from_buffer(_C_ARRAY_TYPES[array.dtype.str[1:]], array)


def round_up_to_panel(length: int) -> int:
    return -(-length // _PANEL_WIDTH) * _PANEL_WIDTH


def allocate_aligned_floats(length: int) -> Array:
    """Return an uninitialised float32 array aligned to a cache line. The core may read one vector past it.

    NumPy requests huge pages, and pages that are never touched use no memory.
    """
    buffer = np.empty(length + 32, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + length]


def attach_destructor(handle: Any, destructor: Any) -> Any:
    """Return `handle`, to be passed to `destructor` on garbage collection. Raise MemoryError if NULL."""
    if handle == ffi.NULL:
        check_status(lib.SVM_NO_MEMORY)
    return ffi.gc(handle, destructor)


def check_status(status: int) -> int:
    """Raise the exception for an error status. Otherwise return `status`: SVM_DONE or SVM_PAUSED."""
    if status == lib.SVM_CANCELLED:
        raise Cancelled
    if status == lib.SVM_NO_MEMORY:
        raise MemoryError("the SVM core could not allocate its working arrays")
    return status
