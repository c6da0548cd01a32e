"""What a GeoTIFF or an ENVI header declares about its bands and classes. `file` is a rasterio dataset."""

import re
from typing import Any

import numpy as np

from hpcval.batch.data.tables.table import normalize_name

ALPHA_SAMPLE_SIDE = 512
MIN_OPAQUE_FRACTION = 0.8
"""The fraction of an alpha band's nonzero pixels that are fully opaque, below which the band is data."""
MAX_MICROMETRES = 100
"""A smaller wavelength is in micrometres and a larger one in nanometres; many headers give no unit."""


def is_transparency_band(file: Any, band_number: int, expected_band_count: int) -> bool:
    """Return whether a band that is tagged as alpha holds transparency.

    By default GDAL tags the fourth band of any 8-bit image as alpha, near infrared included, so only the
    values tell them apart. A band of zeros is data if the file has `expected_band_count` bands.
    """
    values = file.read(band_number, out_shape=tuple(min(side, ALPHA_SAMPLE_SIDE) for side in file.shape))
    if not len(values := values[values != 0]):
        return bool(file.count != expected_band_count)
    return bool(np.isin(values, (255, 32_767, 65_535)).mean() >= MIN_OPAQUE_FRACTION)


def read_calibration(file: Any, band_numbers: list[int]) -> tuple[tuple[float, float], ...]:
    """Return each band's `(scale, offset)`, or `()` if the stored values are the physical ones."""
    calibration = tuple((file.scales[number - 1], file.offsets[number - 1]) for number in band_numbers)
    if set(calibration) - {(1, 0)}:
        return calibration
    divisor = float(read_envi_header(file).get("reflectance_scale_factor", 1))
    return () if divisor in (0, 1) else ((1 / divisor, 0.0),) * len(band_numbers)


def read_band_names(file: Any, band_numbers: list[int]) -> tuple[str, ...]:
    """Return the bands' names, or `()` unless all are distinct and more than GDAL's "Band 1", "Band 2"..."""
    names = []
    for number in band_numbers:
        name = file.descriptions[number - 1] or _name_netcdf_date(file, number)
        if wavelength := file.tags(number).get("wavelength"):  # GDAL appends it to an ENVI band's name.
            name = re.sub(rf"(^| \(){re.escape(wavelength)}\b.*", "", name)
        names.append(name.strip())
    normalized_names = set(map(normalize_band_name, names))
    if len(normalized_names) < len(names) or "" in normalized_names:
        return ()
    are_positions = [*map(normalize_band_name, names)] == [f"band{number}" for number in band_numbers]
    return () if are_positions else tuple(names)


def _name_netcdf_date(file: Any, band_number: int) -> str:
    """Return VARIABLE_t1, VARIABLE_t2... for the bands of a netCDF time series, and otherwise ""."""
    tags = _read_tags(file, band_number)
    is_time_series = [key for key in tags if key.startswith("netcdf_dim_")] == ["netcdf_dim_time"]
    return f"{tags['netcdf_varname']}_t{band_number}" if is_time_series and "netcdf_varname" in tags else ""


def normalize_band_name(name: str) -> str:
    """Return the form that variant spellings, such as "B02", "b2" and "B_2", share."""
    return re.sub(r"[ _]|(?<![\d.])0+(?=\d)", "", normalize_name(name))


def read_wavelengths(file: Any, band_numbers: list[int]) -> tuple[float, ...]:
    """Return the bands' centre wavelengths in nanometres, or `()` unless each has a distinct one."""
    wavelengths = []
    for number in band_numbers:
        tags = _read_tags(file, number) | _read_tags(file, number, "IMAGERY")
        text = tags.get("wavelength") or tags.get("central_wavelength_um", "")
        if not (match := re.match(r"\s*\d*\.?\d+([eE][-+]?\d+)?", text)):
            return ()
        wavelengths.append(float(match[0]))
    if len(set(wavelengths)) < len(wavelengths):
        return ()
    factor = 1000 if max(wavelengths, default=0) < MAX_MICROMETRES else 1
    return tuple(factor * wavelength for wavelength in wavelengths)


def read_bad_band_indices(file: Any) -> tuple[int, ...]:
    """Return the bands that an ENVI header's bad band list, `bbl`, marks with 0."""
    flags = _read_envi_list(file, "bbl")
    if flags and len(flags) != file.count:
        raise ValueError(f"`bbl` has {len(flags)} entries for {file.count} bands")
    return tuple(index for index, flag in enumerate(flags) if not float(flag))


def read_class_names(file: Any) -> dict[str, str]:
    """Return the name of each pixel value, from ENVI's `class names` or a GeoTIFF's CLASS_<value> tags."""
    names = {str(value): name for value, name in enumerate(_read_envi_list(file, "class_names")) if name}
    tags = _read_tags(file, 1)
    return names or {key[6:]: name for key, name in tags.items() if re.fullmatch(r"class_-?\d+", key)}


def read_envi_header(file: Any) -> dict[str, str]:
    """Return the ENVI header's fields by lower-case name; empty for a GeoTIFF."""
    return _read_tags(file, 0, "ENVI") if file.driver == "ENVI" else {}


def _read_envi_list(file: Any, key: str) -> list[str]:
    text = read_envi_header(file).get(key, "").strip("{} ").removesuffix(",")
    return [item.strip() for item in text.split(",")] if text else []


def _read_tags(file: Any, band_number: int, namespace: str | None = None) -> dict[str, str]:
    return {key.lower(): value for key, value in file.tags(band_number, ns=namespace).items()}
