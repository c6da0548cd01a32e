"""The folds of a scikit-learn splitter, as those of a plan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcval.batch.data.dataset import Dataset
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.splitting.index_pairs import IndexPairs, build_split_table, is_forward_chaining
from hpcval.engine.splitting.split_table import SplitTable

MISSING_TARGET_TEXTS = ("nan", "None", "<NA>")


@dataclass(frozen=True)
class GivenFolds:
    row_count: int
    index_pairs: IndexPairs
    """Indices into the rows as they were passed, before any is dropped or held out."""
    is_stratified: bool

    @classmethod
    def from_splitter(cls, cv: Any, x: Any, y: Any, groups: Any) -> GivenFolds:
        """`cv` has a `split` method, or is an iterable of (training_indices, validation_indices)."""
        if isinstance(cv, str | float):
            raise InputError(f"cv: {cv!r} is not valid; give a whole number, a splitter or a list of splits")
        row_indices, is_stratified = np.arange(len(y)), "Stratified" in type(cv).__name__
        if is_stratified and np.isin(labels := np.asarray(y).astype(str), MISSING_TARGET_TEXTS).any():
            y = labels  # The splitter rejects missing values, so their rows form a stratum of their own.
        try:
            pairs = (
                cv.split(x, y, x[groups] if isinstance(groups, str) else groups)
                if hasattr(cv, "split")
                else cv
            )
            index_pairs = [(row_indices[train], row_indices[validation]) for train, validation in pairs]
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(
                f"cv: {error}; give a splitter, or pairs of training and validation indices"
            ) from error
        if not index_pairs or any(np.isin(validation, train).any() for train, validation in index_pairs):
            raise InputError(
                "cv: needs at least one split, and no split may train on a row that it validates"
            )
        return cls(len(y), index_pairs, is_stratified)

    def describe_scheme(self) -> dict[str, Any]:
        """Return the [validation] table that is closest to these folds; it names them in the results."""
        table = build_split_table(self.row_count, self.index_pairs)
        repeat_count = int(table.repeat_indices[-1]) + 1
        keys: dict[str, Any] = {"duplicates": "ignore"}
        if is_forward_chaining(table):
            return keys | {"scheme": "forward", "folds": len(table)}
        if repeat_count == 1 and table.is_leave_one_out and len(table) == self.row_count:
            return keys | {"scheme": "loocv"}
        if not self.is_stratified:
            keys["stratify"] = False
        if len(table) < 2 * repeat_count:
            fraction = float(table.validation_mask.sum() / len(table) / self.row_count)
            return keys | {"scheme": "holdout", "fraction": round(fraction, 6), "repeats": len(table)}
        return keys | {"scheme": "kfold", "folds": len(table) // repeat_count, "repeats": repeat_count}

    def build_table(self, dataset: Dataset, non_test_indices: Array) -> SplitTable:
        """Return the folds without the rows that `dataset` lacks or that belong to the test set."""
        source_indices = dataset.source_indices[non_test_indices]
        index_pairs = [
            (
                np.flatnonzero(np.isin(source_indices, train)),
                np.flatnonzero(np.isin(source_indices, validation)),
            )
            for train, validation in self.index_pairs
        ]
        if not (index_pairs := [pair for pair in index_pairs if all(map(len, pair))]):
            raise InputError("cv has no split with both training and validation rows outside the test set")
        if dataset.rows.groups is not None:
            groups = dataset.rows.groups[non_test_indices]
            if any(np.isin(groups[validation], groups[train]).any() for train, validation in index_pairs):
                raise InputError(
                    "cv puts rows of one group on both sides of a split; use a splitter such as GroupKFold"
                )
        return build_split_table(len(source_indices), index_pairs)
