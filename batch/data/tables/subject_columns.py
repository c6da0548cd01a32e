"""Detection of an undeclared subject column: many levels, each with several rows and nearly one target.

A model that sees some rows of a subject looks up the target of the others, which says nothing about new
subjects. Both statistics below compare adjacent rows after sorting by the column, with ties in random order.
"""

import math
import re
from collections.abc import Collection

import numpy as np

from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.identifier_checks import extract_filled_columns, get_first_feature_number
from hpcval.batch.data.tables.non_features import has_identifier_name, split_words
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Rows, dense
from hpcval.engine.statistics.duplicates import hash_rows

MIN_LEVEL_COUNT = 10
MIN_NAMED_LEVEL_COUNT = 6
"""For a column with a name such as `patient`."""
MIN_ROWS_PER_LEVEL = 1.8
MAX_LEVEL_FRACTION = 0.25
"""Of the rows, for the most frequent level."""
MIN_AGREEMENT = {"classification": 0.7, "regression": 0.9}
MIN_NAMED_AGREEMENT = {"classification": 0.5, "regression": 0.8}
MIN_SCREENING_AGREEMENT = 0.3
MIN_ROUGHNESS = 0.3

_SUBJECT_NAME = re.compile(
    r"(subj|subject|patient|participant|person|individual|user|customer|client|speaker|writer|author|animal"
    r"|mouse|donor|student|specimen|household|device|session)( num| number| name)?"
)


def guess_subject_column(rows: Rows, schema: Schema) -> str | None:
    """Return the feature that most resembles a repeated identifier, whatever its relation to the target."""
    section, level_counts = schema.section, {}
    if schema.kind != "table" or section.groups is not None or section.features:
        return None
    for index, name in enumerate(schema.column_names):
        is_named, is_text = _has_subject_name(name), bool(rows.levels and rows.levels[index])
        if (is_named or is_text) and name not in (*section.categorical, *section.numeric):
            values, sizes = np.unique(dense(rows.x[:, [index]]), return_counts=True)
            min_level_count = MIN_LEVEL_COUNT if is_named else max(MIN_LEVEL_COUNT**2, len(rows) / 20)
            is_balanced = sizes.max() <= MAX_LEVEL_FRACTION * len(rows)
            if min_level_count <= len(values) < len(rows) and is_balanced and (values % 1 == 0).all():
                level_counts[name] = is_named, len(values)
    return max(level_counts, key=level_counts.__getitem__, default=None)


def check_subject_columns(rows: Rows, schema: Schema, declared_names: Collection[str], source: str) -> None:
    """Raise InputError for a feature outside `declared_names` whose levels look like subjects."""
    column_indices, x = extract_filled_columns(rows.x)
    head = x[:64]
    feature_indices = np.flatnonzero(((head == np.round(head)) | np.isnan(head)).all(axis=0))
    if len(rows) < 2 * MIN_LEVEL_COUNT or not len(feature_indices):
        return
    names = schema.feature_names
    # Ranks keep a few extreme targets from deciding the result.
    y = rows.y if rows.classes else np.searchsorted(np.sort(rows.y), rows.y) / len(rows)
    order = np.random.default_rng(0).permutation(len(rows))
    sample_indices = order[: max(1000, 10 * math.isqrt(len(rows)))]
    x_sample = x[sample_indices][:, feature_indices]
    agreements = _compute_agreement(x_sample.T, y[sample_indices], rows)
    min_z_score = 3 + math.sqrt(2 * math.log(len(feature_indices)))
    level_counts = {}
    for index in feature_indices[agreements >= MIN_SCREENING_AGREEMENT].tolist():
        column, feature_index = x[:, index], int(column_indices[index])
        if (name := names[feature_index]) in declared_names:
            continue
        row_indices = order[~np.isnan(column[order])]
        if _is_subject_column(rows, name, feature_index, row_indices, y, min_z_score):
            independent_indices = _select_independent_rows(rows, column, row_indices)
            if _is_subject_column(rows, name, feature_index, independent_indices, y, min_z_score):
                level_counts[name] = len(np.unique(column[row_indices]))
    if level_counts:
        name = max(level_counts, key=lambda name: (_has_subject_name(name), level_counts[name]))
        if schema.kind == "table":
            description = f"column {name!r}"
            hint = (
                f'Set groups = "{name}" to keep each subject on one side of every split; or list the column '
                "under `categorical`, `numeric` or `features` to use it as a feature, or under `ignore` to "
                "exclude it"
            )
        else:
            number = get_first_feature_number(schema) + names.index(name)
            description = f"feature {number}"
            hint = (
                f"Set ignore = [{number}] and give the subjects as `groups`, or numeric = [{number}] if it "
                "is a measurement"
            )
        raise InputError(
            f"{source}: {description} has {level_counts[name]:,} levels, each with several rows and nearly "
            f"one target value, so it probably identifies subjects and would leak the target. {hint}"
        )


