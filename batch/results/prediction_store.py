"""Stored out-of-fold predictions. Each file holds blocks of candidates x folds."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np

from hpcval.batch.experiment.evaluation_spec import EvaluationBatch, EvaluationSpec
from hpcval.batch.results.prediction_blocks import (
    PredictionBlock,
    index_blocks,
    read_chunks,
    split_into_blocks,
)
from hpcval.batch.store import hdf5, layout
from hpcval.engine.family import FoldPredictions
from hpcval.engine.rows import Array, Arrays
from hpcval.engine.scoring.block_array import BlockArray
from hpcval.engine.scoring.out_of_fold import Failure, OutOfFoldPredictions

MAX_RESIDENT_BYTES = 2**25
"""By default, larger predictions stay in the store."""
BLOCK_BYTES = 2**24
"""The size of the predictions that are loaded from the store, or merged, at a time."""


class PredictionStore:
    """The stored predictions for the data and folds of `spec`, from all the runs that share them."""

    def __init__(self, store: Path, spec: EvaluationSpec) -> None:
        self.directory, self.spec = layout.get_predictions_directory(store, spec.key), spec
        self._keys_by_path: dict[Path, set[str]] = {}
        """The candidates of each file that has been read. Files never change."""
        self._failures_by_path: dict[Path, list[dict[str, Any]]] = {}
        self._key_metadata_by_path: dict[Path, dict[str, Any]] = {}
        """Each file's metadata, with records that hold only a key. A `BlockArray` reads a file many times."""
        self._key_records: dict[str, dict[str, Any]] = {}
        self.damage: hdf5.DamagedFileError | None = None
        """The error of the latest damaged file that reading has skipped."""

    def load(self, max_resident_bytes: int | None = None) -> OutOfFoldPredictions:
        """Return the predictions of the spec's candidates; if it needs scores, only those with scores.

        Values and scores above `max_resident_bytes` are `BlockArray`s, which read the store on demand.
        """
        spec, keys = self.spec, [candidate.key for candidate in self.spec.candidates]
        if spec.prediction_bytes <= (
            MAX_RESIDENT_BYTES if max_resident_bytes is None else max_resident_bytes
        ):
            return self.load_candidates(keys)
        empty, shape = self._allocate(0, spec.with_scores), (len(keys), len(spec.splits))
        predictions = replace(empty, done_mask=np.zeros(shape, bool), converged=np.ones(shape, bool))
        for candidate_indices, block in index_blocks(keys, self._read_usable_blocks(keys, False)):
            predictions.mark_done(candidate_indices, block.fold_indices, block.predictions)
        self._mark_failures(keys, predictions)
        block_size = max(1, BLOCK_BYTES // spec.candidate_bytes)

        def read_block(name: str, block_index: int) -> Array:
            candidates = slice(block_index * block_size, (block_index + 1) * block_size)
            done_mask = predictions.done_mask[candidates]
            block = _load_cached_block(self, tuple(keys[candidates]), int(done_mask.sum()))
            if (done_mask & ~block.done_mask).any():
                raise self.damage or hdf5.StoreError(
                    f"{self.directory}: predictions were removed or damaged while in use; run again"
                )
            return np.asarray(getattr(block, name))

        arrays = {
            name: BlockArray(
                (len(keys), *array.shape[1:]), array.dtype, block_size, partial(read_block, name)
            )
            for name, array in (("values", empty.values), ("scores", empty.scores))
            if array is not None
        }
        return replace(predictions, **cast(dict[str, Any], arrays))

    def load_candidates(self, keys: Sequence[str]) -> OutOfFoldPredictions:
        """Read the predictions of the candidates `keys` into memory."""
        predictions = self._assemble_blocks(keys, self._read_usable_blocks(keys, True), self.spec.with_scores)
        self._mark_failures(keys, predictions)
        return predictions

    def list_scored_candidates(self) -> list[dict[str, Any]]:
        """Return the records of the stored candidates that have class scores, of any run."""
        blocks = (block for path in self.list_files() for block in self._read_file(path, None, False))
        return [record for block in blocks if block.has_scores for record in block.candidate_records]

    def save(self, predictions: OutOfFoldPredictions, evaluation_mask: Array) -> None:
        """Add a file with the evaluations in `evaluation_mask`, shape (candidate_count, fold_count)."""
        records = self._build_records(range(len(self.spec.candidates)))
        self._write_blocks(split_into_blocks(predictions, evaluation_mask, records))

    def save_batches(self, results: Iterable[tuple[EvaluationBatch, FoldPredictions]]) -> None:
        """Add a file with a block for each of `results`, which have the stored dtypes."""
        self._write_blocks(
            PredictionBlock(self._build_records(batch.candidate_indices), batch.fold_indices, result)
            for batch, result in results
        )

    def save_failures(self, failures: Iterable[tuple[EvaluationBatch, Failure]]) -> None:
        """Add a file with `failures`, each of one candidate. Predictions in any file take precedence."""
        records = [
            {
                "key": self.spec.candidates[batch.candidate_indices[0]].key,
                "folds": batch.fold_indices,
                "cause": failure.cause,
                "traceback": failure.traceback,
                "time": time.time(),
            }
            for batch, failure in failures
        ]
        self._write_blocks([], records)

    def list_files(self) -> list[Path]:
        return hdf5.list_records(self.directory)

    def remove_damaged_files(self) -> None:
        """Remove the damaged files, so that their evaluations are missing and are computed again."""
        for path in self.list_files():
            if not hdf5.is_intact(path):
                path.unlink(missing_ok=True)

    def compact(self, max_file_count: int) -> None:
        """Merge the small files, `BLOCK_BYTES` at a time, if there are more than `max_file_count`."""
        sizes = {}
        for path in self.list_files():
            with suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
        small_paths = [path for path, size in sizes.items() if size < BLOCK_BYTES // 2]
        if len(small_paths) > max_file_count:
            group_indices = np.cumsum([sizes[path] for path in small_paths]) // BLOCK_BYTES
            for group_index in np.unique(group_indices):
                self._merge_files(list(compress(small_paths, group_indices == group_index)))

    def _merge_files(self, paths: Sequence[Path]) -> None:
        """Replace `paths` by one file, which is written first."""
        stored = [block for path in paths for block in self._read_file(path)]
        merged_blocks: list[PredictionBlock] = []
        for with_scores in (False, True):
            blocks = [block for block in stored if block.has_scores == with_scores]
            records = {record["key"]: record for block in blocks for record in block.candidate_records}
            if (
                len(records) * replace(self.spec, with_scores=with_scores).candidate_bytes
                <= MAX_RESIDENT_BYTES
            ):
                predictions = self._assemble_blocks(list(records), blocks, with_scores)
                blocks = list(split_into_blocks(predictions, predictions.done_mask, list(records.values())))
            merged_blocks += blocks
        latest_failures = {(record["key"], *record["folds"]): record for record in self._list_failures(paths)}
        self._write_blocks(merged_blocks, list(latest_failures.values()))
        for path in paths:
            path.unlink(missing_ok=True)

    def _list_failures(self, paths: Iterable[Path]) -> list[dict[str, Any]]:
        """Return the failure records of those of `paths` that have been read, oldest first."""
        records = (record for path in paths for record in self._failures_by_path.get(path, ()))
        return sorted(records, key=lambda record: record["time"])

    def _mark_failures(self, keys: Sequence[str], predictions: OutOfFoldPredictions) -> None:
        index_by_key = {key: index for index, key in enumerate(keys)}
        for record in self._list_failures(self._failures_by_path):
            if (index := index_by_key.get(record["key"])) is not None:
                predictions.mark_failed(index, record["folds"], Failure(record["cause"], record["traceback"]))

    def _build_records(self, candidate_indices: Iterable[int]) -> list[dict[str, Any]]:
        candidates = (self.spec.candidates[index] for index in candidate_indices)
        return [{"key": candidate.key, **candidate.to_record()} for candidate in candidates]

    def _allocate(self, candidate_count: int, with_scores: bool) -> OutOfFoldPredictions:
        class_count = len(self.spec.training_data.rows.classes)
        return OutOfFoldPredictions.allocate(self.spec.splits, candidate_count, class_count, with_scores)

    def _assemble_blocks(
        self, keys: Sequence[str], blocks: Iterable[PredictionBlock], with_scores: bool
    ) -> OutOfFoldPredictions:
        predictions = self._allocate(len(keys), with_scores)
        for candidate_indices, block in index_blocks(keys, blocks):
            predictions.put(candidate_indices, block.fold_indices, block.predictions)
        return predictions

    def _read_usable_blocks(self, keys: Sequence[str], with_values: bool) -> Iterator[PredictionBlock]:
        """Yield the blocks that hold one of the candidates `keys`, and scores if the spec needs them.

        Another process may compact meanwhile, so the directory is listed until no new file appears.
        """
        key_set, visited_paths = set(keys), set[Path]()
        while new_paths := [path for path in self.list_files() if path not in visited_paths]:
            visited_paths.update(new_paths)
            for path in new_paths:
                if not key_set.isdisjoint(self._keys_by_path.get(path, key_set)):
                    blocks = self._read_file(path, key_set, with_values)
                    yield from (block for block in blocks if block.has_scores or not self.spec.with_scores)

    def _read_file(
        self, path: Path, keys: Set[str] | None = None, with_values: bool = True
    ) -> Iterator[PredictionBlock]:
        """Yield the blocks that hold one of `keys`; if that is None, all blocks, with complete records."""
        cached_metadata = None if keys is None else self._key_metadata_by_path.get(path)
        try:
            with suppress(FileNotFoundError), hdf5.open_record(path, cached_metadata) as (metadata, file):
                if path not in self._key_metadata_by_path:
                    self._index_file(path, metadata)
                for index, block in enumerate(metadata["blocks"]):
                    if keys is None or any(record["key"] in keys for record in block["candidates"]):
                        yield from read_chunks(block, file[f"block{index}"], keys, with_values)
        except hdf5.DamagedFileError as error:
            self.damage = error

    def _index_file(self, path: Path, metadata: dict[str, Any]) -> None:
        def get_key_record(record: dict[str, Any]) -> dict[str, Any]:
            return self._key_records.setdefault(record["key"], {"key": record["key"]})

        blocks = [
            block | {"candidates": list(map(get_key_record, block["candidates"]))}
            for block in metadata["blocks"]
        ]
        self._key_metadata_by_path[path] = {"blocks": blocks}
        self._keys_by_path[path] = {record["key"] for block in blocks for record in block["candidates"]}
        self._failures_by_path[path] = metadata.get("failures", [])

    def _write_blocks(
        self, blocks: Iterable[PredictionBlock], failures: Sequence[dict[str, Any]] = ()
    ) -> None:
        block_metadata: list[dict[str, Any]] = []
        arrays: Arrays = {}
        for index, (records, fold_indices, predictions) in enumerate(blocks):
            notes = [[*position, note] for position, note in predictions.notes.items()]
            block_metadata.append({"candidates": records, "notes": notes})
            block_arrays = {
                "folds": np.array(fold_indices, np.int32),
                "predictions": predictions.values,
                "converged": predictions.converged,
            }
            if predictions.scores is not None:
                block_arrays["scores"] = predictions.scores
            arrays |= hdf5.add_group_prefix(f"block{index}", block_arrays)
        metadata = {"blocks": block_metadata} | ({"failures": list(failures)} if failures else {})
        hdf5.write_record(self.directory / f"{secrets.token_hex(8)}.h5", metadata, arrays)


@lru_cache(maxsize=1)
def _load_cached_block(
    store: PredictionStore, keys: tuple[str, ...], done_count: int
) -> OutOfFoldPredictions:
    """All stores share this cache. A new `done_count` invalidates the block after evaluations finish."""
    return store.load_candidates(keys)
