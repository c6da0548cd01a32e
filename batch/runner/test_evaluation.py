"""Evaluate the final model on the held-out test set."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hpcval.batch.common.provenance import collect_provenance
from hpcval.batch.data.features import build_feature_rows
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.results.final_models import FinalModel
from hpcval.batch.results.resampling import build_test_units
from hpcval.batch.results.run_results import Results
from hpcval.batch.results.test_set_log import TestEvaluation, append_to_test_log
from hpcval.batch.runner.predicted_map import store_missing_map
from hpcval.batch.runner.refit import load_or_fit_final_model
from hpcval.engine.errors import InputError
from hpcval.engine.family import Prediction
from hpcval.engine.rows import Rows
from hpcval.engine.scoring.metric import Metric, MetricInput
from hpcval.engine.scoring.metrics import compute_confusion_counts, list_defined_metrics
from hpcval.engine.statistics.intervals import Interval, compute_interval


def evaluate_test_set(results: Results, pool: Pool) -> TestEvaluation:
    """Score the final model on the test set. The evaluation is logged before it is returned."""
    plan = results.plan
    if plan.test_split is None:
        raise InputError(f"{plan.run.path}: has no test set; add a [test] table with a path or a fraction")
    final_model = load_or_fit_final_model(results, pool)
    rows, metrics = build_test_rows(plan, final_model.candidate), list_test_metrics(plan, final_model)
    inputs = build_test_input(
        plan, rows, pool.run_single(partial(final_model.predict, rows.x, bool(rows.classes)))
    )
    evaluation = build_test_evaluation(results, rows.classes, inputs, metrics)
    evaluation = replace(evaluation, intervals=compute_test_intervals(plan, inputs, metrics))
    append_to_test_log(plan.run.store, evaluation)
    store_missing_map(results, pool)
    return evaluation


def build_test_rows(plan: Plan, candidate: Candidate) -> Rows:
    assert plan.test_split is not None
    rows = build_feature_rows(plan.test_split.dataset, candidate.preprocess, plan.run.store)
    rows = rows.take(plan.test_split.row_indices)
    return rows if plan.has_weighted_scores else replace(rows, weights=None)


def list_test_metrics(plan: Plan, final_model: FinalModel) -> list[Metric]:
    has_probabilities = final_model.candidate.family.calibrated(final_model.params)
    metrics = [
        metric
        for metric in list_defined_metrics(plan.scored_rows)
        if has_probabilities or metric.required_output != "probabilities"
    ]
    plan.load_user_metric()
    return [*metrics, plan.run_file_metric] if plan.user_scores else metrics


def build_test_input(plan: Plan, rows: Rows, prediction: Prediction) -> MetricInput:
    rows = replace(rows, positive_index=plan.scored_rows.positive_index)
    class_scores = prediction.scores
    if class_scores is not None:  # Classes that occur only in the test set get the lowest score.
        padding = ((0, 0), (0, len(rows.classes) - class_scores.shape[1]))
        class_scores = np.pad(class_scores, padding, constant_values=min(0, class_scores.min()))
    return MetricInput.from_model(rows, prediction.values, class_scores)


def build_test_evaluation(
    results: Results, classes: Sequence[str], inputs: MetricInput, metrics: Sequence[Metric]
) -> TestEvaluation:
    """Return the log entry for the selected model's predictions in `inputs`, without intervals."""
    plan, test_split, section = results.plan, results.plan.test_split, results.plan.run.config.test
    assert test_split is not None and section is not None
    provenance, scores = (
        collect_provenance(),
        {metric.name: _compute_score(metric, inputs) for metric in metrics},
    )
    return TestEvaluation(
        time=provenance["time"],
        user=provenance["user"],
        run_name=plan.run.name,
        model_key=results.final_model_key,
        candidate_record=results.selected_candidate.to_record(),
        test_key=test_split.key,
        source_keys=list(test_split.source_keys),
        rows_key=test_split.rows_key,
        draw=section.draw,
        row_count=len(test_split),
        scores={name: None if math.isnan(score) else score for name, score in scores.items()},
        classes=list(classes),
        confusion_matrix=compute_confusion_counts(inputs.y_true, inputs.y_pred[0], len(classes))
        if classes
        else None,
    )


def compute_test_intervals(plan: Plan, inputs: MetricInput, metrics: Sequence[Metric]) -> dict[str, Interval]:
    units = build_test_units(plan, inputs)
    return {
        metric.name: compute_interval(metric, inputs, units, _compute_score(metric, inputs))
        for metric in metrics
    }


def _compute_score(metric: Metric, inputs: MetricInput) -> float:
    return float(metric.score_sums(metric.compute_sums(inputs))[0, 0])
