"""The methods paragraph's sentences on the data, its leakage findings and its preprocessing."""

import re
from collections.abc import Iterator

from hpcval.batch.analysis.formatting import get_row_noun, join_with_and
from hpcval.batch.analysis.plan_warnings import collect_transductive_steps
from hpcval.batch.analysis.selection import SelectionSummary
from hpcval.batch.data.features import describe_local_features
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.output.plan_summary import describe_test_split
from hpcval.engine.preprocessing import fit_preprocessing
from hpcval.engine.preprocessing.imputation import count_missing_values
from hpcval.engine.settings import Params
from hpcval.engine.text import format_count

_EXCLUSION_NOTE = re.compile(r"""column (['"].*['"]) ([^'"]+), so it is not a feature""")
"""Matches the reader's note on an excluded column, and captures its name and the reason."""
_IMPUTED_VALUES = {"mean": "the training mean", "median": "the training median", "zero": "zero"}
_ENCODINGS = {"onehot": "one-hot", "dummy": "dummy"}


def describe_data_set(plan: Plan) -> Iterator[str]:
    rows, noun, section = plan.training_data.rows, get_row_noun(plan), plan.dataset.schema.section
    target = f"{len(rows.classes)} classes" if rows.classes else "a continuous target"
    size = format_count(len(rows), noun)
    if rows.groups is not None and plan.group_kind in ("group", "field"):
        size += f" in {format_count(len(set(rows.groups.tolist())), str(plan.group_kind))}"
    yield f"The data comprised {size} with {format_count(rows.x.shape[1], 'feature')} and {target}."
    if plan.test_split:
        yield (
            f"A further held-out test set of {format_count(len(plan.test_split), noun)}, "
            f"{describe_test_split(plan)}, was not used for model selection."
        )
    excluded_columns = [repr(column) for column in section.ignore] + [
        f"{match[1]} (which {match[2]})"
        for note in plan.dataset.notes
        if (match := _EXCLUSION_NOTE.match(note))
    ]
    if excluded_columns:
        plural = "s" if len(excluded_columns) > 1 else ""
        yield f"We excluded the column{plural} {join_with_and(excluded_columns)} from the features."
    if rows.weights is not None:
        usage = "Training and scoring" if plan.has_weighted_scores else "Training"
        yield f"{usage} used sample weights from {section.weights!r}."


def describe_leakage(summary: SelectionSummary) -> Iterator[str]:
    return (diagnostic.finding for diagnostic in summary.diagnostics if diagnostic.finding)


def describe_preprocessing(plan: Plan) -> Iterator[str]:
    rows, noun = plan.training_data.rows, get_row_noun(plan)

    def list_methods(name: str, phrases: dict[str, str]) -> str:
        values = dict.fromkeys(candidate.preprocess[name] for candidate in plan.candidates)
        return " or ".join(phrases[value] for value in values if value != "none")

    def list_families_without(name: str) -> str:
        candidates = (candidate for candidate in plan.candidates if candidate.preprocess[name] == "none")
        family_names = list(dict.fromkeys(candidate.family_name for candidate in candidates))
        return join_with_and(family_names) if family_names else ""

    if missing_count := count_missing_values(rows.x, rows.levels):
        missing_values = format_count(missing_count, "missing numeric value")
        if methods := list_methods("impute", _IMPUTED_VALUES):
            yield f"We imputed {missing_values} with {methods}."
        if families := list_families_without("impute"):
            yield f"We passed {'them' if methods else missing_values} to {families} without imputation."
    if categorical_count := sum(map(bool, rows.levels)):
        features = format_count(categorical_count, "categorical feature")
        if methods := list_methods("encode", _ENCODINGS):
            yield f"We applied {methods} coding to {features}."
        if families := list_families_without("encode"):
            yield f"For {families}, trees split {features} by sets of levels, without coding."
    pipelines = {repr(candidate.preprocess): candidate.preprocess for candidate in plan.candidates}.values()
    if added := dict.fromkeys(
        step for preprocess in pipelines for step in describe_local_features(preprocess)
    ):
        yield f"We derived these features from the bands: {'; '.join(added)}."
    if steps := collect_transductive_steps(plan):
        yield f"These steps read the whole image, held-out pixels included, but no label: {'; '.join(steps)}."
    preprocessing = "All other preprocessing" if steps else "All preprocessing"
    yield f"{preprocessing} was fitted on the training {noun}s of each fold only."


def count_model_features(plan: Plan, preprocess: Params) -> int:
    """Return the feature count after `preprocess`, when it is fitted on all non-test rows."""
    for name in ("components", "select"):
        if isinstance(count := preprocess.get(name), int):
            return count
    rows = plan.training_data.get_rows(preprocess)
    if any(rows.levels):
        rows = fit_preprocessing(rows, preprocess)[1]
    return int(rows.x.shape[1])
