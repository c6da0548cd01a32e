"""The rows of the data browser: the files in a directory, or the datasets in a store."""

import glob
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from rich.filesize import decimal
from rich.text import Text

from hpcval.batch.common.paths import DEFAULT_STORE_NAME, SHAPEFILE_SIDECAR_SUFFIXES
from hpcval.batch.data.catalog import list_datasets
from hpcval.tui.theme import MUTED
from hpcval.tui.widgets.virtual_table import TableRow

EXCLUDED_SUFFIXES = (
    ".toml",
    ".md",
    ".py",
    ".sh",
    ".log",
    ".html",
    ".pdf",
    ".png",
    *SHAPEFILE_SIDECAR_SUFFIXES,
)
_BAND_FILE_NAME = re.compile(r"(.*(?<![^\W_])B)\d{1,2}A?(?:[-_]\w*)?(\.(?i:tiff?|jp2|img))")
"""The groups are the path up to the band's number, and the suffix."""


class BrowserItem(NamedTuple):
    name: str
    size_bytes: int
    data_config: dict[str, str]
    """The keys of [data] that identify the dataset; empty for a directory."""
    directory: Path | None = None


def list_directory_items(directory: Path, run_directory: Path) -> list[BrowserItem]:
    """List `directory`, subdirectories first. Data paths are relative to `run_directory` if under it."""
    subdirectories = [BrowserItem("../", 0, {}, directory.parent)]
    files = []
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name.casefold()):
        path = Path(entry.path)
        if entry.name.startswith(".") or entry.name == DEFAULT_STORE_NAME or path.suffix in EXCLUDED_SUFFIXES:
            continue
        if entry.is_dir():
            subdirectories.append(BrowserItem(f"{entry.name}/", 0, {}, path))
        elif entry.is_file():
            data_path = path.relative_to(run_directory) if path.is_relative_to(run_directory) else path
            files.append(BrowserItem(entry.name, entry.stat().st_size, {"path": str(data_path)}))
    return subdirectories + _list_band_sets(files) + files


def _list_band_sets(files: list[BrowserItem]) -> list[BrowserItem]:
    """Return an item with a glob for each set of files such as S2_B02.tif and S2_B03.tif."""
    sizes_by_glob = defaultdict(list)
    for file in files:
        if match := _BAND_FILE_NAME.fullmatch(file.data_config["path"]):
            sizes_by_glob[f"{glob.escape(match[1])}[0-9]*{match[2]}"].append(file.size_bytes)
    return [
        BrowserItem(Path(pattern).name.replace("[0-9]*", "*"), sum(sizes), {"path": pattern})
        for pattern, sizes in sizes_by_glob.items()
        if len(sizes) > 1
    ]


def list_store_items(store: Path) -> list[BrowserItem]:
    return [
        BrowserItem(name, entry.size_bytes, {"name": name})
        for entry in list_datasets(store)
        for name in entry.names
    ]


def format_item_row(item: BrowserItem) -> TableRow:
    if item.directory:
        return [Text(item.name, "bold"), ""]
    return [item.name, Text(decimal(item.size_bytes, precision=0).replace("bytes", "B"), MUTED)]
