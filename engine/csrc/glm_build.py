"""The cffi build of the linear family's C code. setup.py runs it from the project root."""

import re
from pathlib import Path

from cffi import FFI

SOURCE_DIRECTORY = Path("engine/csrc")

builder = FFI()
builder.cdef(re.sub(r"(?m)^#.*$", "", (SOURCE_DIRECTORY / "glm.h").read_text()))
builder.set_source(
    "hpcval.engine.families.linear._glm",
    '#include "glm.h"',
    sources=sorted(map(str, SOURCE_DIRECTORY.glob("glm*.c"))),
    depends=sorted(map(str, [*SOURCE_DIRECTORY.glob("glm*.h"), SOURCE_DIRECTORY / "simd_vector.h"])),
    include_dirs=[str(SOURCE_DIRECTORY)],
    libraries=["m"],
    extra_compile_args=[
        "-std=c11",
        "-O3",
        "-ffp-contract=off",
        "-fno-trapping-math",
        "-fno-math-errno",
        "-fno-wrapv",
        "-fvisibility=hidden",
    ],
)
