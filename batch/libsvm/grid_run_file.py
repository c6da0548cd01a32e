"""The run file that is generated for a grid.py search."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit

from hpcval.batch.libsvm.grid_points import HYPERPARAMETER_BY_AXIS, GridPoint, Log2Ranges, get_point_params
from hpcval.batch.libsvm.svm_problem import SvmProblem
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.family import SvmFamily

GENERATED_FILE_HEADER = (
    "# Written by `hpcval libsvm grid`, which replaces this file. To keep changes, remove this line.\n"
)
"""Identifies generated files, including existing ones, so the text must not change."""


def format_run_file(
    data_path: Path,
    problem: SvmProblem,
    fold_count: int,
    ranges: Log2Ranges,
    extra_points: Sequence[GridPoint],
) -> str:
    """Return a run file with one [[model]] table for `ranges`, and one for each of `extra_points`."""
    params = problem.params
    range_grid = {
        HYPERPARAMETER_BY_AXIS[axis]: {"log2": bounds}
        for axis, bounds in ranges.items()
        if HYPERPARAMETER_BY_AXIS[axis] in params
    }
    grids = [range_grid, *(get_point_params(point, params) for point in extra_points)]
    scheme: dict[str, Any] = {"scheme": "loocv"} if fold_count == len(problem.rows) else {"folds": fold_count}
    return GENERATED_FILE_HEADER + tomlkit.dumps(
        {
            "data": {"path": str(data_path), "task": problem.rows.task, "numeric": "all"},
            "validation": scheme | {"duplicates": "ignore"},
            "preprocess": {"scale": "none"},
            "model": [_inline_subtables({"family": SvmFamily.name} | params | grid) for grid in grids],
        }
    )


def check_replaceable(run_file_path: Path) -> None:
    """Raise InputError if `run_file_path` exists and is not a generated file."""
    if run_file_path.exists() and not run_file_path.read_bytes().startswith(GENERATED_FILE_HEADER.encode()):
        raise InputError(
            f"{run_file_path}: is not a generated run file, and would be overwritten; "
            "rename it, or choose another name with -out"
        )


def _inline_subtables(table: dict[str, Any]) -> dict[str, Any]:
    def build_inline_table(entries: dict[str, Any]) -> Any:
        inline_table = tomlkit.inline_table()
        inline_table.update(entries)
        return inline_table

    return {
        key: build_inline_table(value) if isinstance(value, dict) else value for key, value in table.items()
    }
