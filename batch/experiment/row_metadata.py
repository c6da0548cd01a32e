"""The per-row attributes that constrain a split: classes, groups, duplicates, coordinates and time."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hpcval.batch.config.sections import SamplingSection, ValidationSection
from hpcval.batch.data.dataset import Dataset
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.splitting.fields import assign_fields, compute_centroids
from hpcval.engine.splitting.spatial import assign_blocks, compute_default_block
from hpcval.engine.statistics.duplicate_groups import find_duplicate_groups, merge_groups

type BlockGeometry = tuple[float, float]
"""The side of a spatial block and the width of the buffer, in the unit of the coordinates."""
type GroupKind = Literal["group", "duplicate", "block", "field"]


@dataclass(frozen=True)
class RowMetadata:
    y: Array
    is_classification: bool
    groups: Array | None
    """The groups that [data] declares."""
    coordinates: Array | None
    """Shape (row_count, 2)."""
    times: Array | None
    default_blocks: BlockGeometry = (0, 0)
    """Computed on the whole dataset, so that the test set and all folds share one block grid."""
    duplicate_groups: Array | None = None
    """Ids that duplicate rows share, as do the rows of one of `groups`. None if that adds no constraint."""
    field_indices: Array | None = None
    """For a scene with classes, the connected region of each pixel; with vector labels, its polygon."""
    block_anchors: Array | None = None
    """With vector labels, the centroid of each pixel's polygon, which decides its block."""

    @classmethod
    def from_dataset(cls, dataset: Dataset, group_duplicates: bool = False) -> RowMetadata:
        """Equal pixels of a scene are separate observations, so `group_duplicates` does not affect them."""
        rows, coordinates = dataset.rows, dataset.coordinates
        blocks = (0, 0) if coordinates is None else compute_default_block(coordinates)
        metadata = cls(rows.y, bool(rows.classes), rows.groups, coordinates, dataset.times, blocks)
        if dataset.schema.is_scene:
            if coordinates is not None and (polygons := dataset.polygon_indices) is not None:
                return replace(
                    metadata, field_indices=polygons, block_anchors=compute_centroids(coordinates, polygons)
                )
            if coordinates is not None and rows.classes:
                return replace(metadata, field_indices=assign_fields(coordinates, rows.y))
        elif group_duplicates and (duplicates := find_duplicate_groups(rows.x, rows.y)) is not None:
            merged = duplicates if rows.groups is None else merge_groups(rows.groups, duplicates)
            if rows.groups is None or merged.max() + 1 < len(np.unique(rows.groups)):
                return replace(metadata, duplicate_groups=merged)
        return metadata

    def __len__(self) -> int:
        return len(self.y)

    def take(self, row_indices: Array) -> RowMetadata:
        names = ("y", "groups", "coordinates", "times", "duplicate_groups", "field_indices", "block_anchors")
        columns = {name: getattr(self, name) for name in names}
        return replace(
            self, **{name: array[row_indices] for name, array in columns.items() if array is not None}
        )

    def select_fold_rows(self, section: ValidationSection, non_test_indices: Array) -> RowMetadata:
        """Return the metadata of the rows that `section` splits. Predefined folds may separate duplicates."""
        metadata = self.take(non_test_indices)
        return replace(metadata, duplicate_groups=None) if section.scheme == "predefined" else metadata

    @property
    def class_indices(self) -> Array | None:
        return self.y if self.is_classification else None

    @property
    def split_groups(self) -> Array | None:
        """Ids that no split may separate: `groups` and duplicates combined."""
        return self.groups if self.duplicate_groups is None else self.duplicate_groups

    @property
    def time_order_key(self) -> Array:
        """The time of each row, or its position if the data has no time column."""
        return np.arange(len(self)) if self.times is None else self.times

    def resolve_spatial_sampling(self, section: SamplingSection) -> Literal["block", "field"] | None:
        """Return the spatial unit that `section` holds out, or None if it does not sample spatially."""
        if section.sampling == "fields" and self.field_indices is None:
            raise InputError(
                'sampling = "fields" needs a scene with classes or polygons; use `groups`, or "blocks"'
            )
        if section.requests_spatial_sampling and self.coordinates is None:
            raise InputError("spatial blocks need a scene, or `coordinates` under [data]")
        if section.requests_spatial_sampling and self.groups is not None:
            raise InputError(
                "spatial blocks and `groups` both define which rows stay together; use one of them"
            )
        if self.coordinates is None or self.groups is not None or not section.allows_spatial_sampling:
            return None
        return "field" if section.sampling == "fields" else "block"

    def resolve_geometry(self, section: SamplingSection) -> BlockGeometry:
        block, buffer = self.default_blocks
        assert not isinstance(section.block, str) and not isinstance(
            section.buffer, str
        )  # "auto" is resolved.
        return section.block or block, buffer if section.buffer is None else section.buffer

    def resolve_groups(self, section: SamplingSection) -> Array | None:
        """Return the units that `section` holds out whole: fields, blocks or `split_groups`."""
        spatial_unit = self.resolve_spatial_sampling(section)
        if spatial_unit == "block" and self.coordinates is not None:
            anchors = self.coordinates if self.block_anchors is None else self.block_anchors
            return assign_blocks(anchors, self.resolve_geometry(section)[0])
        return self.field_indices if spatial_unit else self.split_groups

    def resolve_group_kind(self, section: ValidationSection) -> GroupKind | None:
        """Return what the ids of `resolve_groups` identify."""
        if self.groups is not None:
            return "group"
        if spatial_unit := self.resolve_spatial_sampling(section):
            return spatial_unit
        return None if self.duplicate_groups is None else "duplicate"

    def require_units(self, min_count: int, setting: str) -> None:
        """Raise an InputError that names `setting` if there are fewer than `min_count` rows or groups."""
        groups = self.split_groups
        count = len(self) if groups is None else len(np.unique(groups))
        if count >= min_count:
            return
        unit = "rows" if self.groups is None else "groups"
        message = f"{setting} needs at least {min_count} {unit}, and there are {count}"
        if self.duplicate_groups is not None:
            message += (
                ' once duplicate rows are kept together; set duplicates = "ignore" under [validation] if '
                "they are independent observations"
            )
        raise InputError(message)
