"""Labels from the attributes of polygons and points."""

from collections.abc import Sequence

import numpy as np

from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.scenes.labelled_pixels import LabelledPixels
from hpcval.batch.data.scenes.rasterization import rasterize_layer
from hpcval.batch.data.scenes.tiles import TileLayout
from hpcval.batch.data.scenes.vector_files import VectorLayer, read_vector_layer
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.batch.data.tables.dataset_builder import MissingTargetError
from hpcval.batch.data.tables.role_columns import parse_groups
from hpcval.batch.data.tables.table import Table, concatenate_tables
from hpcval.batch.data.tables.targets import DEFAULT_TARGET_NAMES
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.text import format_count


def read_vector_labels(
    sources: Sequence[SourceFile], layout: TileLayout, schema: Schema, notes: list[str]
) -> LabelledPixels:
    """Return the labelled pixels. `schema` is the training data's, which is complete for a test set."""
    layers = list(map(read_vector_layer, sources))
    groups_column = None if schema.feature_count else schema.section.groups
    table = concatenate_tables(
        _select_attributes(layer.attributes, schema, groups_column) for layer in layers
    )
    parser = ColumnParser(table, ".", schema.section.missing)
    values, present_mask = _parse_labels(parser, schema)
    if not present_mask.any():
        raise InputError(
            f"{table.source}: no feature has a value of {table.names[0]!r}; set another `target`"
        )
    if missing_count := len(table) - int(present_mask.sum()):
        notes.append(f"features without a value of {table.names[0]!r} are skipped: {missing_count:,}")
    pixel_indices, feature_indices = _rasterize_layers(layers, present_mask, layout, notes)
    group_indices = np.arange(len(table))
    if groups_column is not None:
        group_indices[present_mask] = parse_groups(parser, 2, np.flatnonzero(present_mask), set()).codes
    is_continuous = values.dtype.kind == "f" and (
        schema.section.task == "regression" or bool((values[present_mask] % 1).any())
    )
    labelled = LabelledPixels(
        pixel_indices,
        values[feature_indices],
        table.names[0],
        group_indices[feature_indices],
        task_hint="regression" if is_continuous else None,
    )
    return _resolve_overlaps(labelled, notes)


def _select_attributes(table: Table, schema: Schema, groups_column: str | int | None) -> Table:
    """Return the target, followed by the groups if there are any."""
    indices = [_find_target(table, schema)]
    if groups_column is not None:
        indices.append(table.get_column_index(groups_column, "groups"))
    names, columns = [table.names[index] for index in indices], [table.columns[index] for index in indices]
    return Table(table.source, names, columns, table.locations, table.location_unit)


def _find_target(table: Table, schema: Schema) -> int:
    target = schema.section.target
    if not table.names:
        raise InputError(f"{table.source}: the features have no attributes; add one with their labels")
    if target is not None and schema.classes and not table.find_columns(target):
        # The training labels may be a raster, which names no attribute.
        parser, known_names = ColumnParser(table, ".", None), {*schema.labels, *schema.classes}
        indices = [
            index
            for index in range(len(table.names))
            if {*parser.parse_categories(index).names} <= known_names
        ]
        if len(indices) == 1:
            return indices[0]
    if target is not None:
        return table.get_column_index(target, "target")
    if len(indices := [index for name in DEFAULT_TARGET_NAMES for index in table.find_columns(name)]) == 1:
        return indices[0]
    message = f"{table.source}: set `target` to the attribute to predict; choose from "
    raise MissingTargetError(message + ", ".join(table.names[:30]), table)


def _parse_labels(parser: ColumnParser, schema: Schema) -> tuple[Array, Array]:
    """Return each feature's label as a number or as text, and whether it has one."""
    if schema.section.task == "regression" or isinstance(parser.table.columns[0], np.ndarray):
        values = parser.parse_numbers(0)
        return values, ~np.isnan(values)
    categories = parser.parse_categories(0)
    parser.check_spelling(0, categories)
    label_by_name = dict(zip(schema.classes, schema.labels, strict=True))
    names = [name if name in schema.labels else label_by_name.get(name, name) for name in categories.names]
    return np.array([*names, ""], object)[categories.codes], categories.codes >= 0


