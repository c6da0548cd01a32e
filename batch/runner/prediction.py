"""Predict a file with a final model, as lines of text or as the map of a scene."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np

from hpcval.batch.common.csv_cells import format_label_cell, join_columns, name_class_columns
from hpcval.batch.common.log import log_message, redirect_library_output
from hpcval.batch.common.output_files import check_outputs, open_output
from hpcval.batch.data.formats.file_lists import InputPaths, find_source
from hpcval.batch.data.prediction_input import is_image_input, read_prediction_chunks
from hpcval.batch.data.schema import Schema
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.results.final_models import FinalModel
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.map_request import NO_MAP_REQUEST, MapRequest
from hpcval.engine.errors import InputError
from hpcval.engine.families.registry import get_family
from hpcval.engine.family import Prediction
from hpcval.engine.patches import get_centre_pixels
from hpcval.engine.rows import Matrix, dense

if TYPE_CHECKING:
    from hpcval.batch.runner.run_maps import MapSheet

MAP_SUFFIXES = (".png", ".tif", ".tiff")
NON_TEXT_SUFFIX = re.compile(
    r"\.(jpe?g|jfif|jp2|jxl|gif|bmp|webp|avif|hei[cf]|ico|svgz?|e?ps|[ew]mf|p[bgnp]m|tga|psd|exr"  # Images
    r"|g(eo)?tiff?|cog|img|hdr|bsq|bi[lp]|envi|vrt|gpkg|shp|km[lz]|geojson|nc"  # Rasters and vector data
    r"|pdf|docx?|rtf|od[tspg]|pptx?|xls[xmb]?|epub|html?|xml|json"  # Documents
    r"|parquet|feather|arrow|np[yz]|mat|h5|hdf5?|pkl|pickle|rds|dta|sav|sqlite|zip|tar|gz|bz2|xz|zst|7z)",
    re.IGNORECASE,
)
_LINE_BREAK_ESCAPES = {
    ord(character): repr(character)[1:-1] for character in "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
}
"""The characters at which `str.splitlines` splits, as backslash escapes."""


def predict_file(
    final_model: FinalModel,
    input_paths: InputPaths,
    outputs: Sequence[Path],
    protected_paths: Iterable[Path],
    pool: Pool,
    force: bool = False,
    with_probabilities: bool = False,
    map_request: MapRequest = NO_MAP_REQUEST,
    results: Results | None = None,
) -> MapSheet | None:
    """Write the predictions for `input_paths` atomically to each of `outputs`, or else to standard output.

    No output may be one of `protected_paths`. With `force`, values that do not resemble the training data
    are predicted too. `results` is the model's run, unless the model was exported. Return the maps for
    `map_request.figure`, which the caller draws.
    """
    source = find_source(input_paths)
    check_prediction_outputs(
        outputs, [*source.list_files(), *protected_paths], with_probabilities, map_request
    )
    check_model_supports(final_model.candidate, final_model.classes, with_probabilities, map_request)
    schema, preprocess = get_input_schema(final_model, force), final_model.candidate.preprocess
    predict = partial(predict_chunks, final_model, pool=pool, with_scores=with_probabilities)
    map_paths, map_sheet = [path for path in outputs if path.suffix.lower() in MAP_SUFFIXES], None
    if map_paths or map_request.paths:
        from hpcval.batch.runner.scene_maps import MapJob, write_maps

        job = MapJob(schema, preprocess, final_model.image_pca, with_probabilities, map_request, results)
        if map_request.applicability:
            job = job.with_applicability(final_model, pool)
        predict_pixels = partial(predict, with_scores=job.needs_scores)
        map_sheet = write_maps(input_paths, job, predict_pixels, map_paths, pool.allocations[0].thread_count)
    with ExitStack() as stack:
        text_paths = [stack.enter_context(open_output(path)) for path in outputs if path not in map_paths]
        streams: list[TextIO] = [stack.enter_context(path.open("w", encoding="utf-8")) for path in text_paths]
        if streams or not (outputs or map_request.paths):
            has_pixels = schema.is_scene or is_image_input(source, schema)
            names = ("prediction", *name_class_columns(final_model.classes, ["prediction"]))
            header = join_columns([format_label_cell(name)] for name in names) if with_probabilities else ""
            chunks = read_prediction_chunks(
                input_paths, schema, preprocess, final_model.image_pca, log_message
            )
            for chunk in chunks:
                with redirect_library_output():
                    lines = header + _format_lines(final_model, chunk, next(predict([chunk])), has_pixels)
                for stream in streams or [sys.stdout]:
                    stream.write(lines)
                header = ""
    return map_sheet


def get_input_schema(final_model: FinalModel, force: bool) -> Schema:
    """Return the schema for reading rows to predict. With `force`, it disables the check of their values."""
    return replace(final_model.schema, feature_statistics=None) if force else final_model.schema


def predict_chunks(
    final_model: FinalModel, chunks: Iterable[Matrix], pool: Pool, with_scores: bool = False
) -> Iterator[Prediction]:
    """Yield the prediction of each chunk, computed on all cores."""
    return (pool.run_single(partial(final_model.predict, chunk, with_scores)) for chunk in chunks)


def check_probabilities(candidate: Candidate, classes: Sequence[str]) -> None:
    """Raise InputError unless the class scores of `candidate` are probabilities."""
    if not classes:
        raise InputError("probabilities need classes, and this model is a regression; predict without them")
    if not candidate.family.calibrated(candidate.params):
        family = get_family(candidate.family_name)
        if any(setting.name == "probability" for setting in family.settings):
            hint = "set probability = true in its [[model]] table"
        elif family.accepts_extra_params:
            hint = "use a model with predict_proba, such as CalibratedClassifierCV around this one"
        else:
            hint = 'use a family that does, such as "linear"'
        raise InputError(f"the selected {candidate.label} gives no probabilities; {hint}, and run it again")


def check_model_supports(
    candidate: Candidate, classes: Sequence[str], with_probabilities: bool, map_request: MapRequest
) -> None:
    if not classes and (map_request.uncertainty or map_request.areas):
        raise InputError(
            f"--{'areas' if map_request.areas else 'uncertainty'} needs classes, and this model is a "
            "regression; --applicability maps where its score holds"
        )
    if with_probabilities or map_request.uncertainty:
        check_probabilities(candidate, classes)


def check_prediction_outputs(
    outputs: Sequence[Path], inputs: Iterable[Path], with_probabilities: bool, map_request: MapRequest
) -> None:
    check_outputs([*outputs, *map_request.paths.values()], inputs)
    map_request.check_suffixes()
    for path in outputs:
        if NON_TEXT_SUFFIX.fullmatch(path.suffix):
            raise InputError(
                f"{path}: predictions cannot be written in the format {path.suffix}; name a text file such "
                f"as {path.stem}.txt or {path.stem}.csv, or for a scene a .png or .tif map, or a --figure"
            )
    if with_probabilities and map_request.paths and not outputs:
        raise InputError("--probabilities applies to --output; name a .tif or .csv file with that option")
    if with_probabilities and outputs and all(path.suffix.lower() == ".png" for path in outputs):
        raise InputError(f"{outputs[0]}: a .png map cannot hold probabilities; name a .tif or .csv file")


def _format_lines(final_model: FinalModel, chunk: Matrix, prediction: Prediction, has_pixels: bool) -> str:
    """Return one line per row, with the data's class labels; CSV if there are scores.

    The cells of a no-data pixel are empty.
    """
    if prediction.scores is None:
        labels, score_columns = [label.translate(_LINE_BREAK_ESCAPES) for label in final_model.classes], []
    else:
        labels, score_columns = [*map(format_label_cell, final_model.classes)], prediction.scores.T.tolist()
    format_value = labels.__getitem__ if labels else repr
    cells = np.array([[*map(format_value, prediction.values.tolist())], *score_columns], object)
    if has_pixels:
        cells[:, np.isnan(dense(get_centre_pixels(chunk))).all(axis=1)] = ""
    return join_columns(cells.tolist())
