"""A user's function of `(y_true, y_pred)` as a metric: the mean of its fold scores.

A function that is not a sum over rows cannot be resampled from stored sums. A block jackknife within each
fold supplies terms that have its score as their mean, and its sampling variance.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Rows, Task
from hpcval.engine.scoring.metric import Metric, MetricInput, compute_ratio

TOTAL_BLOCK_COUNT = 100
"""The blocks of all segments together, which bounds the calls of the function for each candidate."""
MIN_BLOCKS_PER_SEGMENT = 2
MAX_BLOCKS_PER_SEGMENT = 12
"""With small blocks, the jackknife's variance is inconsistent for a quantile, such as a median error."""
MAX_PROBE_ROWS = 1000

type ScoreFunction = Callable[[Array, Array], float]
type SegmentScorer = Callable[[list[tuple[Array, Array, Array]]], list[Array]]
"""Maps each `(y_true, y_pred, block_indices)` to the result of `score_without_each_block`."""


class Direction(NamedTuple):
    higher_is_better: bool = False
    perfect_score: float = 0


def is_user_metric(name: str) -> bool:
    """Return whether `name` has the form "module:function"."""
    return ":" in name


def build_user_metric(name: str, task: Task, direction: Direction, score_segments: SegmentScorer) -> Metric:
    compute_terms = partial(_compute_terms, score_segments)
    title = name.rpartition(":")[2]
    return Metric(
        name,
        title,
        task,
        compute_terms,
        compute_ratio,
        direction.higher_is_better,
        is_per_fold=True,
        perfect_score=direction.perfect_score,
    )


def score_without_each_block(
    function: ScoreFunction, y_true: Array, y_pred: Array, block_indices: Array
) -> Array:
    """Return the score of all rows, and then the score without each block; NaN where `function` fails."""
    masks = [
        np.ones(len(y_true), bool),
        *(block_indices != index for index in range(block_indices.max() + 1)),
    ]
    scores = []
    for mask in masks:
        try:
            scores.append(function(y_true[mask], y_pred[mask]))
        except ValueError, ArithmeticError:
            scores.append(math.nan)
    return np.array(scores, float)


def detect_direction(function: ScoreFunction, rows: Rows) -> Direction:
    """Compare the scores that `function` gives to perfect and to wrong predictions of `rows`."""
    y_true = np.sort(rows.y)[:: -(-len(rows) // MAX_PROBE_ROWS)]
    wrong = (y_true + 1) % len(rows.classes) if rows.classes else y_true[::-1]
    perfect_score, wrong_score = function(y_true, y_true), function(y_true, wrong)
    if not abs(perfect_score - wrong_score) > 0:
        raise InputError(
            f"it gives {perfect_score:g} for perfect predictions and {wrong_score:g} for wrong ones; "
            "return a number that distinguishes them"
        )
    return Direction(perfect_score > wrong_score, perfect_score)


def count_validation_blocks(inputs: MetricInput) -> int:
    """Return the most blocks that the standard error rests on. Odd segments are training samples."""
    segment_count = len(inputs.segment_starts)
    return (segment_count + 1) // 2 * _count_segment_blocks(segment_count)


def _count_segment_blocks(segment_count: int) -> int:
    return min(max(MIN_BLOCKS_PER_SEGMENT, TOTAL_BLOCK_COUNT // segment_count), MAX_BLOCKS_PER_SEGMENT)


def _compute_terms(score_segments: SegmentScorer, inputs: MetricInput) -> Iterator[Array]:
    row_count, block_count = len(inputs.y_true), _count_segment_blocks(len(inputs.segment_starts))
    numerators, denominators = np.zeros(inputs.y_pred.shape), np.zeros(row_count)
    segments = []
    for segment_index, (start, end) in enumerate(pairwise([*inputs.segment_starts, row_count])):
        rows = slice(start, end)
        if inputs.weights is None or inputs.weights[rows].any():
            units = np.arange(end - start) if inputs.groups is None else inputs.groups[rows]
            # An odd segment is a training sample, which needs no standard error.
            segments.append((rows, _assign_blocks(units, 1 if segment_index % 2 else block_count)))
    requests = [
        (inputs.y_true[rows], y_pred[rows], blocks) for rows, blocks in segments for y_pred in inputs.y_pred
    ]
    results = iter(score_segments(requests))
    for rows, block_indices in segments:
        scores = np.stack([next(results) for _ in inputs.y_pred])
        denominators[rows] = 1 / len(block_indices)
        numerators[:, rows] = scores[:, :1] / len(block_indices)
        if block_indices.max() > 0:
            # A block's whole influence is on its first row, since resampling treats rows as independent.
            first_rows = rows.start + np.unique(block_indices, return_index=True)[1]
            replicates = np.nan_to_num(scores[:, 1:] - scores[:, :1], posinf=0, neginf=0)
            deviations = replicates.mean(axis=1, keepdims=True) - replicates
            numerators[:, first_rows] += deviations * math.sqrt(1 - 1 / len(first_rows))
    return iter((numerators, denominators))


def _assign_blocks(units: Array, block_count: int) -> Array:
    """Return each row's block: a range of consecutive `units`. All are -1 if there would be only one."""
    unit_indices = np.unique(units, return_inverse=True)[1]
    unit_count = int(unit_indices.max()) + 1
    block_count = min(block_count, unit_count)
    return unit_indices * block_count // unit_count if block_count > 1 else np.full(len(units), -1)
