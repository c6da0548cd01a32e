"""Arguments and options that several commands take, and the pool that they describe."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpcval.batch.common.paths import DEFAULT_STORE_NAME

if TYPE_CHECKING:
    from hpcval.batch.benchmark.workload import Workload
    from hpcval.batch.experiment.plan import Plan
    from hpcval.batch.parallel.pool import Pool

DEFAULT_STORE = Path(DEFAULT_STORE_NAME)
COMMAND_LINE = Path("the command line")
"""What a ConfigError names in place of a run file, for a value that came from an option."""


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


FormatOption = Annotated[Format, typer.Option(help="For the terminal, a program, a spreadsheet or a paper.")]
RunFile = Annotated[Path, typer.Argument(metavar="RUN.TOML", help="The run file.", show_default=False)]
StoreOption = Annotated[
    Path | None, typer.Option(help="By default, the stores of this directory's run files.")
]
Threads = Annotated[
    int | None,
    typer.Option(min=1, max=4096, help="Threads in each process; by default, the CPUs allocated to it."),
]
Memory = Annotated[
    str | None, typer.Option(help="The memory budget of a node, such as 8GB; by default, the job's limit.")
]
Probabilities = Annotated[
    bool,
    typer.Option("--probabilities", help="Predict each class's probability: CSV columns, or GeoTIFF bands."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Predict even if the values do not resemble the training data.")
]


@contextmanager
def open_limited_pool(threads: int | None, memory: str | None) -> Iterator[Pool]:
    """Yield the pool of a command that has no run file. Under MPI, only rank 0 enters the body."""
    from hpcval.batch.config.section_validation import validate_section
    from hpcval.batch.config.sections import ResourcesSection
    from hpcval.batch.parallel.launch import open_pool

    with open_pool() as pool:
        pool.set_limits(threads, validate_section(ResourcesSection, {"memory": memory}, COMMAND_LINE).memory)
        yield pool


def open_plan_and_pool(
    run_file: Path, threads: int | None, memory: str | None, allow_missing_data: bool = False
) -> AbstractContextManager[tuple[Plan, Pool]]:
    """Like `open_workload_and_pool`, for a command that needs a single run."""

    def load_saved_plan() -> Plan:
        from hpcval.batch.planner.plan_builder import load_plan, load_plan_for_browsing

        return (load_plan_for_browsing if allow_missing_data else load_plan)(run_file, save=True)

    return _open_pool_and_load(load_saved_plan, threads, memory)


def open_workload_and_pool(
    run_file: Path, threads: int | None, memory: str | None, allow_missing_data: bool = False
) -> AbstractContextManager[tuple[Workload, Pool]]:
    """Yield the plan or the benchmark, and the pool to compute it on. Under MPI, only rank 0 enters the body.

    With `allow_missing_data`, the store's copy of the data replaces data files that no longer exist.
    """

    def load_saved_workload() -> Workload:
        from hpcval.batch.benchmark.workload import load_workload

        return load_workload(run_file, True, allow_missing_data)

    return _open_pool_and_load(load_saved_workload, threads, memory)


@contextmanager
def _open_pool_and_load[W: Workload](
    load: Callable[[], W], threads: int | None, memory: str | None
) -> Iterator[tuple[W, Pool]]:
    from hpcval.batch.common.log import log_message
    from hpcval.batch.config.section_validation import validate_section
    from hpcval.batch.config.sections import ResourcesSection
    from hpcval.batch.parallel.launch import open_pool
    from hpcval.batch.parallel.resources import is_login_node

    if not gc.get_freeze_count():
        gc.freeze()  # Later collections, above all those at exit, then skip the imported modules.
    requested = validate_section(ResourcesSection, {"threads": threads, "memory": memory}, COMMAND_LINE)
    with open_pool() as pool:
        workload = load()
        configured = workload.run.config.resources
        pool.set_limits(requested.threads or configured.threads, requested.memory or configured.memory)
        if is_login_node() and not (requested.threads or configured.threads):
            log_message(
                f"This looks like a login node, so it uses only {pool}; see `hpcval submit` and --threads."
            )
        yield workload, pool
