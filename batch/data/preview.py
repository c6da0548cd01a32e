"""Summaries of data for `hpcval data show` and the TUI: size, columns, class balance and missing values."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcval.batch.common.paths import DEFAULT_STORE_NAME
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.formats.file_lists import resolve_source
from hpcval.batch.data.loading import load_dataset
from hpcval.batch.data.scenes.raster import has_cube, open_tiles
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.batch.data.tables.dataset_builder import MissingTargetError
from hpcval.batch.data.tables.number_parsing import detect_decimal_mark
from hpcval.batch.data.tables.table import Table
from hpcval.batch.data.tables.targets import AmbiguousTaskError
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Task
from hpcval.engine.text import format_count

MAX_PREVIEW_COLUMNS = 500


class ColumnPreview(NamedTuple):
    name: str
    kind: str
    """One of "number", "text", or "mixed" for numbers with invalid values among them."""
    missing_count: int
    values: str
    """The range of a numeric column, or the first levels of a text column."""


@dataclass(frozen=True)
class Preview:
    kind: str
    row_count: int
    feature_count: int
    """Counts all columns while the target is unknown."""
    columns: tuple[ColumnPreview, ...] = ()
    """At most the first MAX_PREVIEW_COLUMNS columns."""
    task: Task | None = None
    target: ColumnPreview | None = None
    classes: tuple[tuple[str, int], ...] = ()
    """The name and the row count of each class."""
    shape: tuple[int, int] | None = None
    """A scene's `(height, width)`."""
    notes: tuple[str, ...] = ()
    missing_key: str = ""
    """The key of [data] that must still be set: "target", "task" or "labels"."""
    missing_key_message: str = ""

    @property
    def summary(self) -> str:
        parts = [f"{self.shape[0]:,} x {self.shape[1]:,} pixels"] if self.shape else []
        if self.missing_key == "path" and not self.shape:
            return f"{self.row_count:,} polygons or points"
        if self.missing_key == "labels":
            return ", ".join([*parts, format_count(self.feature_count, "band")])
        parts.append(format_count(self.row_count, "labelled pixel" if self.shape else "row"))
        if self.missing_key != "path":
            parts.append(format_count(self.feature_count, "feature" if self.target else "column"))
        if self.classes:
            parts.append(format_count(len(self.classes), "class"))
        elif self.task:
            parts.append(self.task)
        return ", ".join(parts)


def preview_data(
    data: Path | DataSection | Dataset, directory: Path = Path(), store: Path | None = None
) -> Preview:
    """Summarise `data` without writing anything. Data that `store` already holds is not parsed again."""
    if isinstance(data, Dataset):
        return preview_dataset(data)
    section = data if isinstance(data, DataSection) else DataSection(path=str(data))
    store = store or directory / DEFAULT_STORE_NAME
    try:
        return preview_dataset(load_dataset(section, directory, store, save=False))
    except AmbiguousTaskError as error:
        preview = preview_dataset(load_dataset(section, directory, store, "regression", save=False))
        return replace(preview, task=None, missing_key="task", missing_key_message=str(error))
    except MissingTargetError as error:
        preview = _preview_table(error.table, section)
        return replace(preview, missing_key="target", missing_key_message=str(error))
    except InputError as error:
        source = None if section.labels else resolve_source(directory, section.path)
        if source is None or not has_cube(source):
            raise
        with open_tiles(source) as (cube, *_):
            preview = Preview("scene", 0, cube.band_count, shape=cube.shape, notes=cube.notes)
        return replace(preview, missing_key="labels", missing_key_message=str(error))


def preview_dataset(dataset: Dataset, max_columns: int = MAX_PREVIEW_COLUMNS) -> Preview:
    """Summarise `dataset` and its first `max_columns` features."""
    rows, schema = dataset.rows, dataset.schema
    # Sparse data may have millions of features, so the names of the others are never generated.
    names = replace(schema, feature_count=min(schema.feature_count, max_columns)).feature_names[:max_columns]
    level_names = schema.level_names or [()] * len(names)
    x: Any = rows.x[:, : len(names)] if names else None
    if names and schema.is_sparse:  # Sparse data has no missing values, so the extremes suffice.
        x = np.vstack([x.min(axis=0).toarray(), x.max(axis=0).toarray()])
    columns = [_preview_values(name, x[:, index], level_names[index]) for index, name in enumerate(names)]
    return Preview(
        kind=schema.kind,
        row_count=len(rows),
        feature_count=rows.x.shape[1],
        columns=tuple(columns),
        task=rows.task,
        target=_preview_values(schema.target_name, rows.y, rows.classes),
        classes=tuple(zip(rows.classes, rows.compute_class_sizes().tolist(), strict=True)),
        shape=schema.shape if schema.is_scene else None,
        notes=dataset.notes,
    )


def _preview_table(table: Table, section: DataSection) -> Preview:
    parser = ColumnParser(table, section.decimal or detect_decimal_mark(table), section.missing)
    column_indices = range(min(MAX_PREVIEW_COLUMNS, len(table.names)))
    columns = tuple(_preview_column(parser, index) for index in column_indices)
    return Preview("table", len(table), len(table.names), columns, notes=tuple(table.notes))


def _preview_column(parser: ColumnParser, column_index: int) -> ColumnPreview:
    name, kind = parser.table.names[column_index], "text"
    try:
        if (numbers := parser.parse_if_numeric(column_index)) is not None:
            return _preview_values(name, numbers, ())
    except InputError:
        kind = "mixed"
    categories = parser.parse_categories(column_index)
    return _preview_values(name, categories.to_floats(), categories.names)._replace(kind=kind)


def _preview_values(name: str, values: Array, levels: tuple[str, ...]) -> ColumnPreview:
    present = values[~np.isnan(values)]
    missing_count = values.size - len(present)
    if levels:
        examples = ", ".join(level[:20] for level in levels[:3]) + (", ..." if len(levels) > 3 else "")
        return ColumnPreview(name, "text", missing_count, f"{len(levels):,} levels: {examples}")
    value_range = f"{present.min():.6g} to {present.max():.6g}" if len(present) else ""
    return ColumnPreview(name, "number", missing_count, value_range)
