"""The run under study, with the operations that every study needs on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.evaluation_spec import EvaluationSpec
from hpcval.batch.experiment.folds import draw_folds
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.runner.evaluation import compute_predictions
from hpcval.batch.runner.failures import build_failure_error
from hpcval.batch.runner.progress import ProgressCallback
from hpcval.batch.runner.run import run_plan
from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer, ScoreTable
from hpcval.engine.splitting.split_table import SplitTable

MAX_REUSED_FOLDS = 50
REDRAWN_FOLD_COUNT = 10


@dataclass(frozen=True, eq=False)
class StudyContext:
    plan: Plan
    pool: Pool
    on_progress: ProgressCallback | None = None

    @property
    def rows(self) -> Rows:
        return self.plan.training_data.rows

    @property
    def seed(self) -> int:
        return self.plan.run.config.seed

    @cached_property
    def selected_candidate(self) -> Candidate:
        """Computes the run if it has more than one candidate."""
        if len(self.plan.candidates) == 1:
            return self.plan.candidates[0]
        return run_plan(self.plan, self.pool, self.on_progress).selected_candidate

    def complete_search(self) -> StudyContext:
        """Return a context whose plan has all rounds of its search, computing the run if it lacks some."""
        if not self.plan.has_open_round:
            return self
        return replace(self, plan=run_plan(self.plan, self.pool, self.on_progress).plan)

    @cached_property
    def bounded_splits(self) -> SplitTable:
        """The folds for a study that fits several times per fold: the run's, unless there are too many."""
        if len(self.plan.splits) <= MAX_REUSED_FOLDS:
            return self.plan.splits
        scheme = "forward" if self.plan.run.config.validation.scheme == "forward" else "kfold"
        return self.draw_splits(scheme=scheme, folds=REDRAWN_FOLD_COUNT, repeats=1)

    def draw_splits(self, y: Array | None = None, **overrides: Any) -> SplitTable:
        """Draw folds as the run does, with `overrides` of its [validation] keys, or for other labels `y`."""
        section = self.plan.run.config.validation.model_copy(update=overrides)
        metadata = self.plan.row_metadata if y is None else replace(self.plan.row_metadata, y=y)
        return SplitTable.from_splits(len(metadata), draw_folds(section, metadata, self.seed, None))

    def replace_labels(self, rows: Rows) -> TrainingData:
        """Return the training data with `rows`, which differ from the run's only in their targets."""
        data = self.plan.training_data
        if np.array_equal(rows.y, data.rows.y):
            return data
        return replace(data, key=hash_values(data.key, rows.y, rows.auxiliary), rows=rows)

    def build_spec(self, candidates: Sequence[Candidate], splits: SplitTable) -> EvaluationSpec:
        return replace(self.plan.spec, candidates=candidates, splits=splits)

    def evaluate(self, specs: Sequence[EvaluationSpec]) -> list[OutOfFoldPredictions]:
        """A failed evaluation counts as not converged. If all of them fail, raise the first failure."""
        predictions = compute_predictions(self.plan.run.store, specs, self.pool, self.on_progress)
        if all(len(item.failures) == item.done_mask.size for item in predictions):
            raise build_failure_error(predictions[0].failures[0, 0])
        return predictions

    def build_table(self, predictions: OutOfFoldPredictions, rows: Rows | None = None) -> ScoreTable:
        """Score `predictions` against the targets of `rows`; by default the run's."""
        return FoldScorer(self.plan.metric, predictions, rows or self.rows).build_table()
