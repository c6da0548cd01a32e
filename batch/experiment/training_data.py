"""The rows that models may learn from: all but the test set and its buffer."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config import profile_settings
from hpcval.batch.config.errors import attach_config_key
from hpcval.batch.config.run_file import Run
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.features import build_feature_rows, describe_derived_features
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.positive_class import find_positive_index
from hpcval.engine.rows import Array, Matrix, Rows, UnlabelledRows
from hpcval.engine.settings import Params


@dataclass(frozen=True, eq=False)
class UnlabelledData:
    key: str
    """Must change whenever the content of `rows` does. It is part of self-trained candidates' keys."""
    rows: UnlabelledRows
    extract_features: Callable[[Params], Matrix]
    dataset_key: str
    """Names the stored record whose `row_indices` make up `rows`."""
    row_indices: Array
    notes: tuple[str, ...] = ()
    """What the reader of `unlabelled_path` skipped or inferred."""

    def take(self, row_indices: Array, labelled_indices: Array) -> UnlabelledData:
        """Return an unstored sample, as `UnlabelledRows.take` does."""
        return replace(
            self,
            key="",
            rows=self.rows.take(row_indices, labelled_indices),
            extract_features=lambda preprocess: self.extract_features(preprocess)[row_indices],
            row_indices=self.row_indices[row_indices],
        )


@dataclass(frozen=True, eq=False)
class TrainingData:
    key: str
    """Must change whenever the content of `rows` does."""
    rows: Rows
    extract_features: Callable[[Params], Matrix] | None = None
    """Maps preprocessing hyperparameters to derived features, such as attribute profiles."""
    unlabelled: UnlabelledData | None = None
    """The rows for self-training. They are not part of `key`."""
    _rows_cache: dict[str, Rows] = field(default_factory=dict, init=False)
    _rows_with_unlabelled: dict[Rows, Rows] = field(default_factory=dict, init=False)

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, row_indices: Array, groups: Array | None, run: Run, save: bool
    ) -> TrainingData:
        """Select `row_indices` of `dataset`. With `save`, the run's store caches extracted features."""
        has_all_rows = len(row_indices) == len(dataset.rows)

        def extract_features(preprocess: Params) -> Matrix:
            x = build_feature_rows(dataset, preprocess, run.store, save=save).x
            return x if has_all_rows else x[row_indices]

        rows = dataset.rows if has_all_rows else dataset.rows.take(row_indices)
        with attach_config_key(run.path, "data", "positive"):
            positive_index = find_positive_index(dataset.schema, run.config.data.positive)
        rows = replace(rows, groups=groups, labels=dataset.schema.labels, positive_index=positive_index)
        names, level_names = dataset.schema.column_names, dataset.schema.level_names
        rows = replace(rows, columns=tuple(zip(names, level_names or [()] * len(names), strict=False)))
        return cls(hash_values(dataset.key, row_indices.astype(np.int64), groups), rows, extract_features)

    def get_rows(self, preprocess: Params) -> Rows:
        """Return the input of the per-fold preprocessing `preprocess`: `rows`, or its extracted features."""
        if self.extract_features is None or not describe_derived_features(preprocess):
            return self.rows
        names = ("patch", *(setting.name for setting in profile_settings.SETTINGS))
        cache_key = repr([preprocess.get(name) for name in names])
        if cache_key not in self._rows_cache:
            self._rows_cache[cache_key] = replace(self.rows, x=self.extract_features(preprocess), levels=())
        return self._rows_cache[cache_key]

    def get_candidate_rows(self, candidate: Candidate) -> Rows:
        """Return `get_rows` for `candidate`, with the unlabelled rows if it is self-trained."""
        rows, preprocess = self.get_rows(candidate.preprocess), candidate.preprocess
        if self.unlabelled is None or not candidate.unlabelled_key:
            return rows
        # Tasks share preprocessed folds and broadcast arrays by the identity of these objects.
        if rows not in self._rows_with_unlabelled:
            unlabelled = self.unlabelled.rows
            if rows is not self.rows:
                unlabelled = replace(unlabelled, x=self.unlabelled.extract_features(preprocess))
            self._rows_with_unlabelled[rows] = replace(rows, unlabelled=unlabelled)
        return self._rows_with_unlabelled[rows]
