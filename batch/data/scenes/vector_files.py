"""Reading of polygons and points with their attributes from GeoPackage, shapefile and GeoJSON."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.tables.cells import convert_to_cells
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.extras import import_optional
from hpcval.engine.rows import Array


class VectorLayer(NamedTuple):
    geometries: Array
    """Shapely geometries, shape (feature_count,); None where a feature has none."""
    crs: str
    """Empty if the file declares none."""
    attributes: Table


def list_layer_names(source: SourceFile) -> list[str]:
    """Return the layers that have geometries."""
    with _open_vector_file(source) as (pyogrio, name):
        return [str(layer_name) for layer_name, geometry_type in pyogrio.list_layers(name) if geometry_type]


def read_vector_layer(source: SourceFile) -> VectorLayer:
    """Read the layer that `source` names as FILE:LAYER, or else its only one."""
    shapely = import_optional("shapely", "scenes", f"{source}: reading polygons and points")
    layer_name = _choose_layer(list_layer_names(source), source) if source.format == "geopackage" else None
    with _open_vector_file(source) as (pyogrio, name):
        metadata, _, encoded, columns = pyogrio.raw.read(name, layer=layer_name, force_2d=True)
        geometries = shapely.from_wkb(encoded, on_invalid="fix")
    if not len(geometries):
        raise InputError(f"{source}: the layer has no features; give the one with the labels")
    crs = metadata["crs"] or ""
    # GDAL assumes longitude and latitude in GeoJSON, and marks a GeoPackage layer without a CRS by a name.
    is_projected_json = source.format == "geojson" and (np.abs(shapely.bounds(geometries)) > 360).any()
    if (is_projected_json and crs in ("EPSG:4326", "EPSG:4979")) or "Undefined" in crs[:30]:
        crs = ""
    cells = list(map(convert_to_cells, columns))
    locations = np.arange(1, len(geometries) + 1)
    return VectorLayer(
        geometries, crs, Table(str(source), [*metadata["fields"]], cells, locations, "feature")
    )


@contextmanager
def _open_vector_file(source: SourceFile) -> Iterator[tuple[Any, str]]:
    """Yield pyogrio, and the name under which GDAL opens the file."""
    pyogrio = import_optional("pyogrio", "scenes", f"{source}: reading polygons and points")
    with (
        source.decompress_to_path() as path,
        source.translate_reader_errors(),
        warnings.catch_warnings(action="ignore"),
    ):
        if source.format == "geojson":
            json.loads(path.read_bytes(), object_hook=lambda members: _reject_linked_crs(members, source))
        elif source.format == "shapefile":
            _check_shapefile_parts(source)
        yield pyogrio, ("GeoJSON:" if source.format == "geojson" else "") + str(path.absolute())


def _choose_layer(names: list[str], source: SourceFile) -> str:
    if not names:
        raise InputError(f"{source}: no layer has polygons or points; save a label raster as GeoTIFF")
    if source.variable_name and source.variable_name not in names:
        hint = suggest_name(source.variable_name, names)
        raise InputError(f"{source}: there is no layer {source.variable_name!r}; {hint}")
    if not source.variable_name and len(names) > 1:
        raise InputError(
            f"{source}: there are {len(names)} layers, {', '.join(names[:20])}; name one, as in "
            f'"{source.path.name}:{names[0]}"'
        )
    return source.variable_name or names[0]


def _check_shapefile_parts(source: SourceFile) -> None:
    suffixes = {path.suffix.lower() for path in source.list_files()}
    for suffix in (".shp", ".shx", ".dbf"):
        if suffix not in suffixes:
            raise InputError(
                f"{source}: {source.path.stem}{suffix} is missing; copy all files of the shapefile"
            )


def _reject_linked_crs(members: dict[str, Any], source: SourceFile) -> dict[str, Any]:
    """GDAL would download a CRS of the type "link". Keep only what that check needs of each JSON object."""
    for name, value in members.items():
        if (
            name.lower() == "crs"
            and isinstance(value, dict)
            and value.get("type", "").startswith(("link", "url"))
        ):
            raise InputError(
                f"{source}: its `crs` is a link, and nothing is read over the network; save the file again "
                "in longitude and latitude, or as a GeoPackage"
            )
    return {name.lower(): str(value).lower() for name, value in members.items() if name.lower() == "type"}
