"""Evaluate new decision thresholds from stored class scores, without fitting again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import batched
from typing import Any

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.experiment.evaluation_spec import EvaluationBatch, measure_problem_size
from hpcval.batch.results.prediction_store import BLOCK_BYTES, PredictionStore
from hpcval.engine.families.common.hyperparameters import drop_params
from hpcval.engine.families.common.threshold import ThresholdFamily, derive_thresholded
from hpcval.engine.family import FoldPredictions
from hpcval.engine.rows import Array


def derive_from_stored_scores(
    store: PredictionStore, missing_mask: Array
) -> Iterator[tuple[EvaluationBatch, FoldPredictions]]:
    """Yield the evaluations in `missing_mask` whose fits are stored under another threshold, or none."""
    spec, rows = store.spec, store.spec.training_data.rows
    missing_indices = np.flatnonzero(missing_mask.any(axis=1)).tolist()
    if not (indices := [index for index in missing_indices if spec.candidates[index].has_threshold]):
        return
    indices_by_source = _group_by_source(store, indices)
    problem_size = measure_problem_size(rows, spec.splits)
    for keys in batched(indices_by_source, max(1, BLOCK_BYTES // spec.candidate_bytes), strict=False):
        sources = store.load_candidates(keys)
        for source_index, key in enumerate(keys):
            for index in indices_by_source[key]:
                fold_mask = sources.done_mask[source_index] & missing_mask[index]
                if fold_indices := np.flatnonzero(fold_mask).tolist():
                    source = sources.take([source_index], fold_indices)
                    predictions = derive_thresholded(
                        source, [0], [spec.candidates[index].params], rows.classes
                    )
                    yield EvaluationBatch([index], fold_indices, 0, problem_size), predictions


def _group_by_source(store: PredictionStore, candidate_indices: list[int]) -> dict[str, list[int]]:
    """Return `candidate_indices` by the key of another stored candidate with the same fit, if any."""
    keys_by_fit, indices_by_source = defaultdict(list), defaultdict(list)
    for key, record in {record["key"]: record for record in store.list_scored_candidates()}.items():
        keys_by_fit[_hash_fit(record)].append(key)
    for index in candidate_indices:
        candidate = store.spec.candidates[index]
        if keys := [key for key in keys_by_fit[_hash_fit(candidate.to_record())] if key != candidate.key]:
            indices_by_source[keys[0]].append(index)
    return indices_by_source


def _hash_fit(candidate_record: Mapping[str, Any]) -> str:
    """Return a key that all thresholds of one fitted model share."""
    params = drop_params(candidate_record["params"], *ThresholdFamily.param_names)
    return hash_values(drop_params(dict(candidate_record), "key") | {"params": params})
