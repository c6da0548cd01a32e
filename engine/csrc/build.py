"""The cffi build of the SVM core. Paths are relative to the project root, as setuptools requires."""

import re
from pathlib import Path

from cffi import FFI

SOURCE_DIRECTORY = Path("engine/csrc")
PUBLIC_HEADERS = ("svm.h", "vote.h")
COMPILER_FLAGS = [
    "-std=c11",
    "-O3",
    "-ffp-contract=off",  # Implicit FMA would make a value depend on the loop that computed it.
    "-fno-trapping-math",
    "-fno-wrapv",  # Python's -fwrapv slows every loop with an int index.
    "-fvisibility=hidden",
]


def list_sources(pattern: str) -> list[str]:
    paths = SOURCE_DIRECTORY.glob(pattern)
    return sorted(str(path) for path in paths if not path.name.startswith(("glm", "sparse_text", "trees")))


builder = FFI()
for header in PUBLIC_HEADERS:
    builder.cdef(re.sub(r"(?m)^#.*$", "", (SOURCE_DIRECTORY / header).read_text()))
builder.set_source(
    "hpcval.engine.families.svm._core",
    "\n".join(f'#include "{header}"' for header in PUBLIC_HEADERS),
    sources=list_sources("*.c"),
    depends=list_sources("*.h"),
    include_dirs=[str(SOURCE_DIRECTORY)],
    libraries=["m"],
    extra_compile_args=COMPILER_FLAGS,
)
