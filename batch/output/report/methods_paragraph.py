"""The report's methods paragraph, written to be pasted into a paper."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hpcval.batch.analysis.formatting import (
    format_hyperparameter_value,
    format_score,
    get_row_noun,
    join_with_and,
)
from hpcval.batch.analysis.hyperparameters import is_number
from hpcval.batch.analysis.selection import SelectionSummary
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.output.plan_summary import describe_validation_scheme
from hpcval.batch.output.report.methods_data import (
    count_model_features,
    describe_data_set,
    describe_leakage,
    describe_preprocessing,
)
from hpcval.batch.output.selection_text import format_confidence_interval, get_resampling_noun
from hpcval.batch.output.test_set_text import describe_test_set_reuse, format_test_interval
from hpcval.engine.families.common.self_training import ROUND_COUNT
from hpcval.engine.statistics.bias_correction import RESAMPLE_COUNT
from hpcval.engine.statistics.paired_tests import SIGNIFICANCE_LEVEL
from hpcval.engine.text import format_count
from hpcval.version import VERSION

MAX_LISTED_VALUES = 4
"""A numeric hyperparameter with more values is described by its range."""


def format_methods_paragraph(summary: SelectionSummary) -> str:
    plan = summary.results.plan
    return " ".join(
        [
            *describe_data_set(plan),
            *describe_leakage(summary),
            *_describe_search(plan, bool(summary.results.search_state.dropped_after.any())),
            *_describe_self_training(plan),
            *describe_preprocessing(plan),
            *_describe_selection(summary),
            *_describe_estimates(summary),
        ]
    )


def _describe_search(plan: Plan, is_any_dropped: bool) -> Iterator[str]:
    search = plan.run.config.search
    candidates_by_label: dict[str, list[Candidate]] = {}
    for candidate in plan.candidates:
        candidates_by_label.setdefault(candidate.label, []).append(candidate)
    search_spaces = [_describe_search_space(candidates) for candidates in candidates_by_label.values()]
    models = format_count(len(plan.candidates), "candidate model")
    if search.method == "random":
        models += ", sampled from their grids by random search,"
    elif search.method == "tpe":
        models += ", proposed in rounds by Optuna's tree-structured Parzen estimator,"
    yield (
        f"We evaluated {models} with hpcval {VERSION} by {describe_validation_scheme(plan)} "
        f"(seed {plan.run.config.seed}): {join_with_and(search_spaces)}."
    )
    if search.race or is_any_dropped:
        yield "Candidates that were clearly inferior after a subset of the folds were eliminated (racing)."


def _describe_self_training(plan: Plan) -> Iterator[str]:
    unlabelled, noun = plan.training_data.unlabelled, get_row_noun(plan)
    if unlabelled is None or not any(candidate.unlabelled_key for candidate in plan.candidates):
        return
    rows, is_scene = unlabelled.rows, plan.dataset.schema.is_scene
    yield (
        f"Self-training used {format_count(len(rows), f'unlabelled {noun}')}"
        f"{', sampled at random from the image' if is_scene else ''}: in each of {ROUND_COUNT} rounds, the "
        f"model was refitted with a further {1 / ROUND_COUNT:.0%} of each predicted class as pseudo-labels, "
        "the most confident first."
    )
    exclusions = {
        f"duplicated a labelled {noun}": not is_scene,
        f"shared a {plan.group_kind} with held-out {noun}s": plan.group_kind in ("group", "block"),
        f"lay in the buffer of held-out {noun}s": rows.coordinates is not None,
        f"were later than a fold's training {noun}s": rows.times is not None,
    }
    if clauses := [clause for clause, applies in exclusions.items() if applies]:
        yield f"We withheld unlabelled {noun}s that {', or that '.join(clauses)}."


def _describe_selection(summary: SelectionSummary) -> Iterator[str]:
    results, selected_index = summary.results, summary.selected_index
    plan, metric, name = results.plan, results.plan.metric, summary.format_candidate_name(selected_index)
    score_text = format_score(metric, results.table.validation[selected_index])
    if len(plan.candidates) == 1:
        yield f"The model's validation {metric.title} was {score_text}."
    else:
        criterion = f"the {'highest' if metric.higher_is_better else 'lowest'} validation {metric.title}"
        selection = (
            "the model with" if plan.rule == "best" else "the simplest model within one standard error of"
        )
        yield f"We selected {selection} {criterion}, {name}; its validation {metric.title} was {score_text}."
    if unconverged_count := int((~results.table.converged).sum()):
        yield f"We excluded {format_count(unconverged_count, 'candidate')} that did not converge."
    input_count = plan.training_data.rows.x.shape[1]
    output_count = count_model_features(plan, plan.candidates[selected_index].preprocess)
    if output_count != input_count:
        yield (
            f"The selected model's preprocessing turned the {format_count(input_count, 'input feature')} "
            f"into {format_count(output_count, 'feature')}."
        )
    p_values = summary.paired_result.p_values
    if (tested_count := int((~np.isnan(p_values)).sum())) > 1:
        others = format_count(len(summary.tied_indices), "other candidate")
        members = (
            f"{others}, but not the selected model"
            if p_values[selected_index] < SIGNIFICANCE_LEVEL
            else f"the selected model and {others}"
            if summary.tied_indices
            else "only the selected model"
        )
        yield (
            f"Of {tested_count:,} eligible candidates, the {1 - SIGNIFICANCE_LEVEL:.0%} "
            f"{summary.paired_test_name} (Hansen, Lunde and Nason 2011) contained {members}."
        )


def _describe_estimates(summary: SelectionSummary) -> Iterator[str]:
    results, plan, metric = summary.results, summary.results.plan, summary.results.plan.metric
    if estimate := summary.estimate:
        units = format_count(estimate.unit_count, get_resampling_noun(summary))
        method = (
            f"Corrected for selection bias by the bootstrap (Tsamardinos et al. 2018; {RESAMPLE_COUNT:,} "
            f"resamples of {units})"
            if len(plan.candidates) > 1
            else f"From {units}"
        )
        yield (
            f"{method}, the {metric.title} on new data was estimated at "
            f"{format_score(metric, estimate.value)} ({format_confidence_interval(results, estimate)})."
        )
    if nested := results.nested_estimate:
        yield (
            f"Nested cross-validation estimated the {metric.title} at {format_score(metric, nested.score)} "
            f"({format_confidence_interval(results, nested)})."
        )
    if test_evaluation := results.test_evaluation:
        yield (
            f"We refitted the selected model on all {len(plan.training_data.rows):,} training "
            f"{get_row_noun(plan)}s; its {metric.title} on the held-out test set was "
            f"{format_score(metric, test_evaluation.scores.get(metric.name))}"
            f"{format_test_interval(results, test_evaluation)}."
        )
        yield from describe_test_set_reuse(results.test_log, test_evaluation, with_hints=False)


def _describe_search_space(candidates: Sequence[Candidate]) -> str:
    """Describe one model's `candidates`, as in "svm (kernel rbf; 11 values of C from 0.03125 to 32768)"."""
    values_by_name: dict[str, dict[str, Any]] = {}
    for candidate in candidates:
        for name, value in candidate.settings.items():
            values_by_name.setdefault(name, {})[format_hyperparameter_value(value)] = value
    phrases = []
    for name, values_by_text in values_by_name.items():
        is_preprocessing = any(
            name in candidate.preprocess and name not in candidate.params for candidate in candidates
        )
        # Imputation and encoding have their own sentences, and a step that no candidate uses needs none.
        if is_preprocessing and (name in ("impute", "encode") or list(values_by_text) == ["none"]):
            continue
        numbers = [value for value in values_by_text.values() if is_number(value)]
        if len(numbers) > MAX_LISTED_VALUES:
            keywords = [text for text, value in values_by_text.items() if not is_number(value)]
            span = f"{len(numbers)} values of {name} from {min(numbers):g} to {max(numbers):g}"
            phrases.append(", and ".join([span, *keywords]))
        else:
            phrases.append(f"{name} {', '.join(values_by_text)}")
    label, family_name = candidates[0].label, candidates[0].family_name
    if candidates[0].table_label and label != family_name:
        phrases.insert(0, f"family {family_name}")
    return f"{label} ({'; '.join(phrases)})" if phrases else label
