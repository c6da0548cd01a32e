"""A scene as a dataset: the pixels of an image that its ground-truth maps, polygons or points label."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.formats.source_file import ARRAY_FORMATS, VECTOR_FORMATS, SourceFile
from hpcval.batch.data.scene_metadata import SceneMetadata
from hpcval.batch.data.scenes.bands import match_bands, select_bands
from hpcval.batch.data.scenes.label_maps import match_classes
from hpcval.batch.data.scenes.labelled_pixels import LabelledPixels
from hpcval.batch.data.scenes.raster import open_label_map, open_tiles
from hpcval.batch.data.scenes.raster_labels import read_raster_labels
from hpcval.batch.data.scenes.stored_images import NewImage, open_stored_image, prepare_image
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.scenes.tiles import TileLayout
from hpcval.batch.data.scenes.vector_labels import read_vector_labels
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.cells import convert_to_cells
from hpcval.batch.data.tables.dataset_builder import build_test_dataset, build_training_dataset
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Task
from hpcval.engine.splitting.spatial import compute_buffer_mask
from hpcval.engine.text import format_count


def has_vector_labels(labels_source: SourceFile) -> bool:
    return labels_source.members[0].format in VECTOR_FORMATS


def read_training_scene(
    source: SourceFile, labels_source: SourceFile, schema: Schema, task_hint: Task | None = None
) -> Dataset:
    section, map_shape = schema.section, None
    if source.format in ARRAY_FORMATS and not has_vector_labels(labels_source):
        with open_label_map(labels_source.members[0]) as label_map:
            map_shape = label_map.shape
    with open_tiles(source, map_shape) as opened_rasters:
        rasters = [replace(raster, no_data=section.no_data) for raster in opened_rasters]
        first, layout = rasters[0], TileLayout.from_rasters(rasters)
        notes = list(first.notes)
        band_indices = select_bands(section, first, notes)
        names = [first.band_names[index] if first.notes else f"band {index + 1}" for index in band_indices]
        metadata = SceneMetadata(tuple(band_indices), first.band_names, first.wavelengths, {})
        schema = replace(
            schema,
            column_names=tuple(names),
            band_count=first.band_count,
            bands_first=first.bands_first,
            scene_metadata=metadata,
        )
        tile_bands = [band_indices, *_match_tiles(replace(schema, feature_count=len(names)), rasters)]
        labelled = _read_labels(labels_source, layout, schema, notes)
        image = prepare_image(source, rasters, tile_bands)
        if first.calibration:
            notes.append("the bands' declared scale and offset are applied")
        table, labelled = _build_pixel_table(image.raster, labelled, layout, str(labels_source), notes)
    class_names = dict(labelled.class_names)
    if class_names and section.class_names is None and section.task != "regression":
        section = section.model_copy(update={"class_names": class_names})
    schema = replace(
        schema,
        section=section.model_copy(update={"target": labelled.name, "groups": None}),
        image_key=image.key,
        scene_metadata=replace(metadata, class_names=class_names),
    )
    task_hint = "classification" if section.class_names else labelled.task_hint or task_hint
    dataset = build_training_dataset(table, _copy_layout(schema, layout), task_hint)
    return _attach_image(dataset, labelled, layout, image)


def read_test_scene(
    training: Dataset, source: SourceFile | None, labels_source: SourceFile, store: Path
) -> Dataset:
    """Return the pixels that the test labels cover, in the image `source`, else in the training image."""
    schema, training_layout = training.schema, TileLayout.from_schema(training.schema)
    notes: list[str] = []
    with ExitStack() as stack:
        if source is None:
            raster = stack.enter_context(open_stored_image(schema.image_key, store, training))
            layout, image = training_layout, NewImage(schema.image_key, raster, {}, {})
        else:
            rasters = stack.enter_context(open_tiles(source, training_schema=schema))
            layout = TileLayout.from_rasters(rasters)
            image = prepare_image(source, rasters, [match_bands(schema, raster) for raster in rasters])
            schema = _copy_layout(schema, layout)
        section = schema.section.model_copy(update={"task": training.rows.task})
        labelled = _read_labels(labels_source, layout, replace(schema, section=section), notes)
        if image.key != schema.image_key:
            shared_mask = layout.find_shared_ground(
                labelled.pixel_indices, training_layout, training.source_indices
            )
            notes += _describe_shared_ground(shared_mask, labels_source)
            labelled = labelled.take(~shared_mask)
        labels, schema = match_classes(
            labelled.labels, dict(labelled.class_names), str(labels_source), schema, notes
        )
        labelled = labelled._replace(labels=labels)
        table, labelled = _build_pixel_table(image.raster, labelled, layout, str(labels_source), notes)
    if image.key == schema.image_key:
        table.notes += _check_disjoint(table.locations, training, layout, labels_source)
    dataset = _attach_image(build_test_dataset(table, schema), labelled, layout, image)
    return replace(
        dataset,
        unsaved_cubes=dataset.unsaved_cubes | training.unsaved_cubes,
        unsaved_references={**dataset.unsaved_references, **training.unsaved_references},
    )


def _read_labels(source: SourceFile, layout: TileLayout, schema: Schema, notes: list[str]) -> LabelledPixels:
    if len({member.format in VECTOR_FORMATS for member in source.members}) > 1:
        raise InputError(f"{source}: `labels` names both rasters and vector files; give one kind")
    read_labels = read_vector_labels if has_vector_labels(source) else read_raster_labels
    return read_labels(source.members, layout, schema, notes)


def _match_tiles(schema: Schema, rasters: Sequence[Raster]) -> list[list[int]]:
    """Return the indices of the first tile's bands in each later tile."""
    try:
        return [match_bands(schema, raster) for raster in rasters[1:]]
    except InputError as error:
        raise InputError(
            f"{error}. The files of `path` cover {len(rasters)} different areas, so they are tiles, and each "
            f"needs the bands of {rasters[0].source}"
        ) from error


