"""The stored out-of-fold class scores of a selected model.

If the metric needs no scores, they have a record of their own: a fit without its candidate group may differ
from the stored one within the solver's tolerance, and must not enter the score table.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcval.batch.results.prediction_store import PredictionStore
from hpcval.batch.results.run_results import Results
from hpcval.batch.store import hdf5, layout
from hpcval.engine.rows import Array


def load_oof_scores(results: Results, candidate_index: int) -> Array | None:
    """Return the scores, shape (prediction_count, class_count), or None if the store has none."""
    plan = results.plan
    if results.predictions.scores is not None:
        return np.asarray(results.predictions.scores[candidate_index])
    if record := hdf5.read_intact_record(_get_path(results, candidate_index)):
        return record.arrays["scores"]
    prediction_store = PredictionStore(plan.run.store, replace(plan.spec, with_scores=True))
    stored = prediction_store.load_candidates([plan.candidates[candidate_index].key])
    if stored.scores is None or stored.failures or not stored.done_mask.all():
        return None
    return np.asarray(stored.scores[0])


def save_oof_scores(results: Results, candidate_index: int, scores: Array) -> None:
    metadata = {"candidate": results.plan.candidates[candidate_index].to_record()}
    hdf5.write_record(_get_path(results, candidate_index), metadata, {"scores": scores})


def _get_path(results: Results, candidate_index: int) -> Path:
    plan = results.plan
    return layout.get_class_scores_path(plan.run.store, plan.spec.key, plan.candidates[candidate_index].key)
