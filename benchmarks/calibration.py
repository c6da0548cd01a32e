"""Coverage of the intervals and the confidence set, and false alarms of the diagnostics, by simulation."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.calibration_scenarios import SCENARIOS, Columns, Scenario
from hpcval.batch.analysis.selection import summarize_selection
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.planner.plan_builder import load_plan, override_selection
from hpcval.batch.planner.search_rounds import propose_next_round
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.cross_validation import cross_validate
from hpcval.batch.runner.test_evaluation import build_test_input, compute_test_intervals
from hpcval.engine.context import TaskContext
from hpcval.engine.family import Prediction
from hpcval.engine.preprocessing import apply_preprocessing
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.user_metric import is_user_metric
from hpcval.engine.statistics.intervals import Interval
from hpcval.engine.user_code.imports import import_object

REPLICATE_COUNT = 200
POPULATION_ROW_COUNT = 100_000
CLASS_POPULATION_ROW_COUNT = 10_000
"""The true score is the final model's on this many new rows. Bounded losses need fewer."""
MIN_TRUE_GAIN = 0.1
"""`constant` is a false alarm if the final model removes this fraction of the constant model's true loss."""
HEADER = (
    "| Scenario | Metric | True | Corrected | Interval covers (given) | Width | Nested covers | "
    "Test covers (given) | Set covers | Constant | Inconclusive | False alarms |\n" + "| --- " * 12 + "|"
)


class Replicate(NamedTuple):
    true_score: float
    corrected_score: float
    corrected_interval: Interval
    nested_interval: Interval
    test_interval: Interval
    validation_losses: Array
    confidence_set: list[int]
    diagnostic_kinds: set[str]
    has_true_gain: bool
    """Whether the final model removes `MIN_TRUE_GAIN` of the constant model's true loss."""


def run_benchmarks(full: bool) -> Iterator[str]:
    yield f"\n{HEADER}"
    for scenario in SCENARIOS:
        for metric_name, replicates in simulate(scenario, REPLICATE_COUNT * (5 if full else 1)).items():
            yield format_row(scenario, metric_name, replicates)


def simulate(scenario: Scenario, replicate_count: int) -> dict[str, list[Replicate]]:
    """Run `scenario` on `replicate_count` seeded samples. Return the outcomes by metric name."""
    is_regression = scenario.task == "regression"
    population = scenario.draw(
        np.random.default_rng(10**6), POPULATION_ROW_COUNT if is_regression else CLASS_POPULATION_ROW_COUNT
    )
    with tempfile.TemporaryDirectory() as directory, open_thread_pool(1, None) as pool:
        outcomes = [
            list(_run_replicate(write_run(Path(directory), scenario, seed), scenario, population, pool))
            for seed in range(replicate_count)
        ]
    return dict(zip(scenario.metric_names, map(list, zip(*outcomes, strict=True)), strict=True))


def write_run(directory: Path, scenario: Scenario, seed: int) -> Path:
    """Write a training file, an independent test file and their run file. Return the path of the last."""
    rng = np.random.default_rng(seed)
    for file_name in ("train.csv", "test.csv"):
        columns = scenario.draw(rng, scenario.row_count)
        x = columns.pop("x")
        for role in {"groups", "time"} & columns.keys() if file_name == "test.csv" else ():
            columns[role] = columns[role] + scenario.row_count
        header = ",".join([*(f"x{index}" for index in range(x.shape[1])), *columns])
        table = np.column_stack([x, *columns.values()])
        np.savetxt(directory / file_name, table, "%.9g", ",", header=header, comments="")
    roles = "".join(f'{role} = "{role}"\n' for role in columns if role != "y")
    select = "".join(f'metric = "{name}"\n' for name in scenario.metric_names if is_user_metric(name))
    path = directory / "run.toml"
    path.write_text(
        f'[data]\npath = "train.csv"\ntarget = "y"\ntask = "{scenario.task}"\n{roles}'
        f'[test]\npath = "test.csv"\n[select]\n{select}'
        f"[validation]\n{scenario.validation}\n{scenario.models}"
    )
    return path


def measure_coverage(intervals: Sequence[Interval], replicates: Sequence[Replicate]) -> tuple[float, float]:
    """Return the coverage among the intervals that are given, and the fraction that is given."""
    low, high = np.transpose(intervals)
    true_scores = np.array([replicate.true_score for replicate in replicates])
    given_count = np.count_nonzero(~np.isnan(low))
    covering_count = np.count_nonzero((low <= true_scores) & (true_scores <= high))
    return covering_count / given_count if given_count else np.nan, given_count / len(intervals)


