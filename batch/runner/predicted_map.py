"""The final model's map of the training scene, at the resolution of figures and the TUI.

Browsing executes no user code, so the map of a family that imports some is stored when the run is computed.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcval.batch.common.log import log_message
from hpcval.batch.data.scenes.image_features import FeatureSpec, iter_scene_features
from hpcval.batch.data.scenes.profiles import load_image_pca
from hpcval.batch.data.scenes.stored_images import open_stored_image
from hpcval.batch.parallel.errors import TaskFailure
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.failures import call_reporting_failure
from hpcval.batch.runner.refit import load_or_fit_final_model
from hpcval.batch.runner.scene_strips import ChunkPredictor, predict_strips
from hpcval.batch.store import hdf5, layout
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.family import Prediction
from hpcval.engine.rows import Array, Matrix

MAX_DISPLAY_SIDE = 1200
"""In pixels. A larger scene is subsampled for display."""


class PredictedMap(NamedTuple):
    values: Array
    """The class index or the value of every `step`-th row and column, with -1 or NaN for no data."""
    step: int


def get_display_step(shape: tuple[int, int]) -> int:
    return math.ceil(max(shape) / MAX_DISPLAY_SIDE)


def load_or_predict_map(results: Results) -> PredictedMap:
    """Return the map without importing user code, or raise InputError with the reason why there is none."""
    if not results.has_final_model:
        raise InputError("The predicted map needs a finished run whose metric and rule are saved.")
    if results.selected_candidate.family.imports_user_code:
        if record := hdf5.read_intact_record(_get_map_path(results)):
            return PredictedMap(record.arrays["values"], record.metadata["step"])
        raise InputError("this model's map is not stored yet; `hpcval batch` computes it")
    final_model = open_model(results.plan.run.store, results.final_model_key)
    return _predict_map(
        results, lambda chunks: (final_model.predict(chunk, False, TaskContext()) for chunk in chunks)
    )


def store_missing_map(results: Results, pool: Pool) -> None:
    """Store the map if browsing cannot compute it. A model that fails on some pixel only causes a note."""
    if not (results.plan.dataset.schema.is_scene and results.selected_candidate.family.imports_user_code):
        return
    if hdf5.is_intact(path := _get_map_path(results)):
        return
    final_model = load_or_fit_final_model(results, pool)

    def predict_chunk(chunk: Matrix) -> Prediction:
        result = pool.run_single(partial(call_reporting_failure, partial(final_model.predict, chunk, False)))
        if isinstance(result, TaskFailure):
            raise InputError(result.args[0].cause)
        prediction: Prediction = result
        return prediction

    try:
        values, step = _predict_map(results, partial(map, predict_chunk))
        hdf5.write_record(path, {"step": step}, {"values": values})
    except InputError as error:
        log_message(f"Note: the report and the TUI will show no predicted map: {error}")


def _get_map_path(results: Results) -> Path:
    return layout.get_map_path(results.plan.run.store, results.plan.spec.key, results.final_model_key)


def _predict_map(results: Results, predict: ChunkPredictor) -> PredictedMap:
    dataset, store = results.plan.dataset, results.plan.run.store
    schema, preprocess = dataset.schema, results.selected_candidate.preprocess
    spec, step = FeatureSpec.from_params(preprocess, schema), get_display_step(schema.shape)
    rows, columns = (np.arange(0, length, step) for length in schema.shape)
    pixel_indices = (rows[:, None] * schema.shape[1] + columns).ravel()
    with open_stored_image(dataset.image_key, store, dataset) as raster:
        if step > 1 and spec.profile is None and spec.patch_side == 1:
            chunks = spec.iter_pixel_features(raster, pixel_indices)
        else:
            chunks = iter_scene_features(
                raster, schema, preprocess, load_image_pca(schema, preprocess, store)
            )
            chunks = _select_pixels(chunks, pixel_indices) if step > 1 else chunks
        strips = predict_strips(chunks, len(columns), len(schema.classes), predict)
        return PredictedMap(np.concatenate([strip["value"].copy() for strip in strips]), step)


def _select_pixels(chunks: Iterable[Array], pixel_indices: Array) -> Iterator[Array]:
    """Yield the rows at the ascending `pixel_indices` of the concatenation of `chunks`."""
    offset = 0
    for chunk in chunks:
        start, stop = np.searchsorted(pixel_indices, [offset, offset + len(chunk)])
        if start < stop:
            yield chunk[pixel_indices[start:stop] - offset]
        offset += len(chunk)
