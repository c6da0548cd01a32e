"""The output of `hpcval compare` in each format."""

import json
from typing import Any

from hpcval.batch.analysis.comparison import RunComparison
from hpcval.batch.analysis.formatting import format_p_value, format_score, join_with_and
from hpcval.batch.output.plan_summary import describe_validation_scheme
from hpcval.batch.output.results_json import serialize_estimate, to_optional_float
from hpcval.batch.output.selection_text import describe_test_level
from hpcval.batch.output.text_table import TextTable, format_csv
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.statistics.intervals import CONFIDENCE_LEVEL

_ESTIMATE_KEYS = ("value", "low", "high")
_LEFT_ALIGNED_TITLES = ("run", "selected model", "splits")


def format_comparison(comparison: RunComparison, output_format: str) -> str:
    if output_format == "json":
        return json.dumps(serialize_comparison(comparison), allow_nan=False)
    if output_format == "csv":
        records = _serialize_runs(comparison)
        for record in records:
            estimate = record.pop("corrected") or {}
            record |= {f"corrected_{key}": estimate.get(key) for key in _ESTIMATE_KEYS}
        return format_csv([records[0].keys(), *(record.values() for record in records)])
    return build_comparison_table(comparison).render(output_format, describe_comparison(comparison))


def describe_comparison(comparison: RunComparison) -> list[str]:
    if comparison.paired_result is None:
        return [
            "These runs use different splits, so no significance test is made: a difference may be due to "
            "the splits as well as to the models. For a paired test, give them the same seed, [validation] "
            "and [test]."
        ]
    names, best_index = comparison.run_names, comparison.best_run_index
    best_summary, tied_indices = (
        comparison.summaries[best_index],
        comparison.paired_result.nonsignificant_indices,
    )
    metric = best_summary.results.plan.metric
    score_text = format_score(metric, best_summary.results.table.validation[best_summary.selected_index])
    sentences = [f"The best validation {metric.title}, {score_text}, is that of {names[best_index]}."]
    test_text = describe_test_level(comparison.paired_test_name)
    other_indices = [index for index in range(len(names)) if index != best_index]
    if tied_names := [names[index] for index in other_indices if index in tied_indices]:
        sentences.append(f"It is not significantly different from {join_with_and(tied_names)} {test_text}.")
    if worse_names := [names[index] for index in other_indices if index not in tied_indices]:
        sentences.append(f"It is significantly better than {join_with_and(worse_names)} {test_text}.")
    if any(len(summary.results.plan.candidates) > 1 for summary in comparison.summaries):
        sentences.append(
            "The test uses the validation scores, whose selection bias grows with a run's number of "
            "candidates; the corrected estimates account for it."
        )
    return sentences


def serialize_comparison(comparison: RunComparison) -> dict[str, Any]:
    return {
        "metric": comparison.summaries[0].results.plan.metric.name,
        "best": comparison.best_run_index if comparison.paired_result else None,
        "paired_test": comparison.paired_test_name,
        "runs": _serialize_runs(comparison),
        "sentences": describe_comparison(comparison),
    }


def build_comparison_table(comparison: RunComparison) -> TextTable:
    metric, records = comparison.summaries[0].results.plan.metric, _serialize_runs(comparison)
    columns = {
        "run": comparison.run_names,
        "selected model": [
            summary.format_candidate_name(summary.selected_index) for summary in comparison.summaries
        ],
        f"validation {metric.title}": [format_score(metric, record["validation"]) for record in records],
        "SE": [format_score(metric, record["se"]) for record in records],
        f"corrected ({CONFIDENCE_LEVEL:.0%} CI)": [
            _format_estimate(metric, record["corrected"]) for record in records
        ],
    }
    if any(record["test"] is not None for record in records):
        columns["test"] = [format_score(metric, record["test"]) for record in records]
    if comparison.paired_result:
        columns["p"] = list(map(format_p_value, comparison.paired_result.p_values))
        columns["p"][comparison.best_run_index] = "best"
    else:
        columns["splits"] = [record["scheme"] for record in records]
    left_aligned_columns = [index for index, title in enumerate(columns) if title in _LEFT_ALIGNED_TITLES]
    return TextTable(list(columns), list(zip(*columns.values(), strict=True)), left_aligned_columns)


def _serialize_runs(comparison: RunComparison) -> list[dict[str, Any]]:
    records, paired_result = [], comparison.paired_result
    for run_index, (name, summary) in enumerate(zip(comparison.run_names, comparison.summaries, strict=True)):
        results, selected_index = summary.results, summary.selected_index
        records.append(
            {
                "run": name,
                "scheme": describe_validation_scheme(results.plan),
                "candidates": len(results.plan.candidates),
                "family": results.selected_candidate.family_name,
                "label": results.selected_candidate.label,
                "params": results.selected_candidate.params,
                "preprocess": results.selected_candidate.preprocess,
                "validation": to_optional_float(results.table.validation[selected_index]),
                "se": to_optional_float(results.table.se[selected_index]),
                "corrected": serialize_estimate(summary),
                "p_value": to_optional_float(paired_result.p_values[run_index]) if paired_result else None,
                "test": results.test_evaluation.scores.get(results.plan.metric.name)
                if results.test_evaluation
                else None,
            }
        )
    return records


def _format_estimate(metric: Metric, estimate: dict[str, Any] | None) -> str:
    if estimate is None:
        return "-"
    value, low, high = (format_score(metric, estimate[key]) for key in _ESTIMATE_KEYS)
    return f"{value} (too few units)" if estimate["low"] is None else f"{value} ({low} to {high})"
