"""The results of a user's metric function, stored by their input, so that browsing never imports it."""

import math
from collections.abc import Callable
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
import xxhash

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.run_file import Run
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Rows, Task, parse_labels
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.user_metric import (
    Direction,
    ScoreFunction,
    build_user_metric,
    detect_direction,
    score_without_each_block,
)
from hpcval.engine.user_code.imports import import_object, unload_edited_modules
from hpcval.engine.user_code.search_path import search_modules_in
from hpcval.engine.user_code.sources import compute_source_digest

NO_SOURCE = "none"
"""The digest of a function whose module is not found."""


class UserScores:
    """Until `load_function` is called, a score that is not stored is undefined."""

    def __init__(self, name: str, rows: Rows, directory: Path, source_digest: str) -> None:
        self.name, self.source_digest = name, source_digest
        self._rows, self._directory = rows, directory / source_digest
        self._function: ScoreFunction | None = None
        self._scores_by_key: dict[int, Array] = {}
        self._direction = Direction()
        for metadata, arrays in filter(
            None, map(hdf5.read_intact_record, hdf5.list_records(self._directory))
        ):
            scores = np.split(arrays["scores"], arrays["ends"][:-1])
            self._scores_by_key.update(zip(arrays["keys"].tolist(), scores, strict=True))
            self._direction = Direction(metadata["higher_is_better"], metadata["perfect_score"])

    @classmethod
    def open(
        cls, name: str, rows: Rows, run: Run, spec_key: str, source_digest: str | None = None
    ) -> UserScores:
        """Open the scores of `source_digest`; by default of the current source, or else the latest."""
        directory = layout.get_user_scores_directory(run.store, spec_key, hash_values(name))
        with search_modules_in(run.directory):
            source_digest = source_digest or compute_source_digest(name) or NO_SOURCE
        if source_digest == NO_SOURCE and (versions := list(directory.glob("*/"))):
            source_digest = max(versions, key=lambda path: path.stat().st_mtime).name
        return cls(name, rows, directory, source_digest)

    @property
    def is_empty(self) -> bool:
        return not self._scores_by_key

    def add_scores(self, other: UserScores) -> None:
        """Make the scores of `other`, which has the same function, available in memory."""
        self._scores_by_key |= other._scores_by_key

    def build_metric(self) -> Metric:
        return build_user_metric(self.name, self._rows.task, self._direction, self._score_segments)

    def get_task_metric_builder(self) -> Callable[[], Metric]:
        """Return a picklable function that builds the metric on any rank. Call `load_function` first."""
        return partial(_build_task_metric, self.name, self._rows.task, self._rows.labels, self._direction)

    def load_function(self) -> None:
        """Import the function, and find whether higher is better. Only commands that compute call this."""
        if self._function:
            return
        if compute_source_digest(self.name) not in ("", self.source_digest):
            raise InputError(f"{self.name!r} has changed since this plan was pinned; use the run file")
        unload_edited_modules(self.name)
        score_predictions = _import_score_function(self.name, self._rows.labels)
        try:
            self._direction = detect_direction(score_predictions, self._rows)
        except Exception as error:
            raise InputError(
                f"{self.name!r} is not a usable function of (y_true, y_pred): {error}"
            ) from error
        self._function = score_predictions

    def _score_segments(self, segments: list[tuple[Array, Array, Array]]) -> list[Array]:
        keys = [_hash_segment(*segment) for segment in segments]
        missing = {
            key: segment
            for key, segment in zip(keys, segments, strict=True)
            if key not in self._scores_by_key
        }
        if self._function is None:
            undefined = {key: np.full(blocks.max() + 2, math.nan) for key, (_, _, blocks) in missing.items()}
            return [undefined[key] if key in undefined else self._scores_by_key[key] for key in keys]
        if missing:
            new_scores = [score_without_each_block(self._function, *segment) for segment in missing.values()]
            self._scores_by_key.update(zip(missing, new_scores, strict=True))
            metadata = {
                "higher_is_better": self._direction.higher_is_better,
                "perfect_score": self._direction.perfect_score,
            }
            arrays = {
                "keys": np.array(list(missing), np.uint64),
                "ends": np.cumsum([len(scores) for scores in new_scores]),
                "scores": np.concatenate(new_scores),
            }
            hdf5.write_record(layout.make_timestamped_path(self._directory), metadata, arrays)
        return [self._scores_by_key[key] for key in keys]


def _import_score_function(name: str, class_labels: tuple[str, ...]) -> ScoreFunction:
    """Return the function `name`, adapted to take class indices."""
    function, labels = import_object(name), parse_labels(class_labels)

    def score_predictions(y_true: Array, y_pred: Array) -> float:
        return float(function(*(labels[y] if len(labels) else y.copy() for y in (y_true, y_pred))))

    return score_predictions


def _build_task_metric(name: str, task: Task, class_labels: tuple[str, ...], direction: Direction) -> Metric:
    """Return a metric that calls the function once per segment, so it has no standard error or store."""
    function = _import_score_function(name, class_labels)

    def score_segment(y_true: Array, y_pred: Array, block_indices: Array) -> Array:
        scores = score_without_each_block(function, y_true, y_pred, np.full(len(y_true), -1))
        return scores.repeat(block_indices.max() + 2)

    return build_user_metric(name, task, direction, lambda segments: list(starmap(score_segment, segments)))


def _hash_segment(*arrays: Array) -> int:
    return xxhash.xxh3_64_intdigest(np.stack(arrays).astype(float).data)