def _rasterize_layers(
    layers: Sequence[VectorLayer], present_mask: Array, layout: TileLayout, notes: list[str]
) -> tuple[Array, Array]:
    """Return the image's pixels that the features in `present_mask` label, and the feature of each."""
    pixel_blocks, feature_blocks, offset, small_count = [], [], 0, 0
    for layer in layers:
        layer_mask = present_mask[offset : offset + len(layer.geometries)]
        layer.geometries[~layer_mask] = None
        _check_georeference(layer, layout, notes)
        for tile in layout.tiles:
            covered = rasterize_layer(layer, tile)
            pixel_blocks.append(layout.convert_to_image_indices(covered.pixel_indices, tile))
            feature_blocks.append(covered.feature_indices + offset)
            small_count += covered.small_count
        offset += len(layer_mask)
    feature_indices, feature_count = np.concatenate(feature_blocks), int(present_mask.sum())
    if not len(feature_indices):
        crs_hint = "" if layers[0].crs else ", and the layer has no coordinate system"
        raise InputError(
            f"{layers[0].attributes.source}: none of the {format_count(feature_count, 'feature')} lies in "
            f"the image{crs_hint}; check the files, or assign the right CRS with `ogr2ogr -a_srs`"
        )
    if outside_count := feature_count - len(np.unique(feature_indices)):
        notes.append(
            f"features that cover no pixel of the image are skipped: {outside_count:,} of {feature_count:,}"
        )
    if small_count:
        notes.append(f"polygons that contain no pixel's centre label the pixel around them: {small_count:,}")
    return np.concatenate(pixel_blocks), feature_indices


def _check_georeference(layer: VectorLayer, layout: TileLayout, notes: list[str]) -> None:
    source, tile = layer.attributes.source, layout.tiles[0]
    if layer.crs and not tile.transform:
        raise InputError(
            f"{source}: the image has no georeference to locate the features by; give a georeferenced "
            "image, or a label raster of its size"
        )
    if not (layer.crs and tile.crs):
        unknown = "the image" if layer.crs else source
        notes.append(f"{unknown} has no coordinate system, so the features are taken to be in the image's")


def _resolve_overlaps(labelled: LabelledPixels, notes: list[str]) -> LabelledPixels:
    """Return one entry for each pixel. Features that share a remaining pixel become one group."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    is_continuous = labelled.task_hint == "regression"
    labelled = labelled.take(np.argsort(labelled.pixel_indices, kind="stable"))
    assert labelled.polygon_indices is not None
    _, first_indices, positions, counts = np.unique(labelled.pixel_indices, True, True, True)
    distinct = labelled.take(first_indices)
    assert distinct.polygon_indices is not None
    conflict_mask = np.bincount(positions, labelled.labels != distinct.labels[positions]) > 0
    if conflict_count := int(conflict_mask.sum()):
        action = "get their mean" if is_continuous else "are skipped"
        notes.append(
            f"pixels to which overlapping features give different labels {action}: {conflict_count:,}"
        )
    if is_continuous:
        means = np.bincount(positions, labelled.labels) / counts
        distinct.labels[conflict_mask], conflict_mask[:] = means[conflict_mask], False
    edge_mask = ((counts > 1) & ~conflict_mask)[positions]
    edges = labelled.polygon_indices[edge_mask], distinct.polygon_indices[positions[edge_mask]]
    group_count = int(labelled.polygon_indices.max()) + 1
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(group_count, group_count))
    merged_indices = connected_components(graph, directed=False)[1]
    return distinct._replace(polygon_indices=merged_indices[distinct.polygon_indices]).take(~conflict_mask)
