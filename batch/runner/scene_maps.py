"""Write the maps of a scene in one pass over its strips."""

import glob
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcval.batch.common.atomic_write import write_atomically
from hpcval.batch.common.log import log_message
from hpcval.batch.common.paths import list_names, resolve_path
from hpcval.batch.config.run_file import Run
from hpcval.batch.data.formats.file_lists import InputPaths, find_source
from hpcval.batch.data.formats.source_file import IMAGE_FORMATS
from hpcval.batch.data.scenes.geotiff_output import (
    BandLayout,
    assign_class_codes,
    build_class_layout,
    open_cog_writer,
)
from hpcval.batch.data.scenes.ground_units import PixelGrid
from hpcval.batch.data.scenes.image_features import iter_scene_features
from hpcval.batch.data.scenes.raster import open_cube
from hpcval.batch.data.scenes.rendering import LabelImage, render_applicability, render_values
from hpcval.batch.data.schema import Schema
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.results.final_models import FinalModel
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.applicability import fit_applicability
from hpcval.batch.runner.class_areas import ClassAreaCounter
from hpcval.batch.runner.map_request import NO_MAP_REQUEST, MapRequest
from hpcval.batch.runner.predicted_map import get_display_step
from hpcval.batch.runner.run_maps import MapSheet, find_target_range, render_run_truth
from hpcval.batch.runner.scene_strips import ChunkPredictor, predict_strips
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Arrays
from hpcval.engine.settings import Params

type StripWriter = Callable[[Array], None]
"""Takes the next strip of `predict_strips`."""
type BandEncoder = Callable[[Array], Array]
"""Converts a strip of `predict_strips` to shape (strip_height, width, band_count)."""


@dataclass(frozen=True, eq=False)
class MapJob:
    schema: Schema
    preprocess: Params = field(default_factory=dict)
    image_pca: Arrays = field(default_factory=dict)
    with_probabilities: bool = False
    """Whether the GeoTIFFs of --output hold probabilities in place of classes."""
    request: MapRequest = NO_MAP_REQUEST
    results: Results | None = None
    compute_dissimilarity: Callable[[Array], Array] | None = None
    dissimilarity_threshold: float = math.nan

    @property
    def needs_scores(self) -> bool:
        return self.with_probabilities or bool(self.request.uncertainty)

    def with_applicability(self, final_model: FinalModel, pool: Pool) -> MapJob:
        if self.results is None:
            raise InputError(
                "--applicability needs the training pixels and the folds, which an exported model lacks; "
                "predict with its run file"
            )
        area = fit_applicability(self.results.plan, final_model, pool)
        return replace(
            self,
            compute_dissimilarity=lambda x: pool.run_single(partial(area.compute_dissimilarity, x)),
            dissimilarity_threshold=area.threshold,
        )

    def render_prediction(self, values: Array) -> LabelImage:
        value_range = find_target_range(self.results.plan) if self.results else None
        return render_values(values, self.schema.classes, value_range)


def write_maps(
    paths: InputPaths, job: MapJob, predict: ChunkPredictor, outputs: Sequence[Path], thread_count: int = 1
) -> MapSheet | None:
    """Predict the scene at `paths`, and write each of `outputs` and of `job.request` atomically.

    If `job.needs_scores`, `predict` must give probabilities. Return the maps for `job.request.figure`.
    """
    source, schema, request = find_source(paths), job.schema, job.request
    if not (schema.is_scene or source.format in IMAGE_FORMATS):
        path = [*outputs, *request.paths.values()][0]
        raise InputError(f"{path}: a map needs an image to predict, and {source} has rows; name a text file")
    if job.results:
        _check_outside_globs([*outputs, *request.paths.values()], job.results.plan.run)
    try:
        with open_cube(source, training_schema=schema) as raster, ExitStack() as stack:
            if raster.notes:
                log_message(f"Note: {'; '.join(raster.notes)}")
            grid = PixelGrid(raster.shape, raster.crs, raster.transform)
            writers = [
                stack.enter_context(writer) for writer in _list_writers(job, grid, outputs, thread_count)
            ]
            chunks = iter_scene_features(raster, schema, job.preprocess, job.image_pca)
            strips = predict_strips(
                chunks,
                grid.shape[1],
                len(schema.classes),
                predict,
                job.needs_scores,
                job.compute_dissimilarity,
            )
            step, row_offset, display_strips = get_display_step(grid.shape), 0, []
            for strip in strips:
                for write in writers:
                    write(strip)
                if request.figure:
                    display_strips.append(strip[-row_offset % step :: step, ::step].copy())
                row_offset += len(strip)
    except OSError as error:
        names = " or ".join(map(str, [*outputs, *request.paths.values()]))
        raise InputError(
            f"{names} cannot be written: {error.strerror or error}; check the directory and its free space"
        ) from error
    return _build_map_sheet(job, grid, np.concatenate(display_strips)) if request.figure else None


