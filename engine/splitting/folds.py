"""The fold data that a family receives, preprocessed with each fold's own training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hpcval.engine.context import SingleEntryCache, TaskContext
from hpcval.engine.preprocessing import apply_preprocessing, fit_preprocessing
from hpcval.engine.rows import Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.splitting.unlabelled import take_training_rows


@dataclass(frozen=True, eq=False)
class Fold:
    """One fold after preprocessing."""

    train: Rows
    x_predict: Matrix
    """The rows to predict, shape (prediction_count, feature_count). Their labels are withheld."""
    cache: SingleEntryCache = field(default_factory=SingleEntryCache)
    """Data that a family shares between a worker's tasks on this fold, such as pairwise distances."""
    is_reused: bool = True
    """Whether later tasks may receive this object, and so benefit from `cache`."""


@dataclass(frozen=True, eq=False)
class FoldSet:
    """The folds of one task, preprocessed on demand."""

    rows: Rows
    """All non-test rows, before preprocessing. Only optimisations that span folds read them."""
    splits: SplitTable
    fold_indices: Sequence[int]
    """The folds of `splits` that this task evaluates."""
    preprocess: Params

    def select_leave_one_out(self) -> FoldSet:
        """Return the folds that a leave-one-out shortcut may evaluate, which may be none."""
        indices = self.fold_indices if self.splits.is_leave_one_out else ()
        return replace(self, fold_indices=[index for index in indices if self.splits.single_row_mask[index]])

    def prepare_fold(self, fold_index: int, context: TaskContext) -> Fold:
        """Return the preprocessed fold at `fold_index` of `splits`, cached in `context.fold_cache`."""
        rows, splits = self.rows, self.splits

        def build_fold() -> Fold:
            fitted, train = fit_preprocessing(
                take_training_rows(rows, splits.get_training_indices(fold_index)), self.preprocess
            )
            prediction_indices = splits.prediction_indices[splits.get_fold_slice(fold_index)]
            return Fold(train, apply_preprocessing(fitted, rows.x[prediction_indices]))

        key = (rows, splits, fold_index, repr(self.preprocess))
        return context.fold_cache.get_or_compute(key, build_fold)
