"""A dataset's image in the store: a copy of a small cube, or a reference to the files of a large one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hpcval.batch.common.hashing import hash_file_xxh3, hash_values
from hpcval.batch.data import catalog
from hpcval.batch.data.dataset import Dataset, hash_array
from hpcval.batch.data.formats.file_lists import FileList
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.scenes.raster import open_tiles
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.scenes.tiles import join_tiles
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Arrays

MAX_COPIED_VALUE_COUNT = 2**27


class NewImage(NamedTuple):
    """An image that is not in the store yet. The last two fields are those of `Dataset`."""

    key: str
    raster: Raster
    unsaved_cubes: Arrays
    unsaved_references: Mapping[str, Mapping[str, Any]]


def prepare_image(
    source: SourceFile, rasters: Sequence[Raster], band_indices: Sequence[Sequence[int]]
) -> NewImage:
    """Return the `band_indices` of each tile as one image. Only a small one is read."""
    raster = join_tiles(rasters, band_indices)
    if math.prod(raster.shape) * raster.band_count <= MAX_COPIED_VALUE_COUNT:
        key = hash_array(cube := raster.read_image())
        return NewImage(key, Raster.from_array(raster.source, cube), {key: cube}, {})
    reference = {
        "fingerprint": _compute_fingerprint(source, rasters),
        "bands": list(map(list, band_indices)),
        "no_data": rasters[0].no_data,
        "shape": list(rasters[0].shape),
    }
    key = hash_values(reference)
    return NewImage(key, raster, {}, {key: reference | {"files": _list_locations(source)}})


def has_moved(image_key: str, source: SourceFile, store: Path) -> bool:
    """Return whether the store refers to the image's files by other paths than those of `source`."""
    locations = _list_locations(source)
    record = hdf5.read_intact_record(layout.get_cube_path(store, image_key), with_arrays=False)
    return record is not None and record.metadata.get("files", locations) != locations


@contextmanager
def open_stored_image(image_key: str, store: Path, dataset: Dataset | None = None) -> Iterator[Raster]:
    """Open the model's bands of an image that `store` has, or that `dataset` has not saved there yet."""
    cube = dataset.unsaved_cubes.get(image_key) if dataset else None
    reference = dataset.unsaved_references.get(image_key, {}) if dataset else {}
    if cube is None and not reference:
        reference, arrays = catalog.load_image_record(image_key, store)
        cube = arrays.get("cube")
    if cube is not None:
        yield Raster.from_array("the stored scene", cube)
        return
    files = tuple(SourceFile(Path(path), variable_name) for path, variable_name in reference["files"])
    source = files[0] if len(files) == 1 else FileList(files[0].path, files=files)
    message = (
        "and it is too large for the store to hold a copy; restore its files, or run `hpcval batch` "
        "with `path` set to the current ones"
    )
    if not all(file.path.is_file() for file in files):
        raise InputError(f"{source}: the image has moved, {message}")
    with open_tiles(source, tuple(reference["shape"])) as rasters:
        if _compute_fingerprint(source, rasters) != reference["fingerprint"]:
            raise InputError(f"{source}: the image has changed, {message}")
        tiles = [replace(raster, no_data=reference["no_data"]) for raster in rasters]
        yield join_tiles(tiles, reference["bands"])


def _compute_fingerprint(source: SourceFile, rasters: Sequence[Raster]) -> str:
    """The statistics and overviews that a GIS writes next to a file that it displays have no effect."""
    paths = [path for path in source.list_files() if not path.name.lower().endswith((".aux.xml", ".ovr"))]
    return hash_values(
        source.variable_name,
        list(map(hash_file_xxh3, paths)),
        [(raster.tile, raster.calibration, raster.no_data_values) for raster in rasters],
    )


def _list_locations(source: SourceFile) -> list[list[str]]:
    return [[str(file.path.absolute()), file.variable_name] for file in source.members]
