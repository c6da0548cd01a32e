"""The JSON form of a run's results. Its keys are public (docs/results.md); an undefined score is null."""

import math
from typing import Any

import numpy as np

from hpcval.batch.analysis.chart import to_optional_floats
from hpcval.batch.analysis.diagnostics import Diagnostic
from hpcval.batch.analysis.fold_aggregation import aggregate_fit_statistics, pool_confusion_matrix
from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.batch.analysis.ranking import find_best_per_table
from hpcval.batch.analysis.selection import SelectionSummary, summarize_selection
from hpcval.batch.output.candidate_table import get_dropped_after
from hpcval.batch.output.confusion_tables import get_test_confusion_matrix
from hpcval.batch.output.selection_text import describe_selection
from hpcval.batch.results.nested_validation import NestedEstimate
from hpcval.batch.results.run_results import Results
from hpcval.batch.results.test_set_log import TestEvaluation
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix
from hpcval.engine.statistics.intervals import CONFIDENCE_LEVEL, Interval


def serialize_results(results: Results) -> dict[str, Any]:
    plan, summary = results.plan, summarize_selection(results)
    completed_count, total_count = results.progress
    confusion = pool_confusion_matrix(results, summary.selected_index) if summary else None
    return {
        "run": plan.run.name,
        "complete": results.is_complete,
        "fits": {"done": completed_count, "total": total_count},
        "rows": len(plan.training_data.rows),
        "metric": plan.metric.name,
        "higher_is_better": plan.metric.higher_is_better,
        "rule": plan.rule,
        "selected": results.selected_index,
        "final_converged": results.final_converged,
        "notes": collect_plan_warnings(plan),
        "models": [
            {"label": label, "best": index, "nested": _serialize_nested_estimate(nested)}
            for label, index, nested in zip(
                plan.model_labels,
                find_best_per_table(results),
                results.nested_estimates_by_model,
                strict=True,
            )
        ],
        "candidates": _serialize_candidates(results, summary),
        "decision": _serialize_selection(summary) if summary else None,
        "confusion": _serialize_confusion_matrix(confusion),
        "test": _serialize_test_evaluation(results, results.test_evaluation)
        if results.test_evaluation
        else None,
        "ledger": [_serialize_log_entry(results, entry) for entry in results.test_log],
    }


def to_optional_float(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def serialize_estimate(summary: SelectionSummary) -> dict[str, Any] | None:
    if (estimate := summary.estimate) is None:
        return None
    return {
        "value": to_optional_float(estimate.value),
        "low": to_optional_float(estimate.low),
        "high": to_optional_float(estimate.high),
        "level": CONFIDENCE_LEVEL,
        "unit": summary.resampling_unit,
        "units": estimate.unit_count,
    }


def _serialize_candidates(results: Results, summary: SelectionSummary | None) -> list[dict[str, Any]]:
    table, candidates = results.table, results.plan.candidates
    p_values = summary.paired_result.p_values if summary else np.full(len(candidates), np.nan)
    columns: dict[str, list[Any]] = {
        "family": [candidate.family_name for candidate in candidates],
        "label": [candidate.label for candidate in candidates],
        "models": [list(candidate.model_indices) for candidate in candidates],
        "params": [candidate.params for candidate in candidates],
        "preprocess": [candidate.preprocess for candidate in candidates],
        "train": to_optional_floats(table.train),
        "validation": to_optional_floats(table.validation),
        "se": to_optional_floats(table.se),
        "converged": table.converged.tolist(),
        "failure": [
            results.failures[index].cause if index in results.failures else None
            for index in range(len(candidates))
        ],
        "folds": [to_optional_floats(scores) for scores in table.fold_scores],
        "folds_done": table.evaluation_mask.sum(axis=1).tolist(),
        "dropped_after": [fold_count or None for fold_count in get_dropped_after(results).tolist()],
        "p_value": to_optional_floats(p_values),
        **{name: to_optional_floats(values) for name, values in aggregate_fit_statistics(results).items()},
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _serialize_selection(summary: SelectionSummary) -> dict[str, Any]:
    return {
        "winners": summary.selected_index_by_rule,
        "ties": summary.tied_indices,
        "paired_test": summary.paired_test_name,
        "corrected": serialize_estimate(summary),
        "nested": _serialize_nested_estimate(summary.results.nested_estimate),
        "constant": to_optional_float(summary.baseline_score),
        "sentences": describe_selection(summary),
        "advice": [_serialize_diagnostic(diagnostic) for diagnostic in summary.diagnostics],
    }


def _serialize_nested_estimate(nested: NestedEstimate | None) -> dict[str, Any] | None:
    if nested is None:
        return None
    return {
        "value": to_optional_float(nested.score),
        "se": to_optional_float(nested.standard_error),
        "low": to_optional_float(nested.low),
        "high": to_optional_float(nested.high),
        "chosen": nested.selected_indices,
    }


def _serialize_diagnostic(diagnostic: Diagnostic) -> dict[str, Any]:
    return {
        "kind": diagnostic.kind,
        "text": diagnostic.message,
        "changes": [
            {"key": list(change.key), "value": change.value, "line": change.toml_line}
            for change in diagnostic.changes
        ],
    }


def _serialize_confusion_matrix(confusion: ConfusionMatrix | None) -> dict[str, Any] | None:
    if confusion is None:
        return None
    return {
        "classes": list(confusion.classes),
        "counts": confusion.counts.tolist(),
        "recall": to_optional_floats(confusion.recall),
        "precision": to_optional_floats(confusion.precision),
        "f1": to_optional_floats(confusion.f1),
        "overall_accuracy": to_optional_float(confusion.overall_accuracy),
        "average_accuracy": to_optional_float(confusion.average_accuracy),
        "kappa": to_optional_float(confusion.kappa),
    }


def _serialize_test_evaluation(results: Results, test_evaluation: TestEvaluation) -> dict[str, Any]:
    interval = test_evaluation.intervals.get(results.plan.metric.name, Interval())
    return {
        "score": test_evaluation.scores.get(results.plan.metric.name),
        "low": to_optional_float(interval.low),
        "high": to_optional_float(interval.high),
        "rows": test_evaluation.row_count,
        "figures": test_evaluation.scores,
        "confusion": _serialize_confusion_matrix(get_test_confusion_matrix(test_evaluation)),
        "looks": len(results.test_log),
        "models": len({entry.model_key for entry in results.test_log}),
        "draws": len({entry.rows_key for entry in results.test_log}),
    }


def _serialize_log_entry(results: Results, entry: TestEvaluation) -> dict[str, Any]:
    return {
        "time": entry.time,
        "user": entry.user,
        "run": entry.run_name,
        "model": entry.model_key,
        "draw": entry.draw,
        "rows": entry.row_count,
        "family": entry.candidate_record.get("family_name"),
        "params": entry.candidate_record.get("params"),
        "score": entry.scores.get(results.plan.metric.name),
        **({"damaged": True} if entry.damaged_path else {}),
    }