def _copy_layout(schema: Schema, layout: TileLayout) -> Schema:
    """An image of several tiles has no georeference of its own."""
    tile, *other_tiles = layout.tiles
    metadata = schema.scene_metadata and replace(
        schema.scene_metadata, tiles=layout.tiles if other_tiles else ()
    )
    crs, transform = ("", ()) if other_tiles else (tile.crs, tile.transform)
    return replace(schema, shape=layout.shape, crs=crs, transform=transform, scene_metadata=metadata)


def _build_pixel_table(
    raster: Raster, labelled: LabelledPixels, layout: TileLayout, source: str, notes: list[str]
) -> tuple[Table, LabelledPixels]:
    """Return a table of the labelled pixels that have data, and those pixels."""
    labelled_count, band_count = len(labelled.pixel_indices), raster.band_count
    limits.check_memory(8 * labelled_count * band_count, f"{source}: {labelled_count:,} labelled pixels")
    chunks = [patches[:, 0, 0] for patches in raster.iter_patches(labelled.pixel_indices, 0)]
    x = np.concatenate([np.zeros((0, band_count)), *chunks], dtype=np.float64)
    if (no_data_mask := np.isnan(x).all(axis=1)).any():
        notes.append(f"labelled pixels whose bands are all missing are skipped: {no_data_mask.sum():,}")
        x, labelled = x[~no_data_mask], labelled.take(~no_data_mask)
    if not len(x):
        raise InputError(
            f"{source}: no pixel has both a label and data; check the map, `unlabelled` and `no_data`"
        )
    if len(layout.tiles) > 1:
        repeated_mask = layout.find_repeated_ground(labelled.pixel_indices)
        x, labelled = x[~repeated_mask], labelled.take(~repeated_mask)
        overlap = f"; {repeated_mask.sum():,} labelled pixels where they overlap are used once"
        notes.append(f"the image has {len(layout.tiles)} tiles{overlap if repeated_mask.any() else ''}")
    cells = convert_to_cells(labelled.labels)
    return Table(source, [labelled.name], [cells], labelled.pixel_indices, "pixel", x, notes=notes), labelled


def _describe_shared_ground(shared_mask: Array, labels_source: SourceFile) -> list[str]:
    """`shared_mask` marks the test pixels that lie on the ground of a training pixel."""
    if not (shared_count := int(shared_mask.sum())):
        return []
    if shared_mask.all():
        raise InputError(
            f"{labels_source}: all {shared_count:,} labelled pixels overlap training pixels on the "
            "ground; set `labels` under [test] to a map of other ground, or use `fraction`"
        )
    return [
        f"{shared_count:,} of {len(shared_mask):,} labelled pixels overlap training pixels on the "
        "ground, and are excluded from the test set"
    ]


def _check_disjoint(
    test_indices: Array, training: Dataset, layout: TileLayout, labels_source: SourceFile
) -> list[str]:
    """Reject pixels that are in both maps. Return a note if test pixels are adjacent to training pixels."""
    if len(shared_indices := np.intersect1d(test_indices, training.source_indices, assume_unique=True)):
        row, column = divmod(int(shared_indices[0]), layout.shape[1])
        raise InputError(
            f"{labels_source}: the training map also labels {format_count(len(shared_indices), 'pixel')} "
            f"of this one, the first at row {row + 1}, column {column + 1}; leave them unlabelled in one of "
            "the maps"
        )
    assert training.coordinates is not None
    adjacent_mask = compute_buffer_mask(layout.compute_coordinates(test_indices), training.coordinates, 1)
    if adjacent_count := adjacent_mask.sum():
        return [
            f"{adjacent_count:,} of {len(test_indices):,} test pixels are adjacent to a training pixel, so "
            "spatial autocorrelation biases the test score optimistically"
        ]
    return []


def _attach_image(dataset: Dataset, labelled: LabelledPixels, layout: TileLayout, image: NewImage) -> Dataset:
    """`dataset.source_indices` are positions in `labelled` before, and pixel indices afterwards."""
    pixel_indices, _, _, polygon_indices, *_ = labelled.take(dataset.source_indices)
    if polygon_indices is not None:
        polygon_indices = np.unique(polygon_indices, return_inverse=True)[1].astype(np.int32)
    return replace(
        dataset,
        coordinates=layout.compute_coordinates(pixel_indices),
        source_indices=pixel_indices,
        source_row_count=math.prod(layout.shape),
        image_key=image.key,
        unsaved_cubes=image.unsaved_cubes,
        unsaved_references=image.unsaved_references,
        polygon_indices=polygon_indices,
    )
