"""The definition of a metric as a function of sums over rows.

Given the sums of each fold, the pooled score, the fold scores, the jackknife and the bootstrap all reduce
to adding those sums, vectorised over candidates.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from hpcval.engine.rows import Array, Rows, Task

_CHUNK_PREDICTIONS = 2**18
"""The number of predictions scored at a time, so that temporaries stay in the CPU cache."""


class MetricInput(NamedTuple):
    """The true targets and several candidates' predictions of them."""

    y_true: Array
    """Shape (row_count,)."""
    y_pred: Array
    """Shape (candidate_count, row_count)."""
    scores: Array | None
    """Shape (candidate_count, row_count, class_count)."""
    class_count: int
    segment_starts: Array
    """The first row of each segment: a range of rows predicted by one fitted model per candidate."""
    weights: Array | None = None
    """Sample weights, shape (row_count,)."""
    positive_index: int | None = None
    groups: Array | None = None
    """Group ids, shape (row_count,)."""

    @classmethod
    def from_model(cls, rows: Rows, y_pred: Array, scores: Array | None) -> MetricInput:
        """Wrap one model's `y_pred`, shape (row_count,), and `scores`, shape (row_count, class_count)."""
        scores = None if scores is None else scores[None]
        return cls.from_rows(rows, slice(None), y_pred[None], scores, np.zeros(1, int))

    @classmethod
    def from_rows(
        cls,
        rows: Rows,
        row_indices: Array | slice,
        y_pred: Array,
        scores: Array | None,
        segment_starts: Array,
    ) -> MetricInput:
        """Pair the predictions with the rows at `row_indices`."""
        weights, groups = (
            None if array is None else array[row_indices] for array in (rows.weights, rows.groups)
        )
        class_count, y_true = len(rows.classes), rows.y[row_indices]
        return cls(y_true, y_pred, scores, class_count, segment_starts, weights, rows.positive_index, groups)

    def take_candidates(self, candidate_indices: slice | Array | list[int]) -> MetricInput:
        scores = None if self.scores is None else self.scores[candidate_indices]
        return self._replace(y_pred=self.y_pred[candidate_indices], scores=scores)

    def take_rows(self, row_indices: Array | None) -> MetricInput:
        """Return the rows at `row_indices`, or all if None. `segment_starts` is invalid for a subset."""
        if row_indices is None:
            return self
        return self._replace(
            y_true=self.y_true[row_indices],
            y_pred=self.y_pred.take(row_indices, axis=1),
            scores=None if self.scores is None else self.scores.take(row_indices, axis=1),
            weights=None if self.weights is None else self.weights[row_indices],
            groups=None if self.groups is None else self.groups[row_indices],
        )


@dataclass(frozen=True)
class Metric:
    """A score of the form `formula(sums of per-row terms)`."""

    name: str
    title: str
    task: Task
    compute_terms: Callable[[MetricInput], Iterator[Array]]
    """Yields the terms, each of shape (row_count,) or (candidate_count, row_count).

    `compute_sums` applies the sample weights, unless `is_per_fold`.
    """
    formula: Callable[[Array], Array]
    """Maps sums of shape (..., term_count) to scores of shape (...)."""
    higher_is_better: bool = False
    required_output: Literal["values", "scores", "probabilities"] = "values"
    is_per_fold: bool = False
    """Whether a term depends on its whole segment. The score is then the mean of the fold scores."""
    needs_positive_class: bool = False
    perfect_score: float | None = None
    """By default 1 if higher is better, and otherwise 0."""

    @property
    def is_mean(self) -> bool:
        """Whether the pooled score is a mean of the fold scores."""
        return self.formula is compute_ratio

    def compute_sums(
        self, inputs: MetricInput, unit_starts: Array | None = None, row_order: Array | None = None
    ) -> Array:
        """Return the terms summed by unit, shape (candidate_count, unit_count, term_count).

        Units are consecutive ranges of rows, in `row_order` if given, that begin at `unit_starts`. They
        default to the segments of `inputs`.
        """
        unit_starts = inputs.segment_starts if unit_starts is None else unit_starts
        # A per-fold term depends on its whole segment, so the terms are reordered instead of the inputs.
        input_order, term_order = (None, row_order) if self.is_per_fold else (row_order, None)
        if term_order is not None:  # It covers whole segments. A weight of 0 skips the ranking of the others.
            weights = np.zeros(len(inputs.y_true))
            weights[term_order] = 1 if inputs.weights is None else inputs.weights[term_order]
            inputs = inputs._replace(weights=weights)
        chunk_size, chunks = max(1, _CHUNK_PREDICTIONS // len(inputs.y_true)), []
        for start in range(0, len(inputs.y_pred), chunk_size):
            with np.errstate(over="ignore", invalid="ignore"):  # Overflow gives an undefined score.
                chunk = inputs.take_candidates(slice(start, start + chunk_size)).take_rows(input_order)
                terms = self.compute_terms(chunk)
                if chunk.weights is not None and not self.is_per_fold:
                    terms = (term * chunk.weights for term in terms)
                if term_order is not None:
                    terms = (term[..., term_order] for term in terms)
                sums = [np.add.reduceat(term, unit_starts, axis=-1, dtype=float) for term in terms]
            chunks.append(np.stack(np.broadcast_arrays(*sums), axis=1))
        return np.concatenate(chunks).swapaxes(1, 2)  # The unit axis is contiguous, for fast reductions.

    def score_sums(self, sums: Array) -> Array:
        """Return the scores for `sums` of shape (..., term_count); NaN where a score is undefined."""
        with np.errstate(all="ignore"):
            score = self.formula(sums)
        infinite_mask = np.isinf(score)
        return np.where(infinite_mask, np.nan, score) if infinite_mask.any() else np.asarray(score)

    def score_predictions(self, rows: Rows, y_pred: Array, scores: Array | None = None) -> float:
        """Score one model's predictions of `rows`, shaped as for `MetricInput.from_model`."""
        return float(self.score_sums(self.compute_sums(MetricInput.from_model(rows, y_pred, scores)))[0, 0])

    def to_loss(self, score: Array) -> Array:
        """Return `score`, negated if necessary so that lower is better."""
        return -score if self.higher_is_better else score

    def to_distance(self, score: float) -> float:
        """Return the distance from `score` to a perfect score."""
        perfect_score = float(self.higher_is_better) if self.perfect_score is None else self.perfect_score
        return perfect_score - score if self.higher_is_better else score - perfect_score


def compute_ratio(sums: Array) -> Array:
    """The formula of a mean, whose terms are a numerator and a denominator."""
    ratio: Array = sums[..., 0] / sums[..., 1]
    return ratio
