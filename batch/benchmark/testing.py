"""Score all final models of a benchmark on their test sets, as one entry of the test-set log."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hpcval.batch.benchmark.definition import Benchmark, Member
from hpcval.batch.benchmark.outcomes import BenchmarkResults, load_benchmark_results
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.parallel.scheduler import Task
from hpcval.batch.results.resampling import build_test_units
from hpcval.batch.results.run_results import load_results
from hpcval.batch.results.test_set_log import PairedStatistics, TestEvaluation, append_to_test_log
from hpcval.batch.runner.refit import load_or_fit_final_model
from hpcval.batch.runner.test_evaluation import (
    build_test_evaluation,
    build_test_input,
    build_test_rows,
    list_test_metrics,
)
from hpcval.engine.rows import Array
from hpcval.engine.scoring.metric import MetricInput
from hpcval.engine.splitting.spatial import assign_blocks, compute_default_block
from hpcval.engine.statistics.method_pairs import compute_clustered_mcnemar_p_value, compute_mcnemar_p_value
from hpcval.engine.statistics.resampling_units import (
    ResamplingUnits,
    compute_jackknife_influences,
    compute_norms,
)


def evaluate_benchmark(benchmark: Benchmark, pool: Pool) -> BenchmarkResults:
    """Return the results with test scores. Models that the log already covers are not evaluated again."""
    results = load_benchmark_results(benchmark)
    results.require_complete()
    if results.find_test_evaluations() is not None:
        return results
    evaluations = []
    for draws in benchmark.group_indices().values():
        for indices in draws:
            if members := [
                benchmark.members[index] for index in indices if results.outcomes[index].model_key
            ]:
                evaluations += _evaluate_draw(members, pool)
    if evaluations:
        append_to_test_log(benchmark.run.store, *evaluations)
    return replace(results, test_log=[*results.test_log, evaluations] if evaluations else results.test_log)


def _evaluate_draw(members: Sequence[Member], pool: Pool) -> list[TestEvaluation]:
    """Evaluate the methods of one draw, and compare each with all of them."""
    results = [load_results(member.plan) for member in members]
    models = [load_or_fit_final_model(item, pool) for item in results]
    rows = [build_test_rows(item.plan, item.selected_candidate) for item in results]
    tasks = [
        Task(partial(model.predict, test_rows.x, bool(test_rows.classes)))
        for model, test_rows in zip(models, rows, strict=True)
    ]
    predictions = {index: result for finished in pool.run_tasks(tasks) for index, result in finished}
    inputs = [
        build_test_input(item.plan, rows[index], predictions[index]) for index, item in enumerate(results)
    ]
    unit_name, units = _build_units(members[0].plan, inputs[0])
    evaluations, influences = [], []
    for item, model, test_rows, metric_input in zip(results, models, rows, inputs, strict=True):
        metrics = list_test_metrics(item.plan, model)
        evaluations.append(build_test_evaluation(item, test_rows.classes, metric_input, metrics))
        influences.append(
            {
                metric.name: compute_jackknife_influences(
                    metric, metric.compute_sums(metric_input, units.bucket_starts, units.positions)
                )[1][0]
                for metric in metrics
            }
        )

    def compare_methods(first: int, second: int) -> list[float]:
        standard_errors = [
            float(compute_norms(values - influences[second].get(name, np.nan)))
            for name, values in influences[first].items()
        ]
        return [*_run_mcnemar_test(inputs[first], inputs[second], units), *standard_errors]

    model_keys, indices = [evaluation.model_key for evaluation in evaluations], range(len(members))
    return [
        replace(
            evaluation,
            paired=PairedStatistics(
                model_keys,
                list(influences[first]),
                unit_name,
                units.unit_count,
                np.array([compare_methods(first, second) for second in indices]),
            ),
        )
        for first, evaluation in enumerate(evaluations)
    ]


def _build_units(plan: Plan, inputs: MetricInput) -> tuple[str, ResamplingUnits]:
    """Return the name and the rows of the independent units. Rows with coordinates are never independent."""
    test_split, section = plan.test_split, plan.run.config.test
    assert test_split is not None and section is not None
    units, dataset = build_test_units(plan, inputs), test_split.dataset
    if units.times is not None:
        return "period", units
    if dataset.rows.groups is not None:
        return "group", units
    if (coordinates := dataset.coordinates) is None:
        return "row" if units.unit_count == units.row_count else "distinct row", units
    sampling = (section if section.is_drawn else plan.run.config.validation).sampling
    if sampling == "fields" or (sampling != "random" and not section.train_per_class):
        return "field" if sampling == "fields" else "block", units
    blocks = assign_blocks(coordinates, compute_default_block(coordinates)[0])[test_split.row_indices]
    row_indices = np.arange(len(test_split))
    return "block", ResamplingUnits.from_rows(row_indices, row_indices, blocks)


def _run_mcnemar_test(first: MetricInput, second: MetricInput, units: ResamplingUnits) -> list[float]:
    """Return the p-value and the rows, or weight, that only each model gets right; NaN for regression."""
    if not first.class_count:
        return [np.nan] * 3
    differences: Array = (first.y_pred[0] == first.y_true) * 1.0 - (second.y_pred[0] == first.y_true)
    if first.weights is not None:
        differences *= first.weights
    first_only, second_only = differences.clip(min=0).sum(), abs(differences.clip(max=0).sum())
    if first.weights is None and units.unit_count == units.row_count:
        p_value = compute_mcnemar_p_value(int(first_only), int(second_only))
    else:
        unit_differences = np.bincount(units.unit_indices, differences[units.positions])
        p_value = compute_clustered_mcnemar_p_value(unit_differences)
    return [p_value, first_only, second_only]
