"""Pass NumPy arrays to the C code for trees."""

from importlib import import_module
from typing import Any

import numpy as np

from hpcval.engine.rows import Array

_core = import_module("hpcval.engine.families.trees._core")
ffi, lib = _core.ffi, _core.lib


def get_pointer(type_name: str, array: Array) -> Any:
    """Return a pointer that keeps `array`, or a contiguous copy of type `type_name`, alive."""
    return ffi.from_buffer(f"{type_name}[]", np.ascontiguousarray(array, type_name.removesuffix("_t")))


class Struct:
    """A C struct that keeps the arrays of its pointer fields alive. Omitted fields are zero."""

    def __init__(self, type_name: str, **fields: Array | int) -> None:
        field_types = dict(ffi.typeof(type_name).fields)
        self._fields = {
            name: get_pointer(field_types[name].type.item.cname, value)
            if isinstance(value, np.ndarray)
            else value
            for name, value in fields.items()
        }
        self.pointer = ffi.new(f"{type_name} *", self._fields)
