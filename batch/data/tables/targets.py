"""The target column: inference of the task, and class names."""

import re
from collections.abc import Sequence

import numpy as np

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data import limits
from hpcval.batch.data.tables.categories import Categories
from hpcval.batch.data.tables.column_parser import ColumnParser
from hpcval.batch.data.tables.sentinel_checks import list_table_markers
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Task

MAX_INFERRED_CLASS_COUNT = 20
DEFAULT_TARGET_NAMES = ("target", "label", "labels", "class", "y")
AMBIGUOUS_MISSING_MARKERS = ("NA", "N/A", "n/a", "null", "NULL")
"""Default missing-value markers that are also used as class names."""


class AmbiguousTaskError(InputError):
    """The target has many distinct integers, which may be classes or counts."""


def parse_target(
    parser: ColumnParser, column_index: int, task: Task | None, task_hint: Task | None, verbatim: bool
) -> Categories | Array:
    """Return classes or continuous values. `task` is binding; `task_hint` only decides for integers."""
    subject = f"{parser.table.source}: the target {parser.table.names[column_index]!r}"
    if task == "regression":
        return parser.parse_numbers(column_index)
    is_inferred = task is None and not verbatim
    if is_inferred and (values := parser.parse_if_numeric(column_index, is_feature=False)) is not None:
        present = values[~np.isnan(values)]
        if task_hint == "regression" or (present != np.round(present)).any():
            return values
        if task_hint is None and (distinct_count := len(np.unique(present))) > MAX_INFERRED_CLASS_COUNT:
            raise AmbiguousTaskError(
                f"{subject} has {distinct_count:,} distinct integers, which may be classes or a continuous "
                'target; set task = "classification" or task = "regression" under [data]'
            )
        if task_hint is None and distinct_count > 2 and parser.table.location_unit != "pixel":
            parser.table.notes.append(
                f"the target's {distinct_count} distinct integers are treated as classes; if they are counts "
                'or scores, set `task` to "regression"'
            )
    elif task is not None and not verbatim:
        parser.check_numeric_labels(column_index)
    classes = parser.parse_categories(column_index, verbatim)
    if len(classes.names) > limits.MAX_LEVEL_COUNT:
        raise InputError(
            f"{subject} has {len(classes.names):,} classes, and the limit is {limits.MAX_LEVEL_COUNT:,}; "
            'choose another `target`, or set task = "regression"'
        )
    if not verbatim:
        parser.check_spelling(column_index, classes)
    if parser.missing_markers is None and not are_numeric_labels(classes.names):
        _check_missing_markers(parser, column_index, classes)
    return classes


def _check_missing_markers(parser: ColumnParser, column_index: int, classes: Categories) -> None:
    """Reject a marker such as NA that is about as frequent as a class, or is spelled like the classes."""
    rows_by_marker = parser.find_missing_markers(column_index, classes)
    for marker in filter(rows_by_marker.__contains__, AMBIGUOUS_MISSING_MARKERS):
        row_count, total_count = len(rows_by_marker[marker]), len(classes.codes)
        class_sizes = np.bincount(classes.codes[classes.codes >= 0])
        if marker == "NA" and all(re.fullmatch("[A-Z]{2}", name) for name in classes.names):
            is_ambiguous = (
                len(class_sizes) > 2 or "" in rows_by_marker or 4 * row_count >= int(class_sizes.min())
            )
        else:
            is_ambiguous = row_count >= max(5, total_count / 20, float(np.median(class_sizes)) / 2)
        if is_ambiguous:
            sentinels, _ = list_table_markers(parser)
            hint = f"; add {', '.join(sentinels)} unless the values are real" if sentinels else ""
            raise parser.table.build_cell_error(
                rows_by_marker[marker][0],
                column_index,
                f"{marker!r}, the target of {row_count:,} of {total_count:,} rows, may be a class or a "
                f'missing value; set `missing` to [] if it is a class, or to ["{marker}"] to skip these '
                f"rows{hint}",
            )


def get_present_mask(target: Categories | Array) -> Array:
    return target.codes >= 0 if isinstance(target, Categories) else ~np.isnan(target)


def take_target_rows(target: Categories | Array, row_indices: Array) -> tuple[tuple[str, ...], Array]:
    """Return `(labels, y)` for the given rows. `labels` is empty for a continuous target."""
    return target.take_rows(row_indices) if isinstance(target, Categories) else ((), target[row_indices])


def resolve_class_names(labels: Sequence[str], section: DataSection, source: str) -> tuple[str, ...]:
    """Return the name of each label.

    A list in `class_names` names the labels 1, 2, 3... if that covers `labels`, else follows their order.
    """
    configured = section.class_names or {}
    if isinstance(configured, dict):
        name_by_label = configured
    else:
        name_by_label = {str(number): name for number, name in enumerate(configured, 1)}
        if not name_by_label.keys() >= set(labels):
            if len(configured) != len(labels):
                raise InputError(
                    f"{source}: {len(configured)} `class_names` do not match the labels "
                    f'{", ".join(labels[:20])}; name them in a table such as {{ 0 = "water", 4 = "wood" }}'
                )
            name_by_label = dict(zip(labels, configured, strict=True))
    names = tuple(name_by_label.get(label, label) for label in labels)
    if len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise InputError(
            f"{source}: two classes are named {duplicate!r}; give each a distinct name in `class_names`"
        )
    return names


def are_numeric_labels(labels: Sequence[str]) -> bool:
    return all(re.fullmatch(r"-?\d+(\.\d+)?", label) for label in labels)
