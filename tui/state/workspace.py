"""The state that all pages share."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hpcval.batch.jobs.overview import RunOverview
from hpcval.engine.errors import InputError

if TYPE_CHECKING:  # Importing these would delay the first screen.
    from hpcval.batch.config.editor import RunFileEditor
    from hpcval.tui.state.results_snapshot import ResultsSnapshot


class Workspace:
    """The directory that the TUI was opened on, its current run, and the unsaved changes of each run."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.overview = RunOverview(directory)
        self.run_file: Path | None = None
        self.editors: dict[Path, RunFileEditor] = {}
        self.snapshot: ResultsSnapshot | None = None
        """The most recently loaded results, which a page reuses if they are up to date."""
        self.selection_overrides: dict[Path, dict[str, str]] = {}
        """For each run file, the `metric` and `rule` that are displayed instead of those in [select]."""

    def has_benchmark(self) -> bool:
        """Return whether the current run is a benchmark. It reads the run file, so call it in a thread."""
        with suppress(InputError, ImportError, OSError):  # The page that opens reports the error.
            from hpcval.batch.benchmark.workload import is_benchmark_path

            return self.run_file is not None and is_benchmark_path(self.run_file)
        return False
