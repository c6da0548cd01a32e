"""The cffi build of the LIBSVM text parser. setup.py runs it from the project root."""

from pathlib import Path

from cffi import FFI

builder = FFI()
builder.cdef(Path("engine/csrc/sparse_text.h").read_text())
builder.set_source(
    "hpcval.engine._sparse_text",
    '#include <stdint.h>\n#include "sparse_text.h"',
    sources=["engine/csrc/sparse_text.c"],
    depends=["engine/csrc/sparse_text.h"],
    include_dirs=["engine/csrc"],
    extra_compile_args=["-std=c11", "-O3"],
)
