"""Recognise the rows of one dataset in another, such as an edited, extended or sorted version of its file."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.schema import Schema
from hpcval.batch.experiment.scene_matching import are_disjoint_scenes, has_same_ground
from hpcval.engine.rows import Array, Matrix, dense
from hpcval.engine.statistics.duplicates import hash_column_ranges, hash_rows
from hpcval.engine.statistics.near_duplicates import find_near_pairs

COLUMN_RANGE_COUNT = 32
"""A corrected row is recognised if it differs in only one of this many ranges of features, or in one role."""
IGNORED_MANTISSA_BITS = 29
"""Values are compared in single precision, since saving a file again may change their last digits."""
MIN_VERSION_OVERLAP = 0.5
MIN_DISTINCT_FRACTION = 0.99
MIN_CONCORDANCE = 0.7
"""Goodman and Kruskal's gamma between the features of rows with equal identifiers."""
CHUNK_ENTRIES = 2**22


class RowMatch(NamedTuple):
    earlier_indices: Array
    """For each row, its index in the earlier dataset, or -1. No index occurs twice."""
    is_version: bool
    """Whether the datasets share most of their rows or their file name."""


def may_share_rows(schema: Schema, other: Schema) -> bool:
    """Return whether datasets with these schemas are similar enough to compare their rows."""
    if not schema.column_names or not other.column_names:
        return schema.feature_count == other.feature_count or (schema.is_sparse and other.is_sparse)
    shared_count = len(set(schema.column_names) & set(other.column_names))
    return 2 * shared_count >= min(schema.feature_count, other.feature_count)


def match_rows(dataset: Dataset, earlier: Dataset) -> RowMatch:
    """Match equal rows, then rows that differ in one column, then by position, identifier or distance."""
    row_count, earlier_count = len(dataset.rows), len(earlier.rows)
    if dataset.image_key and (dataset.image_key == earlier.image_key or has_same_ground(dataset, earlier)):
        return RowMatch(_match_equal_keys(dataset.source_indices, earlier.source_indices), True)
    has_same_name = bool(dataset.file_name) and dataset.file_name == earlier.file_name
    has_same_name = has_same_name and not are_disjoint_scenes(dataset.schema, earlier.schema)
    columns, earlier_columns = _align_columns(dataset.schema, earlier.schema)
    if not len(columns):
        is_same_file = has_same_name and np.array_equal(dataset.rows.y, earlier.rows.y)
        return RowMatch(np.arange(row_count) if is_same_file else np.full(row_count, -1), is_same_file)
    roles, earlier_roles = _collect_role_columns(dataset), _collect_role_columns(earlier)
    role_names = sorted(roles.keys() & earlier_roles.keys())
    hasher = _RowHasher(dataset, columns, [roles[name] for name in role_names])
    earlier_hasher = _RowHasher(earlier, earlier_columns, [earlier_roles[name] for name in role_names])

    keys = hasher.hash_parts(np.arange(row_count), 1).sum(axis=0)
    exact_indices = _match_equal_keys(
        keys, earlier_hasher.hash_parts(np.arange(earlier_count), 1).sum(axis=0)
    )
    indices = _match_corrected_rows(exact_indices, hasher, earlier_hasher)
    if (indices >= 0).sum() >= MIN_VERSION_OVERLAP * min(row_count, earlier_count):
        return RowMatch(_match_rewritten_rows(indices, earlier_count), True)
    positions = np.arange(row_count)
    has_same_roles = bool(role_names) and all(np.array_equal(roles[n], earlier_roles[n]) for n in role_names)
    if has_same_name and has_same_roles and ((exact_indices < 0) | (exact_indices == positions)).all():
        return RowMatch(positions, True)  # Several columns were rounded or converted to another unit.
    if (identifier_indices := _match_identifiers(hasher, earlier_hasher)) is not None:
        return RowMatch(identifier_indices, True)
    if has_same_name or row_count == earlier_count:
        indices = _match_rounded_rows(indices, hasher, earlier_hasher)
        if (indices >= 0).sum() >= MIN_VERSION_OVERLAP * min(row_count, earlier_count):
            return RowMatch(indices, True)
    # Unrelated datasets with few distinct rows share some by chance.
    if has_same_name or 1 + np.count_nonzero(np.diff(np.sort(keys))) >= MIN_DISTINCT_FRACTION * row_count:
        return RowMatch(exact_indices, has_same_name)
    return RowMatch(np.full(row_count, -1), False)


