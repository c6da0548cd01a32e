"""Read a file or an array to predict into the features that the model was trained on."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.batch.data.formats.file_lists import InputPaths, find_source
from hpcval.batch.data.formats.source_file import IMAGE_FORMATS, SourceFile
from hpcval.batch.data.in_memory import build_table_from_arrays
from hpcval.batch.data.input_check import iter_checked_chunks
from hpcval.batch.data.readers import read_matching_tables
from hpcval.batch.data.scenes.image_features import FeatureSpec, iter_scene_features
from hpcval.batch.data.scenes.raster import has_cube, open_cube
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.dataset_builder import create_column_parser
from hpcval.batch.data.tables.feature_matching import assign_training_names, match_features
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Arrays, Matrix, dense, stack_rows
from hpcval.engine.settings import Params

_NEEDS_IMAGE = "the model uses attribute profiles, window statistics or patches, which need a whole image"


def read_prediction_chunks(
    paths: InputPaths,
    schema: Schema,
    params: Params,
    image_pca: Arrays,
    on_note: Callable[[str], None] | None = None,
) -> Iterator[Matrix]:
    """Yield the features of each row or pixel of a file, in file order.

    `on_note` receives a message for each thing that the reader skipped or inferred.
    """
    source, spec = find_source(paths), FeatureSpec.from_params(params, schema)
    if is_image_input(source, schema):
        with open_cube(source, training_schema=schema) as raster:
            if on_note and raster.notes:
                on_note("; ".join(raster.notes))
            yield from iter_scene_features(raster, schema, params, image_pca)
        return
    if spec.needs_image:
        raise InputError(f"{source}: {_NEEDS_IMAGE}; give a cube")
    for chunk in iter_checked_chunks(_read_table_features(source, schema, on_note), schema, source):
        yield _append_indices(chunk, spec)


def is_image_input(source: SourceFile, schema: Schema) -> bool:
    """Return whether the model predicts the pixels of `source`. A table's model takes an array as rows."""
    return has_cube(source) if schema.is_scene else source.format in IMAGE_FORMATS


def _append_indices(x: Matrix, spec: FeatureSpec) -> Matrix:
    return spec.compute_local_features(dense(x)) if spec.band_pairs else x


def _read_table_features(
    source: SourceFile, schema: Schema, on_note: Callable[[str], None] | None
) -> Iterator[Matrix]:
    reported_topics: set[str] = set()
    for table in read_matching_tables(source, schema):
        parser = create_column_parser(assign_training_names(table, schema), schema)
        schema = replace(schema, decimal_mark=parser.decimal_mark)
        yield match_features(parser, schema)
        for note in table.notes:
            # Later chunks repeat a note with other examples.
            if on_note and (topic := note.partition(", such as")[0]) not in reported_topics:
                reported_topics.add(topic)
                on_note(note)


def is_cube(x: Any, schema: Schema) -> bool:
    return schema.is_scene and isinstance(x, np.ndarray) and x.ndim == 3


def build_prediction_matrix(x: Any, schema: Schema, params: Params, image_pca: Arrays) -> Matrix:
    """Convert an array, a sparse matrix, a data frame or a cube's pixels to the training columns."""
    spec = FeatureSpec.from_params(params, schema)
    if is_cube(x, schema):
        raster = Raster.from_array("x", x, schema.section.no_data)
        return stack_rows(*iter_scene_features(raster, schema, params, image_pca))
    if spec.needs_image:
        raise InputError(f"x: {_NEEDS_IMAGE}; give an array of shape (height, width, bands)")
    features = match_features(create_column_parser(build_table_from_arrays(x, schema), schema), schema)
    return _append_indices(next(iter_checked_chunks([features], schema, "x")), spec)