def compute_uncertainty(probabilities: Array) -> Array:
    """Return the entropy over its maximum, and 1 - the largest probability, along a last axis of length 2."""
    from scipy.special import entr

    by_class = np.ascontiguousarray(np.moveaxis(probabilities, -1, 0))
    entropy = entr(by_class).sum(axis=0) / math.log(max(2, len(by_class)))
    return np.stack([entropy, 1 - by_class.max(axis=0)], axis=-1).clip(0, 1)


def _check_outside_globs(outputs: Sequence[Path], run: Run) -> None:
    """Reject a map that the run would afterwards read as one of its bands or label files."""
    data = run.config.data
    for pattern in (*list_names(data.path), *list_names(data.labels)):
        full_pattern = resolve_path(Path(glob.escape(str(run.directory.absolute()))), pattern)
        for path in outputs:
            if Path(os.path.normpath(path.absolute())).full_match(os.path.normpath(full_pattern)):
                raise InputError(
                    f"{path}: matches {pattern!r} under [data], so the run would read it as an input; "
                    "choose another name or directory"
                )


def _list_writers(
    job: MapJob, grid: PixelGrid, outputs: Sequence[Path], thread_count: int
) -> list[AbstractContextManager[StripWriter]]:
    request = job.request
    writers: list[AbstractContextManager[StripWriter]] = []

    @contextmanager
    def open_geotiff_writer(path: Path, layout: BandLayout, encode: BandEncoder) -> Iterator[StripWriter]:
        with open_cog_writer(path, grid, layout, thread_count) as append_strip:
            yield lambda strip: append_strip(encode(strip))

    if request.areas:
        writers.append(_open_area_writer(request.areas, job, grid))
    if request.uncertainty:
        layout = BandLayout(["normalised entropy", "1 - largest probability"])
        writers.append(
            open_geotiff_writer(
                request.uncertainty, layout, lambda strip: compute_uncertainty(strip["scores"])
            )
        )
    if request.applicability:
        writers += [
            _open_applicability_counter(job.dissimilarity_threshold),
            open_geotiff_writer(
                request.applicability, *_describe_applicability_bands(job.dissimilarity_threshold)
            ),
        ]
    for path in outputs:
        is_png = path.suffix.lower() == ".png"
        writers.append(
            _open_png_writer(path, job) if is_png else open_geotiff_writer(path, *_describe_bands(job))
        )
    return writers


def _describe_bands(job: MapJob) -> tuple[BandLayout, BandEncoder]:
    schema = job.schema
    if job.with_probabilities:
        return BandLayout(schema.classes), lambda strip: strip["scores"]
    if not schema.classes:
        return BandLayout(["prediction"]), lambda strip: strip["value"][..., None]
    codes = assign_class_codes(schema.labels)
    return build_class_layout(codes, schema.classes), lambda strip: codes[strip["value"]][..., None]


def _describe_applicability_bands(threshold: float) -> tuple[BandLayout, BandEncoder]:
    def encode_strip(strip: Array) -> Array:
        dissimilarity = strip["dissimilarity"]
        return np.stack([np.heaviside(np.float32(threshold) - dissimilarity, 1), dissimilarity], axis=-1)

    descriptions = ["inside the area of applicability", "dissimilarity index"]
    return BandLayout(descriptions, resampling="nearest", tags={"THRESHOLD": repr(threshold)}), encode_strip


@contextmanager
def _open_png_writer(path: Path, job: MapJob) -> Iterator[StripWriter]:
    strips: list[Array] = []
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        yield lambda strip: strips.append(strip["value"].copy())
        values = np.concatenate(strips)
        strips.clear()
        file.write(job.render_prediction(values).to_png())


@contextmanager
def _open_area_writer(path: Path, job: MapJob, grid: PixelGrid) -> Iterator[StripWriter]:
    counter = ClassAreaCounter(grid, job.schema.classes, job.results)
    yield lambda strip: counter.add_strip(strip["value"])
    for note in counter.write_table(path):
        log_message(f"Note: {note}")


@contextmanager
def _open_applicability_counter(threshold: float) -> Iterator[StripWriter]:
    counts: list[tuple[Any, Any]] = []
    yield lambda strip: counts.append(
        (np.count_nonzero(strip["dissimilarity"] <= threshold), np.count_nonzero(strip["dissimilarity"] >= 0))
    )
    inside_count, valid_count = np.sum(counts, axis=0).tolist()
    log_message(
        f"{inside_count / max(1, valid_count):.1%} of the pixels lie inside the area of applicability, where "
        f"the dissimilarity index is at most {threshold:.3g}."
    )


def _build_map_sheet(job: MapJob, grid: PixelGrid, pixels: Array) -> MapSheet:
    images = {}
    if job.results and grid.matches_dataset(job.results.plan.dataset):
        images["Ground truth"] = render_run_truth(job.results)
    images["Predicted map"] = job.render_prediction(pixels["value"])
    if job.request.uncertainty:
        entropy = compute_uncertainty(pixels["scores"])[..., 0]
        images["Uncertainty (normalised entropy)"] = render_values(entropy, (), (0, 1))
    if job.request.applicability:
        images["Area of applicability"] = render_applicability(
            pixels["dissimilarity"], job.dissimilarity_threshold
        )
    return MapSheet(grid, images)
