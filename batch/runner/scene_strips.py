"""Predict every pixel of a scene, as strips of whole raster rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from hpcval.engine.family import Prediction
from hpcval.engine.patches import get_centre_pixels
from hpcval.engine.rows import Array, Matrix

type ChunkPredictor = Callable[[Iterator[Matrix]], Iterator[Prediction]]
"""Yields the prediction of each chunk of pixels, in order. It may read ahead."""


def predict_strips(
    feature_chunks: Iterable[Array],
    width: int,
    class_count: int,
    predict: ChunkPredictor,
    with_scores: bool = False,
    compute_dissimilarity: Callable[[Array], Array] | None = None,
) -> Iterator[Array]:
    """Yield structured arrays of shape (strip_height, width), from row-major `feature_chunks`.

    Their fields are "value", "scores" and "dissimilarity". No-data pixels get -1 or NaN.
    """
    no_data, value_dtype = (-1, np.int16) if class_count else (np.nan, np.float32)
    score_shape = (class_count if with_scores else 0,)
    pixel_dtype = np.dtype(
        [("value", value_dtype), ("scores", np.float32, score_shape), ("dissimilarity", np.float32)],
        align=True,
    )
    pending_chunks: deque[tuple[Array, Array | float]] = deque()
    """The mask of valid pixels, and their dissimilarity, of each chunk that awaits its predictions."""

    def allocate_pixels(pixel_count: int) -> Array:
        pixels = np.empty(pixel_count, pixel_dtype)
        pixels["value"], pixels["scores"], pixels["dissimilarity"] = no_data, np.nan, np.nan
        return pixels

    def iter_valid_pixels() -> Iterator[Matrix]:
        for x in feature_chunks:
            pixels = get_centre_pixels(x)
            no_data_mask = np.isnan(pixels[:, 0])
            no_data_mask[no_data_mask] = np.isnan(pixels[no_data_mask]).all(axis=1)
            valid_x = x[~no_data_mask] if no_data_mask.any() else x
            dissimilarity = (
                compute_dissimilarity(valid_x) if compute_dissimilarity and len(valid_x) else np.nan
            )
            pending_chunks.append((~no_data_mask, dissimilarity))
            if len(valid_x):
                yield valid_x

    def iter_predicted_chunks() -> Iterator[Array]:
        for prediction in predict(iter_valid_pixels()):
            while not pending_chunks[0][0].any():
                yield allocate_pixels(len(pending_chunks.popleft()[0]))
            valid_mask, dissimilarity = pending_chunks.popleft()
            pixels, valid = allocate_pixels(len(valid_mask)), slice(None) if valid_mask.all() else valid_mask
            pixels["value"][valid], pixels["dissimilarity"][valid] = prediction.values, dissimilarity
            if with_scores:
                pixels["scores"][valid] = prediction.scores
            yield pixels
        yield from (allocate_pixels(len(valid_mask)) for valid_mask, _ in pending_chunks)

    remainder = np.empty(0, pixel_dtype)
    for chunk in iter_predicted_chunks():
        pixels = np.concatenate([remainder, chunk]) if len(remainder) else chunk
        strip, remainder = np.split(pixels, [len(pixels) // width * width])
        if len(strip):
            yield strip.reshape(-1, width)
