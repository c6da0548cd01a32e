"""Shell scripts that run hpcval under the names of LIBSVM's and piSVM's programs."""

import shlex
import sys
from pathlib import Path

COMMAND_BY_PROGRAM = {
    "svm-train": "train",
    "svm-predict": "predict",
    "svm-scale": "scale",
    "svm-grid": "grid",
    "grid.py": "grid",
    "pisvm-train": "train",
    "pisvm-predict": "predict",
    "pisvm-scale": "scale",
}


def write_wrapper_scripts(directory: Path) -> list[Path]:
    """Write a wrapper of this installation for each program, creating `directory`. Return their paths."""
    directory.mkdir(parents=True, exist_ok=True)
    for program, command in COMMAND_BY_PROGRAM.items():
        script_path = directory / program
        script_path.unlink(missing_ok=True)  # It may be a symlink to the real program, which must not change.
        # -P prevents imports of the user's Python files from the working directory.
        script_path.write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m hpcval libsvm {command} "$@"\n',
            encoding="utf-8",
        )
        script_path.chmod(0o755)
    return [directory / program for program in COMMAND_BY_PROGRAM]
