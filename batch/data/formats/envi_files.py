"""Pairing of an ENVI header with its cube."""

from pathlib import Path

from hpcval.batch.common.paths import RASTER_SIDECAR_SUFFIXES

_ENVI_CUBE_SUFFIXES = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin")
_ENVI_COMPANION_SUFFIXES = (
    *RASTER_SIDECAR_SUFFIXES,
    *(".hdr", ".sta", ".enp", ".tif", ".tiff", ".png", ".jpg", ".pdf", ".html", ".zip"),
    *(".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".arff", ".dta", ".sav"),
    *(".mat", ".npy", ".npz", ".h5", ".toml", ".json"),
)
"""Files that may share the name of an ENVI header without being its cube."""


def find_envi_header(cube_path: Path) -> Path | None:
    stems = (cube_path, cube_path.with_suffix(""))
    paths = (Path(f"{stem}{suffix}") for stem in stems for suffix in (".hdr", ".HDR"))
    header_path = next((path for path in paths if path != cube_path and path.is_file()), None)
    if header_path is None or cube_path.suffix.lower() in _ENVI_CUBE_SUFFIXES:
        return header_path
    return header_path if find_envi_cube(header_path) == cube_path else None


def find_envi_cube(header_path: Path) -> Path | None:
    """Return the file of the header's name that has a conventional suffix, else the largest with any."""
    stem = header_path.with_suffix("")
    for suffix in _ENVI_CUBE_SUFFIXES:
        for cube_path in (Path(f"{stem}{suffix}"), Path(f"{stem}{suffix.upper()}")):
            if cube_path.is_file():
                return cube_path
    cube_paths = [
        path
        for path in sorted(header_path.parent.iterdir())
        if path.stem == stem.name and path.suffix.lower() not in _ENVI_COMPANION_SUFFIXES and path.is_file()
    ]
    return max(cube_paths, key=lambda path: path.stat().st_size, default=None)
