"""Sentences on the held-out test set, and the test-set log as a table."""

import math
from collections.abc import Sequence

from hpcval.batch.analysis.formatting import format_candidate, format_score, get_row_noun
from hpcval.batch.analysis.hyperparameters import find_distinguishing_hyperparameters
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.output.text_table import TextTable
from hpcval.batch.results.nested_validation import NestedEstimate
from hpcval.batch.results.resampling import get_unit_name
from hpcval.batch.results.run_results import Results
from hpcval.batch.results.test_set_log import TestEvaluation
from hpcval.engine.scoring.user_metric import is_user_metric
from hpcval.engine.statistics.bias_correction import CorrectedEstimate
from hpcval.engine.statistics.intervals import CONFIDENCE_LEVEL, MIN_INTERVAL_UNITS, Interval
from hpcval.engine.text import format_count


def format_confidence_interval(
    results: Results, interval: Interval | CorrectedEstimate | NestedEstimate
) -> str:
    """Return the bounds, or the reason why there are none."""
    if math.isnan(interval.low):
        unit_name = get_unit_name(results.plan)
        noun = get_row_noun(results.plan) if unit_name == "row" else unit_name
        if unit_name == "period":
            return (
                "no confidence interval: the errors are autocorrelated, leaving too few independent periods"
            )
        reason = f"effectively fewer than {MIN_INTERVAL_UNITS} independent {noun}s"
        if is_user_metric(results.plan.metric.name):
            reason = f"the metric does not vary between {noun}s, or there are {reason}"
        return f"no confidence interval: {reason}"
    low, high = (format_score(results.plan.metric, bound) for bound in (interval.low, interval.high))
    return f"{CONFIDENCE_LEVEL:.0%} confidence interval {low} to {high}"


def format_test_interval(results: Results, test_evaluation: TestEvaluation) -> str:
    """Return the test score's interval in parentheses, after a space; "" if the log has none."""
    name = results.plan.metric.name
    if name not in test_evaluation.intervals or test_evaluation.scores[name] is None:
        return ""
    return f" ({format_confidence_interval(results, test_evaluation.intervals[name])})"


def describe_test_set_status(results: Results) -> list[str]:
    """Return sentences on whether the test set has been evaluated; empty if there is nothing to report."""
    if test_evaluation := results.test_evaluation:
        return [
            describe_test_score(results, test_evaluation),
            *describe_test_set_reuse(results.test_log, test_evaluation),
        ]
    if results.plan.test_split is None or not results.is_complete:
        return []
    if not results.test_log:
        return ["The held-out test set is unused; `hpcval test` evaluates the selected model on it."]
    models = format_count(len({entry.model_key for entry in results.test_log}), "model")
    return [
        f"The selected model has no test score yet, but the test-set log already lists {models}.",
        *_describe_damaged_entries(results.test_log),
    ]


def _describe_damaged_entries(test_set_log: Sequence[TestEvaluation]) -> list[str]:
    return [
        f"The log entry {entry.damaged_path.name} is damaged, and counts as an evaluation of another model."
        for entry in test_set_log
        if entry.damaged_path
    ]


def describe_test_score(results: Results, test_evaluation: TestEvaluation) -> str:
    metric = results.plan.metric
    score_text = format_score(metric, test_evaluation.scores.get(metric.name))
    test_size = format_count(test_evaluation.row_count, get_row_noun(results.plan))
    return (
        f"Test {metric.title}: {score_text} on {test_size}{format_test_interval(results, test_evaluation)}."
    )


def describe_test_set_reuse(
    test_set_log: Sequence[TestEvaluation], test_evaluation: TestEvaluation, with_hints: bool = True
) -> list[str]:
    """Return sentences on the other entries of `test_set_log`, which can bias `test_evaluation`.

    `with_hints` adds what to report, which a methods paragraph omits.
    """
    same_draw_entries = [entry for entry in test_set_log if entry.rows_key == test_evaluation.rows_key]
    model_keys = list(dict.fromkeys(entry.model_key for entry in same_draw_entries))
    if len(model_keys) > 1:
        text = (
            f"This is model {model_keys.index(test_evaluation.model_key) + 1} of {len(model_keys)} evaluated "
            f"on this test set, in {len(same_draw_entries)} test-set evaluations."
        )
        if with_hints:
            text += " Selecting a model by its test score biases that score optimistically: report them all."
    elif len(same_draw_entries) > 1:
        text = f"This test set has been evaluated {len(same_draw_entries)} times, always with this model."
    elif len(test_set_log) > 1:
        text = "No other model has been evaluated on exactly these test rows."
    else:
        text = "This test set has been evaluated once, with this model only."
    sentences = [text, *_describe_damaged_entries(test_set_log)]
    draw_count = len({entry.rows_key for entry in test_set_log})
    if draw_count > 1:
        other_draws = format_count(draw_count - 1, "other draw")
        text = f"The test-set log also lists {other_draws} of a test set from this data or a version of it."
        if with_hints:
            text += " Another draw is not independent data: report every draw."
        sentences.append(text)
    return sentences


def build_test_set_log_table(results: Results, test_set_log: Sequence[TestEvaluation]) -> TextTable:
    metric = results.plan.metric
    candidates = [
        None if entry.damaged_path else Candidate.from_record(entry.candidate_record)
        for entry in test_set_log
    ]
    planned_by_key = {candidate.key: candidate for candidate in results.plan.candidates}
    candidates = [candidate and planned_by_key.get(candidate.key, candidate) for candidate in candidates]
    names_by_label = find_distinguishing_hyperparameters(
        [*filter(None, candidates), *results.plan.candidates]
    )
    header = [
        "time",
        "user",
        "run",
        "model",
        "draw",
        f"{get_row_noun(results.plan)}s",
        f"test {metric.title}",
    ]
    rows = [
        [
            entry.time,
            entry.user,
            entry.run_name,
            format_candidate(candidate, names_by_label[candidate.label]),
            str(entry.draw),
            f"{entry.row_count:,}",
            format_score(metric, entry.scores.get(metric.name)),
        ]
        if candidate
        else [entry.time, "?", "?", "damaged entry", "?", "?", "?"]
        for entry, candidate in zip(test_set_log, candidates, strict=True)
    ]
    return TextTable(header, rows, left_aligned_columns=range(4))