def format_row(scenario: Scenario, metric_name: str, replicates: Sequence[Replicate]) -> str:
    def format_coverage(intervals: Sequence[Interval]) -> str:
        coverage, given_fraction = measure_coverage(intervals, replicates)
        if not given_fraction:
            return "-"
        return f"{coverage:.1%}" + (f" ({given_fraction:.1%})" if given_fraction < 1 else "")

    true_scores, scores, corrected, nested, test, losses, sets, kinds, _ = zip(*replicates, strict=True)
    widths = [high - low for low, high in corrected if not np.isnan(low)]
    set_coverage = "-"
    if scenario.has_fixed_candidates:
        best_index = np.mean(
            losses, axis=0
        ).argmin()  # Without selection, a mean validation loss is unbiased.
        set_coverage = f"{np.mean([best_index in members for members in sets]):.1%}"
    # "edge" states a fact about the grid, so it cannot be a false alarm.
    kind_counts = Counter(kind for replicate_kinds in kinds for kind in replicate_kinds - {"edge"})
    inconclusive_count = kind_counts.pop("inconclusive", 0)
    true_constant_count = sum(
        "constant" in replicate.diagnostic_kinds and not replicate.has_true_gain for replicate in replicates
    )
    false_counts = sorted((kind_counts - Counter(constant=true_constant_count)).items())
    cells = [
        scenario.name,
        metric_name.replace("benchmarks.calibration_metrics:compute_", "function: "),
        f"{np.mean(true_scores):.3f}",
        f"{np.mean(scores):.3f}",
        format_coverage(corrected),
        f"{np.mean(widths):.3f}" if widths else "-",
        format_coverage(nested),
        format_coverage(test),
        set_coverage,
        f"{kind_counts['constant'] / len(replicates):.1%}",
        f"{inconclusive_count / len(replicates):.1%}",
        ", ".join(f"{kind} {count / len(replicates):.1%}" for kind, count in false_counts) or "none",
    ]
    return f"| {' | '.join(cells)} |"


def _run_replicate(path: Path, scenario: Scenario, population: Columns, pool: Pool) -> Iterator[Replicate]:
    plan = load_plan(path, save=False)
    plan.load_user_metric()
    rows, test_split = plan.training_data.rows, plan.test_split
    assert test_split is not None
    test_rows, class_count = test_split.dataset.rows.take(test_split.row_indices), len(rows.classes)
    predictions = [
        cross_validate(rows, spec.splits, plan.candidates, pool, bool(class_count)) for spec in plan.specs
    ]
    while plan.has_open_round:
        plan = propose_next_round(Results.from_predictions(plan, predictions))
        new_candidates = plan.candidates[len(predictions[0].values) :]
        new_predictions = cross_validate(rows, plan.splits, new_candidates, pool, bool(class_count))
        predictions = [predictions[0].append_candidates(new_predictions)]
    population_rows = replace(
        rows, x=population["x"], y=population["y"], weights=population.get("weights"), groups=None
    )
    final_predictions: dict[int, list[Prediction]] = {}
    for metric_name in scenario.metric_names:
        results = Results.from_predictions(override_selection(plan, metric_name, None), predictions)
        summary, metric, nested = summarize_selection(results), results.plan.metric, results.nested_estimate
        assert summary and summary.estimate
        if (index := summary.selected_index) not in final_predictions:
            final_predictions[index] = _refit_and_predict(plan, index, [test_rows.x, population["x"]])
        test_prediction, prediction = final_predictions[index]
        true_score = _score_population(metric, population_rows, prediction.values, prediction.scores)
        constant_score = _score_population(
            metric, population_rows, *_predict_constant(rows, len(population_rows))
        )
        yield Replicate(
            true_score,
            summary.estimate.value,
            Interval(summary.estimate.low, summary.estimate.high),
            Interval(nested.low, nested.high) if nested else Interval(),
            compute_test_intervals(plan, build_test_input(plan, test_rows, test_prediction), [metric])[
                metric_name
            ],
            metric.to_loss(results.table.validation),
            summary.paired_result.nonsignificant_indices,
            {diagnostic.kind for diagnostic in summary.diagnostics},
            metric.to_distance(true_score) < (1 - MIN_TRUE_GAIN) * metric.to_distance(constant_score),
        )


def _score_population(metric: Metric, rows: Rows, y_pred: Array, scores: Array | None) -> float:
    if is_user_metric(metric.name):  # A direct call omits the jackknife.
        return float(import_object(metric.name)(rows.y, y_pred))
    return metric.score_predictions(rows, y_pred, scores)


def _predict_constant(rows: Rows, row_count: int) -> tuple[Array, Array | None]:
    """Return the values and the class scores that the constant model of `rows` predicts."""
    if not rows.classes:
        return np.full(row_count, np.average(rows.y, weights=rows.weights)), None
    prior = np.bincount(rows.y) / len(rows)
    return np.full(row_count, prior.argmax()), np.tile(prior, (row_count, 1))


def _refit_and_predict(plan: Plan, candidate_index: int, matrices: Sequence[Matrix]) -> list[Prediction]:
    candidate, rows, context = plan.candidates[candidate_index], plan.training_data.rows, TaskContext()
    _, preprocessing, model = candidate.family.refit(rows, candidate.preprocess, candidate.params, context)
    return [
        candidate.family.predict(
            model, candidate.params, apply_preprocessing(preprocessing, x), context, bool(rows.classes)
        )
        for x in matrices
    ]
