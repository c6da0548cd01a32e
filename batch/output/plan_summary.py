"""Descriptions of a plan: its data, validation scheme and number of fits."""

from collections.abc import Sequence

from hpcval.batch.analysis.formatting import get_row_noun
from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.batch.config.sections import SamplingSection
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.experiment.test_split import is_forward_test_set
from hpcval.batch.parallel.pool import Pool
from hpcval.engine.families.registry import get_family
from hpcval.engine.text import format_count


def describe_fit_count(plan: Plan) -> str:
    text = format_count(plan.evaluation_count, "fit")
    if plan.has_open_round:
        return f"up to {text} before the search adds more"
    return f"up to {text}" if plan.run.search_strategy.is_adaptive else text


def format_plan_summary(plan: Plan, pool: Pool | None = None) -> str:
    """Return the lines that precede a run: the data, the workload on `pool`, and the plan's warnings."""
    workload = describe_fit_count(plan)
    if pool:
        workload += f", on {pool}" if plan.has_open_round else f" on {pool}"
    candidates = format_count(len(plan.candidates), "candidate")
    lines = [
        f"{plan.run.name}: {describe_data(plan)}",
        f"{candidates} under {describe_validation_scheme(plan)}: {workload}",
        *(describe_devices([plan]) if pool else ()),
        *(f"Note: {warning}" for warning in collect_plan_warnings(plan)),
    ]
    return "\n".join(lines)


def describe_devices(plans: Sequence[Plan]) -> list[str]:
    """Return a line for each family that can use a GPU. This imports their libraries."""
    names = dict.fromkeys(candidate.family_name for plan in plans for candidate in plan.candidates)
    return [f"{name} runs on {device}" for name in names if (device := get_family(name).describe_device())]


def describe_data(plan: Plan) -> str:
    rows, noun = plan.training_data.rows, get_row_noun(plan)
    task = format_count(len(rows.classes), "class") if rows.classes else "regression"
    text = f"{len(rows):,} {noun}s, {format_count(rows.x.shape[1], 'feature')}, {task}"
    if plan.test_split:
        text += f"; {format_count(len(plan.test_split), f'test {noun}')} held out"
    if unlabelled := plan.training_data.unlabelled:
        text += f"; {format_count(len(unlabelled.rows), f'unlabelled {noun}')}"
    return text


def describe_validation_scheme(plan: Plan) -> str:
    """Return a phrase such as "stratified 10-fold cross-validation, repeated 3 times"."""
    section, fold_count = plan.run.config.validation, len(plan.splits)
    is_grouped = plan.row_metadata.groups is not None
    text = {
        "kfold": f"{fold_count // section.repeats}-fold cross-validation",
        "holdout": f"{section.fraction:.0%} holdout",
        "loocv": "leave-one-group-out cross-validation" if is_grouped else "leave-one-out cross-validation",
        "forward": f"forward-chaining validation in {fold_count} folds",
        "predefined": f"validation on {format_count(fold_count, 'predefined fold')}",
    }[section.scheme]
    if spatial_units := _describe_spatial_units(plan, section):
        text += f" on {spatial_units}"
    elif section.scheme in ("kfold", "holdout"):
        if is_grouped:
            text = f"grouped {text}"
        is_grouped_holdout = is_grouped and section.scheme == "holdout"
        if plan.row_metadata.is_classification and section.stratify is not False and not is_grouped_holdout:
            text = f"stratified {text}"
    if plan.row_metadata.duplicate_groups is not None:
        text += " with duplicate rows kept on one side"
    if section.repeats > 1:
        text += f", repeated {section.repeats} times"
    if section.nested:
        text += f", nested with {section.inner_folds} inner folds"
    return text


def describe_test_split(plan: Plan) -> str:
    """Return a phrase such as "drawn at random, stratified by class"; empty if there is no test set."""
    section, metadata = plan.run.config.test, plan.row_metadata
    if section is None:
        return ""
    if not section.is_drawn:
        return "read from a separate file" if section.path else "given by a separate ground-truth map"
    if section.train_per_class:
        training_size = format_count(section.train_per_class, f"training {get_row_noun(plan)}")
        text = f"left after drawing up to {training_size} of each class at random"
    elif is_forward_test_set(plan.run.config):
        text = f"taken from the {'last' if metadata.times is None else 'latest'} rows"
    elif spatial_units := _describe_spatial_units(plan, section):
        text = f"drawn as {spatial_units}"
    else:
        text = "drawn at random" if metadata.groups is None else "drawn at random as whole groups"
        if metadata.is_classification:
            text += ", stratified by class"
    return text if metadata.duplicate_groups is None else f"{text}, with duplicate rows kept on one side"


def _describe_spatial_units(plan: Plan, section: SamplingSection) -> str:
    """Return a phrase for the fields or blocks that `section` holds out; empty if it holds out neither."""
    if not (spatial_unit := plan.row_metadata.resolve_spatial_sampling(section)):
        return ""
    size, buffer = plan.row_metadata.resolve_geometry(section)
    if spatial_unit == "field":
        return f"whole fields with a buffer of {buffer:g}"
    unit = "pixels" if plan.dataset.schema.is_scene else "coordinate units"
    return f"spatial blocks of {size:g} x {size:g} {unit} with a buffer of {buffer:g}"