def _is_subject_column(
    rows: Rows, name: str, feature_index: int, row_indices: Array, y: Array, min_z_score: float
) -> bool:
    """Test one feature on the shuffled `row_indices`. `y` holds the classes or the ranks of all rows."""
    column = dense(rows.x[:, [feature_index]])[:, 0]
    values, y, is_named = column[row_indices], y[row_indices], _has_subject_name(name)
    levels, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if (
        len(levels) < max(MIN_NAMED_LEVEL_COUNT if is_named else MIN_LEVEL_COUNT, 1.5 * len(rows.classes))
        or len(values) < MIN_ROWS_PER_LEVEL * len(levels)
        or sizes.max() > MAX_LEVEL_FRACTION * len(values)
        or (levels != np.round(levels)).any()
    ):
        return False
    repeated_mask = sizes[codes] > 1
    agreement = _compute_agreement(values[None, repeated_mask], y[repeated_mask], rows)[0]
    if agreement < (MIN_NAMED_AGREEMENT if is_named else MIN_AGREEMENT)[rows.task]:
        return False
    if agreement * math.sqrt(len(values) - len(levels)) < min_z_score:
        return False
    if is_named:
        return True
    if rows.classes and len(np.unique(codes[y != np.bincount(y).argmax()])) < 3:
        return False  # A rare class that a few levels hold.
    if rows.levels and rows.levels[feature_index]:
        return True

    # The target changes gradually with a measurement, but not with an arbitrary code.
    y_by_level = y[np.unique(codes, return_index=True)[1]]
    max_smooth_fraction = max(MIN_ROUGHNESS, (len(rows.classes) + 3) / len(levels))
    mean_step = _compute_distances(y_by_level, rows).mean()
    if mean_step > max_smooth_fraction * _compute_mean_distance(y_by_level, rows):
        return True
    # Subjects that are numbered class by class: consecutive codes, in blocks of rows of equal length.
    block_count = 1 + np.count_nonzero(np.diff(column[np.sort(row_indices)]))
    are_equal_blocks = block_count == len(levels) == np.ptp(levels) + 1 and sizes.min() == sizes.max()
    return bool(rows.classes and are_equal_blocks)


def _select_independent_rows(rows: Rows, column: Array, row_indices: Array) -> Array:
    """Keep one row for each level in each group, or one copy of each row. Splits separate neither."""
    if rows.groups is not None:
        keys = np.column_stack([column[row_indices], rows.groups[row_indices]])
    elif rows.x.shape[1] > 2:
        keys = hash_rows(rows.x, row_indices)
    else:
        return row_indices
    return row_indices[np.sort(np.unique(keys, axis=0, return_index=True)[1])]


def _compute_agreement(columns: Array, y: Array, rows: Rows) -> Array:
    """Return the intraclass correlation of `y` for each of `columns`, shape (column_count, row_count).

    It is 1 if rows with equal values have equal targets, and about 0 if they differ like random pairs.
    """
    order = np.argsort(columns, axis=1, kind="stable")
    tie_mask = np.diff(np.take_along_axis(columns, order, axis=1), axis=1) == 0
    observed = (_compute_distances(y[order], rows) * tie_mask).sum(axis=1)
    expected = _compute_mean_distance(y, rows) * tie_mask.sum(axis=1)
    agreements: Array = 1 - np.divide(observed, expected, out=np.ones(len(columns)), where=expected > 0)
    return agreements


def _compute_distances(y: Array, rows: Rows) -> Array:
    """Return the distances between targets that are adjacent along the last axis."""
    distances: Array = np.diff(y) != 0 if rows.classes else np.square(np.diff(y))
    return distances


def _compute_mean_distance(y: Array, rows: Rows) -> float:
    """Return the mean distance of random pairs of targets."""
    return float(1 - np.square(np.bincount(y) / len(y)).sum() if rows.classes else 2 * y.var())


def _has_subject_name(name: str) -> bool:
    return has_identifier_name(name) or bool(_SUBJECT_NAME.fullmatch(split_words(name)))
