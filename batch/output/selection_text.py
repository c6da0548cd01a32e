"""The sentences that state a run's model selection."""

from collections import defaultdict

import numpy as np

from hpcval.batch.analysis.formatting import format_candidate, format_score, get_row_noun
from hpcval.batch.analysis.hyperparameters import find_distinguishing_hyperparameters
from hpcval.batch.analysis.selection import SelectionSummary
from hpcval.batch.output.plan_summary import describe_data, describe_validation_scheme
from hpcval.batch.output.test_set_text import describe_test_set_status
from hpcval.batch.output.test_set_text import format_confidence_interval as format_confidence_interval
from hpcval.batch.results.nested_validation import NestedEstimate
from hpcval.batch.results.run_results import Results
from hpcval.engine.statistics.paired_tests import SIGNIFICANCE_LEVEL
from hpcval.engine.text import format_count

MAX_LISTED_CAUSES = 3
MIN_RELIABLE_UNIT_COUNT = 20
"""A bootstrap interval from fewer resampling units is reported as approximate."""


def format_run_heading(results: Results) -> str:
    plan, (completed_count, total_count) = results.plan, results.progress
    text = (
        f"{plan.run.name}: {describe_data(plan)}. {format_count(len(plan.candidates), 'candidate')} under "
        f"{describe_validation_scheme(plan)}."
    )
    if completed_count < total_count:
        text += f" So far {completed_count:,} of {total_count:,} fits are done."
    return text


def describe_outcome(results: Results, summary: SelectionSummary | None) -> list[str]:
    """Return the sentences on the selection and the test set, or the reason why no model is selected."""
    if summary:
        return [*describe_selection(summary).values(), *describe_test_set_status(results)]
    failures = [describe_failures(results)] if results.failures else []
    if not results.is_complete:
        return [*failures, "No model is selected yet; `hpcval batch` computes the missing fits."]
    if len(results.failures) == len(results.plan.candidates):
        return failures
    return [
        *failures,
        f"No candidate converged with a defined {results.plan.metric.title}, so none can be selected; scale "
        "the features, or use less extreme hyperparameter values.",
    ]


def describe_selection(summary: SelectionSummary) -> dict[str, str]:
    """Return the applicable sentences by topic. The keys are those of `decision.sentences` in the JSON."""
    sentences = {
        "choice": _describe_selected_model(summary),
        "other_rule": _describe_other_rule(summary),
        "ties": _describe_paired_tests(summary),
        "estimate": _describe_corrected_estimate(summary),
        "nested": _describe_nested_estimate(summary.results),
        "nested_models": _describe_nested_models(summary.results),
        "failures": describe_failures(summary.results),
    }
    return {topic: sentence for topic, sentence in sentences.items() if sentence}


def describe_failures(results: Results) -> str:
    """Return sentences with the most frequent causes of failed candidates; "" if none has failed."""
    if not (failures := results.failures):
        return ""
    candidates = results.plan.candidates
    names_by_label = find_distinguishing_hyperparameters(candidates)
    indices_by_cause = defaultdict(list)
    for index, failure in failures.items():
        indices_by_cause[failure.cause].append(index)
    sentences = [
        f"{format_count(len(failures), 'candidate')} failed and cannot be selected; `hpcval batch` retries."
    ]
    for cause, indices in sorted(indices_by_cause.items(), key=lambda item: -len(item[1]))[
        :MAX_LISTED_CAUSES
    ]:
        name = format_candidate(candidates[indices[0]], names_by_label[candidates[indices[0]].label])
        others = f" and {len(indices) - 1:,} more" if len(indices) > 1 else ""
        sentences.append(f"{name}{others}: {cause.rstrip('.')}.")
    if len(indices_by_cause) > MAX_LISTED_CAUSES:
        sentences.append("`hpcval results --format json` gives every cause.")
    return " ".join(sentences)


def describe_test_level(test_name: str | None) -> str:
    return f"({test_name}, at the {SIGNIFICANCE_LEVEL:.0%} level)"


def get_resampling_noun(summary: SelectionSummary) -> str:
    return get_row_noun(summary.results.plan) if summary.resampling_unit == "row" else summary.resampling_unit


