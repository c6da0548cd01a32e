"""The blocks of candidates x folds in which predictions are stored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from hpcval.engine.family import FoldPredictions
from hpcval.engine.rows import Array
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions

READ_CHUNK_BYTES = 2**22
"""Blocks are read in chunks, so that a large run is never in memory twice."""


class PredictionBlock(NamedTuple):
    candidate_records: Sequence[dict[str, Any]]
    """`Candidate.to_record()` of each candidate, with its "key"."""
    fold_indices: Sequence[int]
    predictions: FoldPredictions

    @property
    def has_scores(self) -> bool:
        return self.predictions.scores is not None


def index_blocks(
    keys: Sequence[str], blocks: Iterable[PredictionBlock]
) -> Iterator[tuple[list[int], PredictionBlock]]:
    """Yield each block with the indices of its candidates in `keys`; -1 for the others."""
    index_by_key = {key: index for index, key in enumerate(keys)}
    for block in blocks:
        yield [index_by_key.get(record["key"], -1) for record in block.candidate_records], block


def read_chunks(
    metadata: dict[str, Any], group: Any, keys: Set[str] | None, with_values: bool
) -> Iterator[PredictionBlock]:
    """Yield the block in the HDF5 `group` in chunks of consecutive candidates that cover `keys`.

    Without `with_values`, the values and scores of a chunk have a prediction count of 0.
    """
    datasets = [group[name] for name in ("predictions", "scores") if name in group]
    records, fold_indices, converged = metadata["candidates"], group["folds"][()].tolist(), group["converged"]
    chunk_size = max(1, READ_CHUNK_BYTES * len(records) // sum(dataset.nbytes for dataset in datasets))
    indices = [index for index, record in enumerate(records) if keys is None or record["key"] in keys]
    notes_by_candidate = defaultdict(list)
    for candidate_index, fold_position, note in metadata["notes"]:
        notes_by_candidate[candidate_index].append((fold_position, note))
    for _, members in groupby(indices, lambda index: (index - indices[0]) // chunk_size):
        chunk_indices = list(members)
        chunk = slice(chunk_indices[0], chunk_indices[-1] + 1)
        values, *scores = (dataset[chunk] if with_values else dataset[chunk, :0] for dataset in datasets)
        notes = {
            (index - chunk.start, fold_position): note
            for index in chunk_indices
            for fold_position, note in notes_by_candidate[index]
        }
        predictions = FoldPredictions(values, converged[chunk], scores[0] if scores else None, notes)
        yield PredictionBlock(records[chunk], fold_indices, predictions)


def split_into_blocks(
    predictions: OutOfFoldPredictions, evaluation_mask: Array, records: Sequence[dict[str, Any]]
) -> Iterator[PredictionBlock]:
    """Yield one block for each set of candidates that have the same folds in `evaluation_mask`."""
    indices_by_folds: dict[bytes, list[int]] = defaultdict(list)
    for index in np.flatnonzero(evaluation_mask.any(axis=1)).tolist():
        indices_by_folds[evaluation_mask[index].tobytes()].append(index)
    for indices in indices_by_folds.values():
        fold_indices = np.flatnonzero(evaluation_mask[indices[0]]).tolist()
        block_records = [records[index] for index in indices]
        yield PredictionBlock(block_records, fold_indices, predictions.take(indices, fold_indices))
