"""The training curve and early stopping of a boosting fit."""

from collections.abc import Collection

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.common.early_stopping import compute_stopping_score
from hpcval.engine.families.common.training_curve import is_recorded_epoch, sample_curve_rows
from hpcval.engine.families.trees.boosting_data import BoostingData
from hpcval.engine.families.trees.evaluation import TreeEvaluator
from hpcval.engine.families.trees.tree_arrays import TreeArrays
from hpcval.engine.rows import Rows
from hpcval.engine.settings import Params


class BoostingMonitor:
    """Scores a fit as its rounds are added. `stages` are the round counts of the candidates."""

    def __init__(
        self, data: BoostingData, params: Params, stages: Collection[int], validation_rows: Rows | None
    ) -> None:
        self._objective, self._params, self._stages = data.objective, params, stages
        self._uses_early_stopping = data.inner_rows is not None
        self._eval_sets = [sample_curve_rows(data.train)]
        if data.inner_rows:
            self._eval_sets.append(data.inner_rows)
        elif validation_rows:
            self._eval_sets.append(sample_curve_rows(validation_rows))
        self._raw_predictions = [np.tile(data.objective.baseline, (len(rows), 1)) for rows in self._eval_sets]
        self.round_count = 0
        self._points: dict[int, list[float]] = {}
        self._best_rounds, self._best_score = [0], np.inf
        """With early stopping, entry n of `_best_rounds` is the best of the first n rounds."""
        self._record_round()

    def count_required_rounds(self) -> int:
        """Return how many more rounds the fit needs whatever their scores; 0 if it is finished."""
        if not len(self._objective.output_columns):
            return 0
        last_round = max(self._stages)
        if self._uses_early_stopping:
            last_round = min(last_round, self._best_rounds[-1] + self._params["patience"])
        return last_round - self.round_count

    def add_rounds(self, trees: TreeArrays, stop: CancellationToken) -> None:
        columns = self._objective.output_columns
        evaluators = [
            TreeEvaluator(trees, rows.x, raw_prediction, columns)
            for rows, raw_prediction in zip(self._eval_sets, self._raw_predictions, strict=True)
        ]
        for tree_count in range(len(columns), len(trees.roots) + 1, len(columns)):
            self.round_count += 1
            is_recorded = is_recorded_epoch(self.round_count) or self.round_count in self._stages
            if is_recorded or self._uses_early_stopping or tree_count == len(trees.roots):
                for evaluator in evaluators:
                    evaluator.advance_to(tree_count, stop)
                self._record_round()

    def get_best_round(self, round_count: int) -> int | None:
        return self._best_rounds[round_count] if self._uses_early_stopping else None

    def get_curve(self, round_count: int) -> list[list[float]]:
        """Return the training curve of the first `round_count` rounds, including the last of them."""
        return [
            point
            for index, point in self._points.items()
            if index == round_count or (index < round_count and is_recorded_epoch(index))
        ]

    def _record_round(self) -> None:
        with np.errstate(all="ignore"):
            metrics = list(
                map(self._objective.compute_metrics, self._raw_predictions, self._eval_sets, strict=True)
            )
        self._points[self.round_count] = [self.round_count, *(value for pair in metrics for value in pair)]
        if self._uses_early_stopping and self.round_count:
            score = compute_stopping_score(metrics[-1], self._params["stop_on"])
            self._best_rounds.append(self.round_count if score < self._best_score else self._best_rounds[-1])
            self._best_score = min(self._best_score, score)
