"""Diagnostics of a run: target leakage, duplicates, over- and underfitting, grid edges and convergence."""

from collections.abc import Iterator

from hpcval.batch.analysis.baseline_verdict import BaselineVerdict
from hpcval.batch.analysis.diagnostic import Diagnostic
from hpcval.batch.analysis.fit_diagnostics import FitDiagnosis
from hpcval.batch.analysis.formatting import (
    format_hyperparameter_value,
    get_row_noun,
    join_with_and,
)
from hpcval.batch.analysis.range_edges import propose_wider_space
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.results.run_results import Results
from hpcval.engine.statistics.bias_correction import CorrectedEstimate
from hpcval.engine.statistics.duplicates import count_duplicates
from hpcval.engine.statistics.target_leakage import find_leaking_features
from hpcval.engine.text import format_count

__all__ = ["Diagnostic", "detect_data_leakage", "diagnose_selected_model"]


def detect_data_leakage(plan: Plan) -> Iterator[Diagnostic]:
    """Yield diagnostics for target leakage and duplicate rows. Test-set targets are not read."""
    rows, test_split, noun = plan.training_data.rows, plan.test_split, get_row_noun(plan)
    if feature_indices := find_leaking_features(rows):
        names = join_with_and([repr(plan.dataset.schema.feature_names[index]) for index in feature_indices])
        subject = f"feature {names} alone" if len(feature_indices) == 1 else f"each of the features {names}"
        yield Diagnostic(
            "giveaway",
            f"Possible target leakage: {subject} predicts the target almost perfectly. If it is derived from "
            "the target, or is unavailable at prediction time, exclude it from [data] features.",
            finding=f"A check for target leakage found that {subject} predicted the target almost "
            "perfectly; no feature was removed for this.",
        )
    x_test = test_split.dataset.rows.x if test_split else None
    if test_split and x_test is not None and len(test_split) < x_test.shape[0]:
        x_test = x_test[test_split.row_indices]
    duplicates = count_duplicates(rows.x, plan.splits, x_test)
    if duplicates.validation:
        yield Diagnostic(
            "duplicates",
            f"Duplicates: {duplicates.validation:,} of the {len(rows):,} {noun}s are validated in a fold "
            f"that trains on a {noun} with identical features. If they are copies, the validation scores are "
            "optimistically biased; remove them, or keep them in one fold with [data] groups.",
            finding=f"Of the training {noun}s, {duplicates.validation:,} were validated in a fold that "
            f"trained on a {noun} with identical features, which can bias the validation scores "
            "optimistically.",
        )
    if duplicates.test and test_split:
        yield Diagnostic(
            "test-duplicates",
            f"Duplicates: {duplicates.test:,} of the {len(test_split):,} test {noun}s have the same features "
            f"as a training {noun}. If they are copies, the test score is optimistically biased; remove "
            "them.",
            finding=f"Of the test {noun}s, {duplicates.test:,} had the same features as a training {noun}, "
            "which can bias the test score optimistically.",
        )


def diagnose_selected_model(
    results: Results, selected_index: int, estimate: CorrectedEstimate | None, baseline_score: float
) -> Iterator[Diagnostic]:
    """Yield diagnostics for a complete run. `baseline_score` is the constant model's validation score."""
    plan, table, metric = results.plan, results.table, results.plan.metric
    candidate, score = plan.candidates[selected_index], table.validation[selected_index]
    diagnosis = FitDiagnosis(
        results, selected_index, BaselineVerdict(results, selected_index, baseline_score, estimate)
    )
    yield from diagnosis.collect_diagnostics()
    if results.final_converged is False:
        yield Diagnostic(
            "final-unconverged",
            "The final model did not converge on the full training set, although the selected candidate "
            "converged on every fold, so it may perform worse than these scores indicate. Scale the "
            "features, or use less extreme hyperparameter values.",
        )
    if not diagnosis.hyperparameter_hint and (changes := propose_wider_space(results, selected_index)):
        names = [str(change.key[-1]) for change in changes]
        edges = [f"{name} = {format_hyperparameter_value(candidate.settings[name])}" for name in names]
        yield Diagnostic(
            "edge",
            f"The selected model is on the edge of the grid, at {join_with_and(edges)}, so the optimum may "
            "lie outside it. Widen the grid:",
            tuple(changes),
        )
    better_mask = metric.to_loss(table.validation - score) < 0
    if unconverged_count := int((better_mask & ~table.converged).sum()):
        yield Diagnostic(
            "unconverged",
            f"{format_count(unconverged_count, 'candidate')} scored better than the selected model but did "
            "not converge, and so cannot be selected. Scaling the features may help convergence.",
        )