@dataclass(frozen=True)
class _RowHasher:
    dataset: Dataset
    column_indices: Array
    role_columns: Sequence[Array]

    def hash_parts(self, row_indices: Array, range_count: int) -> Array:
        """Return a hash of each range of features and of each role, shape (part_count, row_count)."""
        x = self.dataset.rows.x
        chunks = np.array_split(row_indices, 1 + len(row_indices) * x.size // x.shape[0] // CHUNK_ENTRIES)
        feature_hashes = [
            hash_column_ranges(self.normalize_features(chunk), range_count, np.arange(len(chunk)))
            for chunk in chunks
        ]
        role_hashes = [
            hash_rows(values[:, None], row_indices, len(self.column_indices) + offset)
            for offset, values in enumerate(self.role_columns)
        ]
        return np.vstack([np.hstack(feature_hashes), *role_hashes])

    def normalize_features(self, row_indices: Array) -> Matrix:
        """Return the compared features, with values that do not depend on the dataset's other rows."""
        x = self.dataset.rows.x[row_indices][:, self.column_indices]
        if not isinstance(x, np.ndarray):
            x.data = _round_mantissa(x.data)
            return x
        if level_names := self.dataset.schema.level_names:
            for position, column_index in enumerate(self.column_indices):
                if level_names[column_index]:
                    x[:, position] = _encode_names(level_names[column_index], x[:, position])
        return _round_mantissa(x)


def _align_columns(schema: Schema, earlier: Schema) -> tuple[Array, Array]:
    """Return the indices of the shared features in both schemas: by name or, without names, by position."""
    if not schema.column_names or not earlier.column_names:
        indices = np.arange(min(schema.feature_count, earlier.feature_count))
        return indices, indices
    _, indices, earlier_indices = np.intersect1d(
        schema.column_names, earlier.column_names, return_indices=True
    )
    return indices, earlier_indices


def _collect_role_columns(dataset: Dataset) -> dict[str, Array]:
    """Return the values besides the features that identify a row, by role and column name."""
    schema, rows = dataset.schema, dataset.rows
    target = _encode_names(schema.labels, rows.y) if rows.classes else _round_mantissa(rows.y)
    columns = {f"{rows.task} {schema.target_name}": target}
    if rows.groups is not None:
        columns[f"groups {schema.section.groups}"] = _encode_names(schema.group_names, rows.groups)
    if dataset.times is not None:
        columns[f"time {schema.section.time}"] = dataset.times
    if dataset.coordinates is not None and not schema.is_scene:
        columns |= {f"axis {axis}": _round_mantissa(dataset.coordinates[:, axis]) for axis in range(2)}
    return columns


def _encode_names(names: Sequence[str], codes: Array) -> Array:
    """Replace indices into `names` by checksums of the names. A missing or unknown index gives NaN."""
    checksums = np.array([*(zlib.crc32(name.encode(errors="replace")) for name in names), np.nan])
    values: Array = checksums[np.fmin(codes, len(names)).astype(int)]
    return values


def _round_mantissa(values: Array) -> Array:
    bits = np.ascontiguousarray(values, float).view(np.uint64) + np.uint64(1 << (IGNORED_MANTISSA_BITS - 1))
    rounded = (bits >> IGNORED_MANTISSA_BITS << IGNORED_MANTISSA_BITS).view(float)
    return np.where(np.isnan(values), np.nan, rounded)


def _match_equal_keys(keys: Array, earlier_keys: Array, unique_only: bool = False) -> Array:
    """Return the index of each key in `earlier_keys`, or -1. Repeated keys are paired in their order."""
    indices = np.full(len(keys), -1)
    if np.diff(np.sort(np.concatenate([keys, earlier_keys]))).all():  # Much faster than an argsort.
        return indices
    order, earlier_order = np.argsort(keys, kind="stable"), np.argsort(earlier_keys, kind="stable")
    sorted_keys, sorted_earlier = keys[order], earlier_keys[earlier_order]
    run_starts = np.searchsorted(sorted_keys, sorted_keys)
    earlier_starts = np.searchsorted(sorted_earlier, sorted_keys)
    earlier_ends = np.searchsorted(sorted_earlier, sorted_keys, side="right")
    positions = earlier_starts + np.arange(len(keys)) - run_starts
    matched_mask = positions < earlier_ends
    if unique_only:
        run_ends = np.searchsorted(sorted_keys, sorted_keys, side="right")
        matched_mask &= (run_ends - run_starts == 1) & (earlier_ends - earlier_starts == 1)
    indices[order[matched_mask]] = earlier_order[positions[matched_mask]]
    return indices


def _match_corrected_rows(indices: Array, hasher: _RowHasher, earlier_hasher: _RowHasher) -> Array:
    """Extend `indices` by the unmatched rows that are equal, unambiguously, once one part is left out."""
    new_rows = np.flatnonzero(indices < 0)
    removed_rows = np.delete(np.arange(len(earlier_hasher.dataset.rows)), indices[indices >= 0])
    if not len(new_rows) or not len(removed_rows):
        return indices
    indices = indices.copy()
    parts = hasher.hash_parts(new_rows, COLUMN_RANGE_COUNT)
    earlier_parts = earlier_hasher.hash_parts(removed_rows, COLUMN_RANGE_COUNT)
    keys, earlier_keys = parts.sum(axis=0), earlier_parts.sum(axis=0)
    pending, earlier_pending = np.arange(len(new_rows)), np.arange(len(removed_rows))
    for part, earlier_part in zip(parts, earlier_parts, strict=True):
        matches = _match_equal_keys(
            (keys - part)[pending], (earlier_keys - earlier_part)[earlier_pending], unique_only=True
        )
        matched_mask = matches >= 0
        matched_earlier = earlier_pending[matches[matched_mask]]
        indices[new_rows[pending[matched_mask]]] = removed_rows[matched_earlier]
        pending, earlier_pending = pending[~matched_mask], np.delete(earlier_pending, matches[matched_mask])
    return indices


def _match_identifiers(hasher: _RowHasher, earlier_hasher: _RowHasher) -> Array | None:
    """Match rows by identifier. Return None unless the features agree: a counter may be reassigned."""
    identifiers, earlier_identifiers = hasher.dataset.identifiers, earlier_hasher.dataset.identifiers
    if identifiers is None or earlier_identifiers is None:
        return None
    indices = _match_equal_keys(identifiers, earlier_identifiers, unique_only=True)
    matched_rows = np.flatnonzero(indices >= 0)
    if len(matched_rows) < max(10, MIN_VERSION_OVERLAP * min(len(identifiers), len(earlier_identifiers))):
        return None
    sample = matched_rows[:: len(matched_rows) // 256 + 1]
    x, earlier_x = (
        dense(hasher.normalize_features(sample)),
        dense(earlier_hasher.normalize_features(indices[sample])),
    )
    # Rounding and a change of unit never reverse the order of two values.
    signs = np.nan_to_num(np.sign(np.diff(x, axis=0)) * np.sign(np.diff(earlier_x, axis=0)))
    return indices if signs.sum() > MIN_CONCORDANCE * np.abs(signs).sum() else None


def _match_rounded_rows(indices: Array, hasher: _RowHasher, earlier_hasher: _RowHasher) -> Array:
    """Extend `indices` by the unmatched rows that are near duplicates of an unmatched earlier row."""
    if hasher.dataset.schema.is_sparse or earlier_hasher.dataset.schema.is_sparse:
        return indices
    new_rows = np.flatnonzero(indices < 0)
    removed_rows = np.delete(np.arange(len(earlier_hasher.dataset.rows)), indices[indices >= 0])
    x = np.vstack(
        [dense(hasher.normalize_features(new_rows)), dense(earlier_hasher.normalize_features(removed_rows))]
    )
    pairs = np.sort(find_near_pairs(x, np.arange(len(x))), axis=1) - [0, len(new_rows)]
    pairs = pairs[(pairs[:, 0] < len(new_rows)) & (pairs[:, 1] >= 0)]
    indices, matched_mask = indices.copy(), np.zeros(len(removed_rows), bool)
    for new_position, removed_position in pairs.tolist():
        if indices[new_rows[new_position]] < 0 and not matched_mask[removed_position]:
            indices[new_rows[new_position]] = removed_rows[removed_position]
            matched_mask[removed_position] = True
    return indices


def _match_rewritten_rows(indices: Array, earlier_count: int) -> Array:
    """Extend `indices` by the unmatched rows that replace as many others between the same two neighbours."""
    anchors, new_rows = np.flatnonzero(indices >= 0), np.flatnonzero(indices < 0)
    offsets = np.concatenate([[0], indices[anchors] - anchors, [earlier_count - len(indices)]])
    gap_indices = np.searchsorted(anchors, new_rows)
    candidates = new_rows + offsets[gap_indices]
    accepted_mask = (offsets[gap_indices] == offsets[gap_indices + 1]) & ~np.isin(candidates, indices)
    accepted, first_positions = np.unique(candidates[accepted_mask], return_index=True)
    indices = indices.copy()
    indices[new_rows[accepted_mask][first_positions]] = accepted
    return indices
