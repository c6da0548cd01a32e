"""Check and run studies by name, and store their charts."""

from collections.abc import Callable
from typing import Any

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.analysis.formatting import format_candidate
from hpcval.batch.config.base_section import Section
from hpcval.batch.config.errors import attach_config_key
from hpcval.batch.config.study_section import SweepSection, VariabilitySection
from hpcval.batch.experiment.candidate import find_varying_settings
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.planner.checks import verify_candidates
from hpcval.batch.runner.progress import ProgressCallback
from hpcval.batch.runner.run import run_plan
from hpcval.batch.studies.bias_variance import run_bias_variance_study
from hpcval.batch.studies.capacity import run_capacity_study
from hpcval.batch.studies.chart_store import save_study_charts
from hpcval.batch.studies.context import StudyContext
from hpcval.batch.studies.importance import run_importance_study
from hpcval.batch.studies.learning_curve import run_learning_curve_study
from hpcval.batch.studies.options import get_requested_studies
from hpcval.batch.studies.permutation_test import run_permutation_test
from hpcval.batch.studies.polynomial import PolynomialStudy
from hpcval.batch.studies.split_variability import check_variability_study, run_variability_study
from hpcval.batch.studies.sweep import find_sweep_settings
from hpcval.batch.studies.training_curves import MISSING_CURVE_HINT, build_training_curve_charts
from hpcval.engine.errors import InputError
from hpcval.engine.families.registry import get_family

_STUDY_FUNCTIONS: dict[str, Callable[[StudyContext, Any], list[Chart]]] = {
    "learning-curve": run_learning_curve_study,
    "bias-variance": run_bias_variance_study,
    "capacity": run_capacity_study,
    "variability": run_variability_study,
    "permutation": run_permutation_test,
    "importance": run_importance_study,
    "polynomial": lambda context, options: PolynomialStudy(
        options, context.seed, context.pool, context.on_progress
    ).run(),
}


def check_studies(plan: Plan) -> None:
    """Raise a ConfigError, without fitting, if one of the run file's studies cannot run."""
    for name, options in get_requested_studies(plan.run).items():
        with attach_config_key(plan.run.path, "study", name.replace("-", "_")):
            _check_options(plan, options)


def run_studies(plan: Plan, pool: Pool, on_progress: ProgressCallback | None = None) -> list[Chart]:
    """Run every study that the run file requests."""
    context, studies = StudyContext(plan, pool, on_progress), get_requested_studies(plan.run)
    return [chart for name, options in studies.items() for chart in run_study(context, name, options)]


def run_study(context: StudyContext, name: str, options: Section) -> list[Chart]:
    _check_options(context.plan, options)
    verify_candidates(context.plan)
    context = context.complete_search()
    charts = _STUDY_FUNCTIONS[name](context, options)
    save_study_charts(context.plan, name, options, charts)
    return charts


def run_epochs_study(plan: Plan, pool: Pool, on_progress: ProgressCallback | None) -> list[Chart]:
    """Return the training curves of the selected model, or else of the best candidate that has any."""
    if not any(get_family(candidate.family_name).has_training_curves for candidate in plan.candidates):
        raise InputError(
            f"{plan.run.path}: no family of this run has training curves; add a [[model]] of one that has, "
            "such as mlp or boosting"
        )
    results = run_plan(plan, pool, on_progress)
    ranking = plan.metric.to_loss(results.table.validation).argsort().tolist()
    selected_index = results.plan.candidates.index(results.selected_candidate)
    for candidate_index in (selected_index, *ranking):
        if charts := build_training_curve_charts(results, candidate_index):
            if candidate_index != selected_index:
                candidate = results.plan.candidates[candidate_index]
                names = find_varying_settings(results.plan.candidates)[candidate.label]
                charts[0].sentence = (
                    "The selected model has no training curves; these are of the best candidate that has, "
                    f"{format_candidate(candidate, names)}. {charts[0].sentence}"
                ).rstrip()
            return charts
    raise InputError(f"{plan.run.path}: no candidate recorded a curve; {MISSING_CURVE_HINT}")


def _check_options(plan: Plan, options: Section) -> None:
    if isinstance(options, SweepSection):
        find_sweep_settings(plan, options.setting)
    if isinstance(options, VariabilitySection):
        check_variability_study(plan)