def _describe_selected_model(summary: SelectionSummary) -> str:
    results, selected_index = summary.results, summary.selected_index
    plan, table, metric = results.plan, results.table, results.plan.metric
    criterion = f"{'highest' if metric.higher_is_better else 'lowest'} validation {metric.title}"
    if len(plan.candidates) == 1:
        reason = f"the only candidate, with a validation {metric.title} of"
    elif plan.rule == "best":
        reason = f"with the {criterion},"
    else:
        reason = f"the simplest within one standard error of the {criterion}, with"
    score_text = format_score(metric, table.validation[selected_index])
    if not np.isnan(standard_error := table.se[selected_index]):
        score_text += f" (standard error {format_score(metric, standard_error)})"
    subject = "The selected model" if results.is_complete else "The selected model so far"
    text = f"{subject} is {summary.format_candidate_name(selected_index)}, {reason} {score_text}."
    fold_counts = table.evaluation_mask.sum(axis=1)
    required_count = int(fold_counts[selected_index])
    if not results.is_complete and fold_counts.min() < required_count:
        text += (
            f" Candidates with fewer than {format_count(required_count, 'fold')} done are not yet eligible."
        )
    return text


def _describe_other_rule(summary: SelectionSummary) -> str:
    plan = summary.results.plan
    if len(plan.candidates) == 1:
        return ""
    (rule,) = summary.selected_index_by_rule.keys() - {plan.rule}
    candidate_index = summary.selected_index_by_rule[rule]
    if candidate_index == summary.selected_index:
        return f"The rule {rule} selects the same model."
    name = summary.format_candidate_name(candidate_index)
    if rule == "one-se":
        name = f"the simpler {name}"
    score_text = format_score(plan.metric, summary.results.table.validation[candidate_index])
    return f"The rule {rule} would select {name}, with {score_text}."


def _describe_paired_tests(summary: SelectionSummary) -> str:
    paired_result = summary.paired_result
    # Both counts exclude the selected model.
    tested_count = int((~np.isnan(paired_result.p_values)).sum()) - 1
    tied_count = len(paired_result.nonsignificant_indices) - 1
    if tested_count < 1:
        return ""
    test_text = describe_test_level(summary.paired_test_name)
    if not tied_count:
        return f"It is significantly different from every other eligible candidate {test_text}."
    verb = "is" if tied_count == 1 else "are"
    others = format_count(tied_count, "other candidate")
    if paired_result.p_values[summary.selected_index] < SIGNIFICANCE_LEVEL:
        return f"It is significantly worse than the best {test_text}; {others} {verb} at least as good."
    return f"{others} {verb} not significantly different from it {test_text}."


def _describe_corrected_estimate(summary: SelectionSummary) -> str:
    results, estimate, noun = summary.results, summary.estimate, get_resampling_noun(summary)
    if not results.is_complete:
        return ""
    if estimate is None:
        return f"There is no bias-corrected estimate: too few {noun}s are validated to bootstrap them."
    metric = results.plan.metric
    subject = "Corrected for selection bias, its" if len(results.plan.candidates) > 1 else "Its"
    text = f"{subject} {metric.title} on new data is estimated at {format_score(metric, estimate.value)}"
    interval_text = format_confidence_interval(results, estimate)
    if np.isnan(estimate.low):
        return f"{text} ({interval_text})."
    text += f" ({interval_text}, by bootstrapping {format_count(estimate.unit_count, noun)})."
    if estimate.unit_count < MIN_RELIABLE_UNIT_COUNT:
        text += f" With so few {noun}s, the interval is approximate."
    return text


def _describe_nested_estimate(results: Results) -> str:
    metric, nested = results.plan.metric, results.nested_estimate
    if nested is None:
        return ""
    standard_error = format_score(metric, nested.standard_error)
    return (
        "Nested cross-validation, which repeats model selection inside every outer fold, gives "
        f"{format_score(metric, nested.score)} (standard error {standard_error}; "
        f"{format_confidence_interval(results, nested)})."
    )


def _describe_nested_models(results: Results) -> str:
    plan, estimates = results.plan, results.nested_estimates_by_model
    if len(estimates) == 1 or not any(estimates):
        return ""

    def format_estimate(nested: NestedEstimate | None) -> str:
        if nested is None:
            return "none, since a fold has no eligible candidate"
        score, low, high = (
            format_score(plan.metric, value) for value in (nested.score, nested.low, nested.high)
        )
        return score if np.isnan(nested.low) else f"{score} ({low} to {high})"

    parts = (
        f"{label} {format_estimate(nested)}"
        for label, nested in zip(plan.model_labels, estimates, strict=True)
    )
    return f"Nested estimates of each model, tuned on its own: {'; '.join(parts)}."
