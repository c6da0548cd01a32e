"""Recognition of a file's format and compression from its first bytes."""

import codecs
import re
from collections.abc import Mapping
from typing import Literal

FileFormat = Literal[
    "libsvm",
    "text",
    "xlsx",
    "parquet",
    "arff",
    "stata",
    "spss",
    "npy",
    "npz",
    "hdf5",
    "mat",
    "geotiff",
    "envi",
    "gdal",
    "file list",
    "geopackage",
    "shapefile",
    "geojson",
]

COMPRESSION_SIGNATURES = {
    rb"\x1f\x8b\x08": "gzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2",
    rb"\xfd7zXZ\x00": "lzma",
}
FORMAT_SIGNATURES: dict[bytes, FileFormat] = {
    rb"\x93NUMPY": "npy",
    rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n\x1a\n": "hdf5",
    rb"MATLAB.{118}(\x00\x01IM|\x01\x00MI)": "mat",
    rb"PAR1\x15": "parquet",
    rb"(?i)(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation\s": "arff",
    rb"<stata_dta>": "stata",
    rb"\$FL[23]@\(#\)": "spss",
    rb"II[*+]\x00|MM\x00[*+]": "geotiff",
    rb"ENVI\s*\n": "envi",
    rb"SQLite format 3\x00.{52}GP(KG|1[01])": "geopackage",
    rb"\x00\x00\x27\x0a.{24}\xe8\x03\x00\x00": "shapefile",
    rb'(\xef\xbb\xbf)?\s*\{(?=.*"type"\s*:\s*"Feature(Collection)?")': "geojson",
}
GDAL_DRIVER_SIGNATURES = {
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<VRTDataset": "VRT",
    rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51": "JP2OpenJPEG",
    rb"EHFA_HEADER_TAG": "HFA",
    rb"CDF[\x01\x02\x05]": "netCDF",
    rb"GRIB...[\x01\x02]": "GRIB",
    rb"N[IS][TI]F0[12]\.": "NITF",
    rb"PCIDSK  ": "PCIDSK",
    rb"RUU CROSS SYSTEM MAP FORMAT": "PCRaster",
    rb"(?i)ncols\s+\d+\s+nrows\s": "AAIGrid",
    rb"north:\s*[-\d.]+\s+south:": "GRASSASCIIGrid",
    rb"(![^\n]*\n)*+@[^\n]*,\s*GRID\s*,": "ZMap",
    rb"DSRB\x04\x00": "GS7BG",
    rb"\x89PNG": "PNG",
    rb"\xff\xd8\xff": "JPEG",
    rb"RIFF.{4}WEBP": "WEBP",
    rb"BM.{4}\x00{4}": "BMP",
}
"""The common rasters, which are recognised without importing GDAL. `gdal_drivers` finds the others."""
GDAL_DRIVERS_BY_SUFFIX = {
    ".sdat": ("SAGA", ".sgrd"),
    ".rst": ("RST", ".rdc"),
    ".gri": ("RRASTER", ".grd"),
    ".mpr": ("ILWIS", ".mp#", ".grf", ".csy"),
}
"""Formats of several files without a signature: the driver, and the suffixes of the other files."""
HEADER_PATTERNS: dict[bytes, FileFormat] = {
    rb"[\x66-\x73][\x01\x02]\x01\x00": "stata",
    rb"[\x00-\x34]\x00{3}.{8}[\x00\x01]\x00{3}[\x02-\x40]\x00{3}[A-Za-z]\w*\x00": "mat",
    rb"\x00\x00[\x03\x04].{9}\x00{3}[\x00\x01]\x00{3}[\x02-\x40][A-Za-z]\w*\x00": "mat",
}
"""Stata before version 13, and MATLAB v4 in both byte orders. A raw ENVI cube may match these by chance."""
UNSUPPORTED_SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "an .xls or a password-protected workbook; save it as .xlsx or CSV",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; decompress it, or use gzip, bzip2 or xz",
    rb"\x80[\x02-\x05]": "a Python pickle, which is never opened; save the data as .npz or CSV",
    rb"\s*<(GDAL_WM|WCS_GDAL|OGRVRT)": "a reference to a service or another dataset; export a local copy",
    rb"ARROW1\x00\x00|FEA1\x00": "a Feather or Arrow IPC file; save it as Parquet",
    rb"RD[AX][23]\n|X\n\x00\x00\x00[\x02\x03]": "an R data file; save the table as CSV or Parquet",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS file; export it as CSV, Stata or SPSS",
    rb"SQLite format 3\x00": "an SQLite database; export the table as CSV or Parquet",
    rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"[^"]*"\s*:': "JSON; save the table as CSV or Parquet",
    rb".{257}ustar[\x00 ]": "a tar archive; extract it and name the data file",
}
_LIBSVM_ROW_START = re.compile(rb"^[ \t]*([-+.,\w]+[ \t]+)?(qid|\d+):[^\s,;:]*([ \t#]|$)")


def match_signature[T](signatures: Mapping[bytes, T], head: bytes) -> T | None:
    return next((value for pattern, value in signatures.items() if re.match(pattern, head, re.DOTALL)), None)


def is_binary(head: bytes) -> bool:
    return not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and bool(
        re.search(rb"[\x00-\x08]", head)
    )


def find_non_label_lines(head: bytes) -> list[bytes]:
    """Return the lines that hold more than one number and a comment."""
    lines = head.removeprefix(codecs.BOM_UTF8).splitlines()
    return [line for line in lines if not re.fullmatch(rb"[-+.\deE]*", line.partition(b"#")[0].strip())]


def is_libsvm(head: bytes) -> bool:
    """Return whether the first row is a LIBSVM row, or a malformed one among such rows, and not a header."""
    first_line, *later_lines = find_non_label_lines(head) or [b""]
    if _LIBSVM_ROW_START.match(first_line):
        return True
    has_pairs = any(map(_LIBSVM_ROW_START.match, later_lines[:5])) or re.search(rb" 1:\S+ 2:", first_line)
    return bool(has_pairs and re.match(rb"\s*[-+]?\d", first_line))
