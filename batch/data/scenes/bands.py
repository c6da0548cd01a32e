"""Selection of a training cube's bands, and the matching of another cube's bands to them."""

import re
from collections.abc import Sequence

import numpy as np

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.scene_metadata import SceneMetadata
from hpcval.batch.data.scenes.band_names import DATE_SUFFIX
from hpcval.batch.data.scenes.gdal_metadata import normalize_band_name
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError
from hpcval.engine.text import format_count

WAVELENGTH_TOLERANCE = 0.02
"""The tolerated relative difference of centre wavelengths. Sentinel-2A and 2B differ by up to 0.8%."""


def select_bands(section: DataSection, raster: Raster, notes: list[str]) -> list[int]:
    """Return the indices of the bands that neither `drop_bands` nor the file's bad band list excludes."""
    band_indices = _apply_drop_bands(section, raster)
    if bad_numbers := [index + 1 for index in band_indices if index in raster.bad_band_indices]:
        notes.append(f"bands that the header's `bbl` marks as bad are dropped: {_format_ranges(bad_numbers)}")
    if len(bad_numbers) == len(band_indices):
        raise InputError(f"{raster.source}: the header's `bbl` marks every band as bad; correct the header")
    return [index for index in band_indices if index not in raster.bad_band_indices]


def match_bands(schema: Schema, raster: Raster) -> list[int]:
    """Return the index in `raster` of each training band.

    Bands are matched by wavelength if both files declare them, else by name if both do, else by position.
    The columns of a table are matched by name.
    """
    if not schema.is_scene:
        return _match_columns(schema, raster)
    if (metadata := schema.scene_metadata) is None:
        return _match_by_position(schema, raster)
    if metadata.wavelengths and raster.wavelengths:
        band_indices = _match_by_wavelength(metadata, raster)
    elif metadata.band_names and raster.band_names:
        band_indices = _match_by_name(metadata, raster)
    else:
        band_indices = _match_by_position(schema, raster)
    pairs = zip(metadata.band_indices, band_indices, strict=True)
    if bad_numbers := [training + 1 for training, index in pairs if index in raster.bad_band_indices]:
        raise InputError(
            f"{raster.source}: the header's `bbl` marks bands as bad that the model uses; add "
            f"{_format_ranges(bad_numbers)} to `drop_bands`"
        )
    return band_indices


def find_band(name: str, band_names: Sequence[str]) -> int | None:
    """Return the index of the band with this name in any spelling."""
    normalized_names = list(map(normalize_band_name, band_names))
    return normalized_names.index(key) if (key := normalize_band_name(name)) in normalized_names else None


def _match_columns(schema: Schema, raster: Raster) -> list[int]:
    """Unnamed bands have the names "band 1", "band 2"... and "b1", "b2"..."""
    if not schema.column_names or any(schema.level_counts):
        raise InputError(
            f"{raster.source}: this is an image, but the training data has "
            f"{'text columns' if schema.column_names else 'no column names'}; train on a scene, or on a "
            "table of numeric columns that are named like the bands"
        )
    prefix = "b" if find_band("b1", schema.column_names) is not None else "band "
    band_names = raster.band_names or [f"{prefix}{index + 1}" for index in range(raster.band_count)]
    band_indices = [find_band(name, band_names) for name in schema.column_names]
    if None in band_indices:
        raise InputError(
            f"{raster.source}: no band is named {schema.column_names[band_indices.index(None)]!r}, as a "
            f"column of the training table is; the bands are {', '.join(band_names[:20])}. Name the bands or "
            "their files like the columns, or add that column to `ignore`"
        )
    return [index for index in band_indices if index is not None]


def _count_dates(band_names: Sequence[str]) -> int:
    return max((int(match[1]) for match in map(DATE_SUFFIX.search, band_names) if match), default=1)


def _match_by_position(schema: Schema, raster: Raster) -> list[int]:
    """`raster` may have all bands of the training file, or already lack the dropped ones."""
    if raster.band_count == schema.feature_count:
        return list(range(raster.band_count))
    if raster.band_count != schema.band_count:
        raise InputError(
            f"{raster.source}: the image has {format_count(raster.band_count, 'band')}; give the "
            f"{schema.band_count} of the training scene"
        )
    if schema.scene_metadata is None:
        return _apply_drop_bands(schema.section, raster)
    return list(schema.scene_metadata.band_indices)


def _match_by_name(metadata: SceneMetadata, raster: Raster) -> list[int]:
    if (date_count := _count_dates(raster.band_names)) != _count_dates(metadata.band_names):
        raise InputError(
            f"{raster.source}: the image has {format_count(date_count, 'date')}; give the "
            f"{_count_dates(metadata.band_names)} of the training scene"
        )
    index_by_name = {normalize_band_name(name): index for index, name in enumerate(raster.band_names)}
    names = [metadata.band_names[index] for index in metadata.band_indices]
    if missing_names := [name for name in names if normalize_band_name(name) not in index_by_name]:
        raise InputError(
            f"{raster.source}: no band is named {missing_names[0]!r}, as one of the training scene is; the "
            f"bands are {', '.join(raster.band_names[:20])}. Name them as in the training scene, or add "
            "that band to `drop_bands`"
        )
    return [index_by_name[normalize_band_name(name)] for name in names]


def _match_by_wavelength(metadata: SceneMetadata, raster: Raster) -> list[int]:
    """Match each band to the nearest, provided that no other training band is nearer to that one."""
    training, available = np.array(metadata.wavelengths), np.array(raster.wavelengths)
    distances = np.abs(training[:, None] - available)
    band_indices = []
    for training_index in metadata.band_indices:
        index = int(distances[training_index].argmin())
        is_mutual = distances[:, index].argmin() == training_index
        tolerance = WAVELENGTH_TOLERANCE * training[training_index]
        if not is_mutual or distances[training_index, index] > tolerance:
            raise InputError(
                f"{raster.source}: no band matches band {training_index + 1} of the training scene, at "
                f"{training[training_index]:g} nm; the nearest is at {available[index]:g} nm. Resample the "
                "image to the training wavelengths, or add that band to `drop_bands`"
            )
        band_indices.append(index)
    return band_indices


def _apply_drop_bands(section: DataSection, raster: Raster) -> list[int]:
    """Return the indices of the bands that are not in `drop_bands`."""
    dropped_indices: set[int] = set()
    for item in section.drop_bands:
        if isinstance(item, str) and not item.isdecimal() and (named := _find_dates(item, raster.band_names)):
            dropped_indices.update(named)
            continue
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:[-\u2013]\s*(\d{1,9})\s*)?", str(item))
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= raster.band_count:
            raise InputError(
                f"{raster.source}: {item!r} in `drop_bands` is not among bands 1 to {raster.band_count}; "
                'write numbers, band names, or ranges such as "104-108"'
            )
        dropped_indices.update(range(first - 1, last))
    if len(dropped_indices) == raster.band_count:
        raise InputError(f"{raster.source}: `drop_bands` leaves no band; keep at least one")
    return [index for index in range(raster.band_count) if index not in dropped_indices]


def _find_dates(name: str, band_names: Sequence[str]) -> list[int]:
    """Return the indices of the bands that have `name`, with or without the suffix of their date."""
    return [
        index
        for index, band_name in enumerate(band_names)
        if find_band(name, [band_name, DATE_SUFFIX.sub("", band_name)]) is not None
    ]


def _format_ranges(numbers: Sequence[int]) -> str:
    """Return ascending `numbers` as in "4, 5, 104-108"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
