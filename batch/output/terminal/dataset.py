"""The output of `hpcval data`: dataset previews and the store's catalog."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text

from hpcval.batch.data.catalog import CatalogEntry
from hpcval.batch.data.preview import Preview
from hpcval.batch.output.escaping import escape_unencodable, escape_unprintable

MAX_PREVIEW_ROWS = 40
_RIGHT_ALIGNED_TITLES = ("missing", "rows", "pixels", "fraction", "features", "classes", "size")


def print_dataset_preview(preview: Preview) -> None:
    _print_line(preview.summary)
    if preview.columns:
        column_rows = [
            (column.name, column.kind, f"{column.missing_count:,}", column.values)
            for column in preview.columns
        ]
        _print_truncated_table(("column", "type", "missing", "values"), column_rows, preview.feature_count)
    if preview.classes:
        class_rows = [
            (label, f"{size:,}", f"{size / preview.row_count:.1%}") for label, size in preview.classes
        ]
        count_title = "pixels" if preview.shape else "rows"
        _print_truncated_table(("class", count_title, "fraction"), class_rows, len(class_rows))
    if preview.target and not preview.classes:
        _print_line(f"Target {preview.target.name!r}: {preview.target.values}")
    for note in preview.notes:
        _print_line(f"Note: {note}")
    if preview.missing_key_message:
        _print_line(f"Not yet usable: {preview.missing_key_message}")


def print_dataset_catalog(
    entries: Sequence[CatalogEntry], run_names_by_key: Mapping[str, Sequence[str]], store: Path
) -> None:
    """Print one row per dataset. `run_names_by_key` maps a dataset's key to the runs that use it."""
    if not entries:
        _print_line(f"{store} contains no dataset; `hpcval data import` and `hpcval batch` add them.")
        return
    rows = [
        (
            ", ".join(entry.names),
            entry.key[:8],
            f"{entry.row_count:,}",
            f"{entry.schema.feature_count:,}",
            f"{len(entry.schema.classes):,}" if entry.schema.classes else "-",
            decimal(entry.size_bytes),
            entry.file_name,
            ", ".join(run_names_by_key.get(entry.key, ())),
        )
        for entry in entries
    ]
    _print_table(("name", "key", "rows", "features", "classes", "size", "file", "runs"), rows)


def _print_truncated_table(titles: Iterable[str], rows: Sequence[Sequence[str]], total_count: int) -> None:
    _print_table(titles, rows[:MAX_PREVIEW_ROWS])
    if total_count > MAX_PREVIEW_ROWS:
        _print_line(f"... and {total_count - MAX_PREVIEW_ROWS:,} more")


def _print_table(titles: Iterable[str], rows: Sequence[Sequence[str]]) -> None:
    columns = (
        Column(title, justify="right" if title in _RIGHT_ALIGNED_TITLES else "left", overflow="fold")
        for title in titles
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_escape_text, row))
    Console().print(table)


def _print_line(line: str) -> None:
    Console().print(_escape_text(line), soft_wrap=True)


def _escape_text(text: str) -> Text:
    """Return `text` with no Rich markup, control characters or characters that stdout cannot encode."""
    return Text(escape_unencodable(escape_unprintable(text), sys.stdout.encoding))
