"""`Workload`, and the functions that prepare the timed command of one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.workload_inputs import (
    write_arrays,
)
from hpcval.commands.app import app

type Call = Callable[[], object]


class Workload(NamedTuple):
    name: str
    size: int
    prepare: Callable[[int], Call]
    """Takes a size, writes the inputs to the working directory, and returns the call to time."""
    unit: str = "rows"


def bind_command(command_line: str) -> Call:
    return partial(app, command_line.split(), standalone_mode=False)


def prepare_import(path: str, write_data: Callable[[str, int], object], row_count: int) -> Call:
    write_data(path, row_count)
    return bind_command(f"data import {path}")


def define_run(
    model_toml: str, extra_toml: str = "", write_data: Callable[[int], str] = write_arrays
) -> Callable[[int], Call]:
    """Return a `prepare` function for `hpcval batch`.

    `extra_toml` follows the keys of [data]. There are 3 folds unless it contains [validation].
    """

    def prepare(size: int) -> Call:
        validation_toml = "" if "[validation]" in extra_toml else "[validation]\nfolds = 3"
        Path("run.toml").write_text(
            f"[data]\n{write_data(size)}\n{extra_toml}\n{validation_toml}\n[[model]]\n{model_toml}\n"
        )
        return bind_command("batch run.toml")

    return prepare


def define_follow_up(prepare_run: Callable[[int], Call], command_line: str) -> Callable[[int], Call]:
    """Return a `prepare` function that completes a run, so that only `command_line` is timed."""

    def prepare(size: int) -> Call:
        prepare_run(size)()
        return bind_command(command_line)

    return prepare
