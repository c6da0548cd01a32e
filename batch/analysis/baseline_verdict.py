"""Whether the selected model beats the constant model, does not, or has too little data to tell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcval.batch.analysis.association import has_significant_association
from hpcval.batch.analysis.diagnostic import Diagnostic
from hpcval.batch.analysis.formatting import format_score, get_row_noun
from hpcval.batch.results.resampling import get_unit_name
from hpcval.batch.results.run_results import Results
from hpcval.engine.statistics.bias_correction import CorrectedEstimate
from hpcval.engine.statistics.paired_tests import SIGNIFICANCE_LEVEL
from hpcval.engine.statistics.residual_scale import UNSEEN_UNIT_COUNT

MAX_EXCLUDED_GAIN = 0.1
MAX_EXCLUDED_RATE_GAIN = 1 / 3
"""The data must exclude a gain of this fraction of the constant model's loss. Rates are less precise."""
MIN_EVENT_COUNT = 30
"""With fewer rows outside the majority class, a message names their count as the limit."""
_UNKNOWN_CAUSE = (
    "The features may carry little information about the target, or a small gain may need more data."
)


@dataclass(frozen=True, eq=False)
class BaselineVerdict:
    results: Results
    selected_index: int
    score: float
    """The constant model's validation score."""
    estimate: CorrectedEstimate | None

    @property
    def is_beaten(self) -> bool:
        """Whether the selected model is significantly better than the constant model."""
        is_significant = not self.estimate or self.estimate.baseline_comparison.p_value <= SIGNIFICANCE_LEVEL
        return self._has_better_score and is_significant and not self._is_selected

    @cached_property
    def shows_signal(self) -> bool:
        """Whether the model beats the constant model, and chance does not explain its predictions."""
        return self.is_beaten or (
            self._has_better_score
            and self.estimate is not None
            and self._compute_gain(self.estimate.value) > 0
            and has_significant_association(self.results, self.selected_index)
        )

    def build_diagnostic(self, cause: str) -> Diagnostic:
        """Describe a constant model that is not beaten. `cause` explains it, or is empty."""
        plan, metric = self.results.plan, self.results.plan.metric
        prediction = "the majority class" if plan.training_data.rows.classes else "the mean"
        baseline_text = (
            f"the constant model, which always predicts {prediction} ({metric.title} "
            f"{format_score(metric, self.score)})"
        )
        if self._is_selected:
            text = f"The constant model is selected: no candidate has a better {metric.title}."
        elif self._excludes_gain():
            comparison = "not significantly" if self._has_better_score else "no"
            text = f"The selected model is {comparison} better than {baseline_text}."
        else:
            text = (
                f"There are too few {self._describe_sample_size()} to tell whether the selected model is "
                f"better than {baseline_text}. A large gain is possible, but not shown. {cause}"
            )
            return Diagnostic("inconclusive", text.strip())
        return Diagnostic("constant", f"{text} {cause or _UNKNOWN_CAUSE}")

    def _excludes_gain(self) -> bool:
        """Test whether the upper confidence bound of the gain is small, as an equivalence test does."""
        metric, loss = self.results.plan.metric, self.results.plan.metric.to_distance(self.score)
        if self.estimate is None or loss <= 0:
            return loss <= 0
        # A model that predicts no event has no variance, yet may detect 3 in n of them.
        event_count = min(self.estimate.unit_count, self._count_events())
        margin = max(self.estimate.baseline_comparison.gain_margin, loss * UNSEEN_UNIT_COUNT / event_count)
        is_rate = metric.task == "classification" and metric.required_output != "probabilities"
        max_gain = loss * (MAX_EXCLUDED_RATE_GAIN if is_rate else MAX_EXCLUDED_GAIN)
        return self._compute_gain(self.estimate.value) + margin < max_gain

    def _describe_sample_size(self) -> str:
        plan, event_count = self.results.plan, self._count_events()
        unit_name, row_noun = get_unit_name(plan), get_row_noun(plan)
        noun = row_noun if unit_name == "row" else unit_name
        if self.estimate is None:
            return f"{noun}s"
        if event_count < min(MIN_EVENT_COUNT, self.estimate.unit_count) and plan.training_data.rows.classes:
            return f"{row_noun}s outside the majority class ({event_count})"
        return f"{noun}s ({self.estimate.unit_count:,})"

    def _count_events(self) -> int:
        """Return the number of rows that the constant model predicts wrongly, at least 1."""
        rows = self.results.plan.training_data.rows
        return max(1, len(rows) - int(np.bincount(rows.y).max())) if rows.classes else len(rows)

    def _compute_gain(self, score: float) -> float:
        metric = self.results.plan.metric
        return metric.to_distance(self.score) - metric.to_distance(score)

    @property
    def _has_better_score(self) -> bool:
        return self._compute_gain(float(self.results.table.validation[self.selected_index])) > 0

    @property
    def _is_selected(self) -> bool:
        return self.results.plan.candidates[self.selected_index].family.is_baseline
