"""The cffi build of the tree code. setup.py runs it from the project root."""

import re
from pathlib import Path

from cffi import FFI

SOURCE_DIRECTORY = Path("engine/csrc")

builder = FFI()
builder.cdef(re.sub(r"(?m)^#.*$", "", (SOURCE_DIRECTORY / "trees.h").read_text()))
builder.set_source(
    "hpcval.engine.families.trees._core",
    '#include "trees.h"',
    sources=sorted(map(str, SOURCE_DIRECTORY.glob("trees*.c"))),
    depends=sorted(map(str, SOURCE_DIRECTORY.glob("trees*.h"))),
    include_dirs=[str(SOURCE_DIRECTORY)],
    libraries=["m"],
    extra_compile_args=["-std=c11", "-O3", "-ffp-contract=off", "-fno-wrapv", "-fvisibility=hidden"],
)
