"""The confusion matrix, and the per-class and overall scores derived from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.class_scores import compute_nanmean
from hpcval.engine.scoring.metrics import METRICS, compute_confusion_counts
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """Per-class scores have shape (class_count,). An undefined score is NaN."""

    classes: Sequence[str]
    counts: Array
    """Shape (class_count, class_count), indexed by true class and then by predicted class."""

    @classmethod
    def from_predictions(
        cls, predictions: OutOfFoldPredictions, rows: Rows, candidate_index: int, fold_mask: Array
    ) -> ConfusionMatrix:
        """Pool one candidate's validation predictions over `fold_mask`. A row counts once per repeat."""
        splits = predictions.splits
        prediction_mask = splits.validation_mask & fold_mask[splits.prediction_fold_indices]
        y_true = rows.y[splits.prediction_indices[prediction_mask]]
        y_pred = predictions.values[candidate_index, prediction_mask]
        return cls(rows.classes, compute_confusion_counts(y_true, y_pred, len(rows.classes)))

    @property
    def support(self) -> Array:
        """The number of rows of each true class."""
        return np.asarray(self.counts.sum(axis=1))

    @property
    def recall(self) -> Array:
        """TP / (TP + FN), called producer's accuracy in remote sensing."""
        return self._divide_diagonal(self.support)

    @property
    def precision(self) -> Array:
        """TP / (TP + FP), called user's accuracy in remote sensing."""
        return self._divide_diagonal(self.counts.sum(axis=0))

    @property
    def f1(self) -> Array:
        return self._divide_diagonal((self.support + self.counts.sum(axis=0)) / 2)

    @property
    def overall_accuracy(self) -> float:
        return float(self._divide_diagonal(self.counts.sum()).sum())

    @property
    def average_accuracy(self) -> float:
        return float(compute_nanmean(self.recall))

    @property
    def kappa(self) -> float:
        sums = np.column_stack([self.counts.diagonal(), self.support, self.counts.sum(axis=0)])
        return float(METRICS["kappa"].score_sums(sums.ravel().astype(float)))

    def _divide_diagonal(self, denominators: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.counts.diagonal() / denominators)
