"""The files that a GDAL virtual raster (VRT) reads."""

import re
from pathlib import Path
from xml.etree import ElementTree

from hpcval.engine.errors import InputError

_SOURCE_TAGS = ("sourcefilename", "sourcedataset")
_REMOTE_NAME = re.compile(r"/vsi\w+[/?]|://")


def list_vrt_sources(vrt_path: Path) -> list[tuple[Path, bool]]:
    """Return `(path, is_raw)` for each source. Raise InputError unless all of them are local files."""
    try:
        root = ElementTree.parse(vrt_path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{vrt_path}: the file is damaged or truncated ({error}); build it again") from error
    sources = []
    for parent in root.iter():
        is_raw = _get_attributes(parent).get("subclass", "").lower() == "vrtrawrasterband"
        for name, text, is_relative in _list_values(parent):
            is_description = name in ("mdi", "description") or name.endswith("srs")
            if not is_description and _REMOTE_NAME.search(text):
                raise InputError(
                    f"{vrt_path}: {text[:200]!r} is not a local file, and nothing is read over the network; "
                    "download it and build the VRT again"
                )
            if name in _SOURCE_TAGS:
                path = vrt_path.parent / text if is_relative else Path(text)
                if not path.is_file():
                    raise InputError(f"{vrt_path}: its source {path} is not a file; correct the VRT")
                sources.append((path, is_raw))
    return list(dict.fromkeys(sources))


def _list_values(parent: ElementTree.Element) -> list[tuple[str, str, bool]]:
    """Return `(name, text, is_relative)` of the attributes and children, which GDAL treats alike."""
    values = [(name, text, False) for name, text in _get_attributes(parent).items()]
    for child in parent:
        attributes = _get_attributes(child)
        is_geolocation = attributes.get("key", "").upper().endswith("_DATASET")
        name = "dataset" if is_geolocation else child.tag.rpartition("}")[2].lower()
        values.append((name, (child.text or "").strip(), attributes.get("relativetovrt", "0") != "0"))
    return values


def _get_attributes(element: ElementTree.Element) -> dict[str, str]:
    return {name.lower(): value for name, value in element.attrib.items()}
