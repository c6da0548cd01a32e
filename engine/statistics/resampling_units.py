"""The independent units (rows or groups) that the bootstrap and the jackknife resample."""

from dataclasses import dataclass

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.out_of_fold import to_slice
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.splitting.split_table import SplitTable

RESAMPLE_COUNT = 1000
MAX_BUCKETS = 400
"""Units are assigned at random to at most this many buckets, so that the cost of resampling is independent
of the row count. Buckets of independent units are independent, and their total has the same variance."""


@dataclass(frozen=True, eq=False)
class ResamplingUnits:
    """Predictions by bucket. All repeats of a row, and all rows of a group, share a bucket."""

    unit_count: int
    """The number of distinct rows or groups."""
    row_count: int
    """The number of distinct rows."""
    positions: Array
    """The positions of the predictions in a `MetricInput`, sorted by bucket."""
    unit_indices: Array
    """The unit of each of `positions`."""
    bucket_starts: Array
    """The start of each bucket in `positions`, shape (bucket_count,)."""
    times: Array | None = None
    """In forward validation, the time of each of `positions`."""

    @classmethod
    def from_splits(
        cls,
        splits: SplitTable,
        groups: Array | None,
        fold_mask: Array | None = None,
        times: Array | None = None,
    ) -> ResamplingUnits:
        """Bucket the validation rows, or their `groups`, of the folds in `fold_mask` (default: all)."""
        positions = find_validation_positions(splits, fold_mask)
        return cls.from_rows(positions, splits.prediction_indices[positions], groups, times)

    @classmethod
    def from_rows(
        cls, positions: Array, row_indices: Array, groups: Array | None, times: Array | None = None
    ) -> ResamplingUnits:
        """Bucket the predictions at `positions`, which are those of the rows at `row_indices`."""
        unit_ids, unit_indices = np.unique(
            row_indices if groups is None else groups[row_indices], return_inverse=True
        )
        unit_buckets = (np.random.default_rng(0).permutation(len(unit_ids)) % MAX_BUCKETS).astype(np.int16)
        bucket_indices = unit_buckets[unit_indices]
        bucket_sizes = np.bincount(bucket_indices)
        order = np.argsort(bucket_indices, kind="stable")
        row_count = int(np.count_nonzero(np.bincount(row_indices)))
        bucket_starts = np.cumsum(bucket_sizes) - bucket_sizes
        times = None if times is None else times[row_indices[order]]
        return cls(len(unit_ids), row_count, positions[order], unit_indices[order], bucket_starts, times)

    @property
    def bucket_count(self) -> int:
        return len(self.bucket_starts)

    def compute_sums(self, scorer: FoldScorer, candidate_indices: Array | list[int]) -> Array:
        """Return sums of shape (candidate_count, bucket_count, term_count). `candidate_indices` ascend."""
        inputs = scorer.metric_input.take_candidates(to_slice(list(candidate_indices)) or candidate_indices)
        return scorer.metric.compute_sums(inputs, self.bucket_starts, self.positions)

    def batch_candidates(self, candidate_indices: Array) -> list[Array]:
        """Split `candidate_indices` into batches that bound the memory of `compute_sums`."""
        batch_size = int(np.clip(2**21 // len(self.positions), 1, 256))
        starts = range(0, len(candidate_indices), batch_size)
        return [candidate_indices[start : start + batch_size] for start in starts]


def find_validation_positions(splits: SplitTable, fold_mask: Array | None = None) -> Array:
    """Return the positions of the validation predictions of the folds in `fold_mask` (default: all)."""
    if fold_mask is None or fold_mask.all():
        return np.flatnonzero(splits.validation_mask)
    return np.flatnonzero(splits.validation_mask & fold_mask[splits.prediction_fold_indices])


def compute_jackknife_influences(metric: Metric, sums: Array) -> tuple[Array, Array]:
    """Return the losses, shape (candidate_count,), and each bucket's influence on them.

    `sums` has shape (candidate_count, bucket_count, term_count). The norm of a candidate's influences is its
    jackknife standard error, and that of a difference of influences is the paired standard error.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        totals = sums.sum(axis=1, keepdims=True)
        losses = metric.to_loss(metric.score_sums(totals))
        influences = losses - metric.to_loss(metric.score_sums(totals - sums))
        influences[np.isnan(influences)] = 0
        influences -= influences.mean(axis=1, keepdims=True)
    influences *= np.sqrt(1 - 1 / sums.shape[1])
    return losses[:, 0], influences


def compute_norms(influences: Array) -> Array:
    """Return the Euclidean norms along the last axis."""
    norms: Array = np.sqrt(np.einsum("...i,...i->...", influences, influences))
    return norms
