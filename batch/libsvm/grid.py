"""grid.py: a search over C and gamma, computed as an ordinary run and reported in grid.py's formats."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcval.batch.common.log import log_message
from hpcval.batch.common.output_files import check_outputs
from hpcval.batch.config.run_file import parse_run
from hpcval.batch.libsvm.command_line import (
    OPTIONAL_VALUE,
    CommandLine,
    apply_resource_flags,
    parse_command_line,
)
from hpcval.batch.libsvm.cross_validation import cross_validate_problem
from hpcval.batch.libsvm.grid_output import (
    GridSearchResult,
    collect_point_scores,
    format_out_line,
    format_search_log,
    select_best_point,
)
from hpcval.batch.libsvm.grid_plot import write_contour_plot
from hpcval.batch.libsvm.grid_points import (
    GridPoint,
    generate_points,
    get_point_params,
    parse_log2_ranges,
    read_resumed_points,
)
from hpcval.batch.libsvm.grid_run_file import check_replaceable, format_run_file
from hpcval.batch.libsvm.svm_problem import TRAIN_FLAGS, SvmProblem, parse_fold_count, read_svm_problem
from hpcval.batch.libsvm.text_io import print_warning, write_text
from hpcval.batch.output.terminal.progress import display_progress
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.planner.plan_builder import build_plan
from hpcval.batch.runner.run import run_plan
from hpcval.engine.errors import InputError
from hpcval.engine.scoring.metrics import get_metric
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.text import format_count

GRID_FLAGS = dict.fromkeys(["-log2c", "-log2g", "-svmtrain", "-gnuplot", "-out", "-png"], 1)
GRID_FLAGS |= {"-resume": OPTIONAL_VALUE} | TRAIN_FLAGS
DEFAULT_FOLD_COUNT = 5


def run_grid(args: Sequence[str], pool: Pool) -> None:
    """Run grid.py with the command-line arguments `args`."""
    command_line = parse_command_line(args, GRID_FLAGS, "dataset")
    apply_resource_flags(pool, command_line)
    (data_path,) = command_line.paths
    ranges = parse_log2_ranges(command_line)
    out_path, plot_path, run_file_path = _resolve_output_paths(command_line, data_path, len(ranges))
    resumed_points: list[GridPoint] = []
    if "-resume" in command_line.flags:
        (resume_name,) = command_line.flags["-resume"] or [f"{data_path.name}.out"]
        resumed_points = read_resumed_points(Path(resume_name), list(ranges))
    range_points = generate_points(ranges)
    points = [*resumed_points, *(point for point in range_points if point not in resumed_points)]

    problem = read_svm_problem(command_line, data_path)
    if problem.rows.x.min() == problem.rows.x.max() == 0:
        raise InputError(f"{data_path}: no row has a feature, so there is nothing to search; check the file")
    fold_count = parse_fold_count(command_line, problem, DEFAULT_FOLD_COUNT)
    if problem.svm_type == "one_class" and set(problem.y_true.tolist()) != {1, -1}:
        result = _search_without_store(data_path, problem, fold_count, points, pool)
    else:
        extra_points = [point for point in resumed_points if point not in range_points]
        run_file_text = format_run_file(data_path, problem, fold_count, ranges, extra_points)
        result = _search_as_run(run_file_text, run_file_path, pool)

    point_scores = collect_point_scores(result, problem, points)
    if unconverged_count := int((~result.score_table.converged).sum()):
        print_warning(f"{format_count(unconverged_count, 'point')} did not converge and cannot be selected")
    if out_path:
        write_text(out_path, map(format_out_line, point_scores))
    print(*format_search_log(result, point_scores, len(resumed_points)), sep="\n")
    if plot_path:
        write_contour_plot(
            plot_path, data_path.name, point_scores, select_best_point(result, point_scores).point
        )


def _resolve_output_paths(
    command_line: CommandLine, data_path: Path, axis_count: int
) -> tuple[Path | None, Path | None, Path]:
    """Return the checked paths of the -out file, the plot and the run file; None for a disabled output.

    The run file is named after the -out file, so searches with different -out files are different runs.
    """
    out_path: Path | None = None
    plot_path: Path | None = None
    if command_line.flags.get("-out") != ["null"]:
        out_path = command_line.get_path("-out") or Path(f"{data_path.name}.out")
    if axis_count == 2 and command_line.flags.get("-gnuplot") != ["null"]:
        plot_path = command_line.get_path("-png") or Path(f"{data_path.name}.png")
    stem = out_path.name.removesuffix(".out") if out_path else data_path.name
    run_file_path = Path(f"{stem}-grid.toml")
    check_outputs([path for path in (out_path, plot_path, run_file_path) if path], [data_path])
    check_replaceable(run_file_path)
    return out_path, plot_path, run_file_path


def _search_as_run(run_file_text: str, run_file_path: Path, pool: Pool) -> GridSearchResult:
    plan = build_plan(parse_run(run_file_text, run_file_path), save=True)
    write_text(run_file_path, [run_file_text])
    log_message(
        f"This search is stored as the run {run_file_path}; view it with `hpcval results` or the TUI."
    )
    with display_progress() as on_progress:
        results = run_plan(plan, pool, on_progress)
    return GridSearchResult(results.plan.candidates, results.table, results.selected_index)


def _search_without_store(
    data_path: Path, problem: SvmProblem, fold_count: int, points: Sequence[GridPoint], pool: Pool
) -> GridSearchResult:
    """Search for a one-class SVM, which predicts 1 or -1, whereas a run predicts its data's labels."""
    log_message(
        f"The labels of {data_path} are not 1 and -1, so this one-class search is not stored as a run."
    )
    point_params = [get_point_params(point, problem.params) for point in points]
    unique_params = list({repr(params): params for params in point_params}.values())
    candidates, predictions = cross_validate_problem(problem, fold_count, unique_params, pool)
    # Any other label becomes a third class, so that every prediction for it is an error.
    rows = problem.rows
    y_true = np.where(np.abs(problem.y_true) == 1, rows.y, 2)
    scored_rows = replace(rows, y=y_true, classes=(*rows.classes, "other"))
    table = FoldScorer(get_metric("error"), predictions, scored_rows).build_table()
    if not table.converged.any():
        raise InputError(f"{data_path}: no point converged; scale the data, or try lower values of -log2g")
    selected_index = table.select_candidate("best", lambda index: candidates[index].complexity)
    return GridSearchResult(candidates, table, selected_index)
