"""Diagnostics of the selected model's fit: no gain over the constant model, and over- and underfitting."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcval.batch.analysis.baseline_verdict import BaselineVerdict
from hpcval.batch.analysis.diagnostic import Diagnostic
from hpcval.batch.analysis.formatting import format_score, get_row_noun
from hpcval.batch.analysis.reference_comparison import (
    ReferenceComparison,
    compare_with_reference,
    get_first_repeat_positions,
)
from hpcval.batch.results.run_results import Results
from hpcval.engine.rows import Array
from hpcval.engine.scoring.metrics import compute_confusion_counts
from hpcval.engine.statistics.ordinal_errors import has_ordinal_errors

MIN_IMPROVEMENT = 0.1
"""The fraction of the selected model's loss that the reference model must remove."""
MAX_DRIFT_LOSS_RATIO = 5
MIN_COUNT_CLASSES = 4
MIN_COUNT_ERROR_RATE = 0.25
"""Classes that are predicted more accurately than this are not suspected of being counts."""
MIN_MAJORITY_FRACTION = 2 / 3
"""From this fraction of the rows in one class, the error rate rewards always predicting that class."""


@dataclass(frozen=True, eq=False)
class FitDiagnosis:
    results: Results
    selected_index: int
    baseline: BaselineVerdict

    def collect_diagnostics(self) -> Iterator[Diagnostic]:
        task_hint = self._describe_counts_as_classes()
        cause = (
            ""
            if self.baseline.is_beaten
            else " ".join(filter(None, [self.hyperparameter_hint, task_hint, self._describe_imbalance()]))
        )
        if cause or not self.baseline.shows_signal:
            fit_diagnostic = None if cause else self._diagnose_fit()
            if fit_diagnostic:
                cause = "The features are predictive, so the cause is the model or its hyperparameters."
            yield self.baseline.build_diagnostic(cause)
            if fit_diagnostic:
                yield fit_diagnostic
        elif task_hint:
            yield Diagnostic("task", task_hint)
        elif self.hyperparameter_hint:
            yield Diagnostic("underfitting", f"Underfitting: {self.hyperparameter_hint}")
        elif fit_diagnostic := self._diagnose_fit():
            yield fit_diagnostic

    @cached_property
    def hyperparameter_hint(self) -> str | None:
        plan = self.results.plan
        candidate = plan.candidates[self.selected_index]
        return candidate.family.diagnose_params(candidate.params, plan.training_data.rows)

    def _describe_imbalance(self) -> str | None:
        """Explain a failure of a metric that depends on the predicted classes to reward a rare class."""
        plan, rows = self.results.plan, self.results.plan.training_data.rows
        if not rows.classes or plan.metric.required_output != "values":
            return None
        class_sizes = rows.compute_class_sizes()
        if (majority_fraction := class_sizes.max() / len(rows)) < MIN_MAJORITY_FRACTION:
            return None
        imbalance = (
            f"The classes are imbalanced: {majority_fraction:.0%} of the {get_row_noun(plan)}s are "
            f"{rows.classes[class_sizes.argmax()]!r}"
        )
        if plan.metric.name in ("error", "accuracy"):
            return (
                f"{imbalance}, so the error rate can favour that class even if the features are predictive. "
                'Set metric = "balanced-error" or "auc" under [select].'
            )
        _, y_pred = self._get_validation_classes()
        if (y_pred != class_sizes.argmax()).mean() > (1 - majority_fraction) / 2:
            return None
        return (
            f"{imbalance}, and the model rarely predicts another class. Weight the classes, or set "
            'metric = "auc" under [select], which does not depend on the decision threshold.'
        )

    def _describe_counts_as_classes(self) -> str | None:
        plan, rows = self.results.plan, self.results.plan.training_data.rows
        data_section, labels = plan.run.config.data, rows.labels
        if data_section.task or data_section.class_names or plan.dataset.schema.is_scene:
            return None
        if len(labels) < MIN_COUNT_CLASSES or not all(
            label.removeprefix("-").isdecimal() for label in labels
        ):
            return None
        values = [int(label) for label in labels]
        if self.baseline.is_beaten:
            y_true, y_pred = self._get_validation_classes()
            order = np.argsort(values)
            confusion_counts = compute_confusion_counts(y_true, y_pred, len(values))[np.ix_(order, order)]
            if (y_true != y_pred).mean() < MIN_COUNT_ERROR_RATE or not has_ordinal_errors(confusion_counts):
                return None
        return (
            f"The target's {len(values)} integers from {min(values)} to {max(values)} were taken as "
            'unordered classes. If they are counts or ratings, set task = "regression" under [data]; '
            'otherwise set task = "classification".'
        )

    def _get_validation_classes(self) -> tuple[Array, Array]:
        """Return `(y_true, y_pred)` of the selected model in the first repeat."""
        plan = self.results.plan
        positions = get_first_repeat_positions(plan.splits)
        y_true = plan.training_data.rows.y[plan.splits.prediction_indices[positions]]
        return y_true, self.results.predictions.values[self.selected_index, positions]

    def _diagnose_fit(self) -> Diagnostic | None:
        """Detect over- and underfitting. Noise alone explains a high loss, so both need further evidence."""
        table, metric, index = self.results.table, self.results.plan.metric, self.selected_index
        if self.results.plan.candidates[index].family.is_baseline:
            return None
        training_loss, validation_loss, baseline_loss = map(
            metric.to_distance, (table.train[index], table.validation[index], self.baseline.score)
        )
        scores_text = (
            f"the selected model's {metric.title} is {format_score(metric, table.train[index])} in training "
            f"and {format_score(metric, table.validation[index])} in validation"
        )
        gap = validation_loss - training_loss
        is_within_noise = gap < 2 * table.se[index]  # False if the standard error is NaN.
        if gap > max(validation_loss / 2, 0.15 * baseline_loss) and not is_within_noise:
            if self._is_bagged() or self._can_drift_explain_gap(training_loss, validation_loss):
                return None
            reference = self._find_better_reference(validation_loss, fit_residuals=False)
            if not reference and (not self.baseline.shows_signal or self._has_simpler_candidate()):
                return None
            evidence = (
                f", where a simpler model reaches {format_score(metric, reference.score)}"
                if reference
                else ""
            )
            return Diagnostic(
                "overfitting",
                f"Possible overfitting: {scores_text}{evidence}. The estimates account for this, but more "
                "training data, fewer features or stronger regularisation may improve the score.",
            )
        if training_loss > 0.05 * baseline_loss and (
            reference := self._find_better_reference(min(training_loss, validation_loss), fit_residuals=True)
        ):
            return Diagnostic(
                "underfitting",
                f"Possible underfitting: {scores_text}, but a model with smooth and pairwise terms of the "
                f"same features reaches {format_score(metric, reference.score)} in validation. Use a more "
                "flexible model, or weaker regularisation.",
            )
        return None

    def _find_better_reference(self, loss: float, fit_residuals: bool) -> ReferenceComparison | None:
        """Return the comparison if the reference model is significantly better, and clearly beats `loss`."""
        to_distance = self.results.plan.metric.to_distance
        reference = compare_with_reference(self.results, self.selected_index, fit_residuals)
        max_loss = (1 - MIN_IMPROVEMENT) * min(loss, to_distance(self.baseline.score))
        is_better = reference and reference.is_significant and to_distance(reference.score) < max_loss
        return reference if is_better else None

    def _is_bagged(self) -> bool:
        """An average over bootstrap samples can fit the training rows exactly at no cost in validation."""
        return any("out_of_bag" in note for note in self.results.predictions.get_notes(self.selected_index))

    def _can_drift_explain_gap(self, training_loss: float, validation_loss: float) -> bool:
        """Autocorrelated errors open a gap in forward validation even for a correctly specified model."""
        is_forward = self.results.plan.run.config.validation.scheme == "forward"
        return is_forward and validation_loss < MAX_DRIFT_LOSS_RATIO * training_loss

    def _has_simpler_candidate(self) -> bool:
        """Return whether validation preferred the selected model to a simpler candidate of its family."""
        candidates = self.results.plan.candidates
        selected = candidates[self.selected_index]
        return any(
            candidate.family_name == selected.family_name and candidate.complexity < selected.complexity
            for candidate in candidates
        )
