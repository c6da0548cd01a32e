"""The meaning of a dataset's columns, which determines how test and prediction files are read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.feature_statistics import FeatureStatistics
from hpcval.batch.data.scene_metadata import SceneMetadata

DatasetKind = Literal["table", "libsvm", "array", "scene"]


@dataclass(frozen=True, kw_only=True)
class Schema:
    kind: DatasetKind
    section: DataSection
    """The options that the training file was read with. Columns appear under their names in that file."""
    feature_count: int = 0
    column_names: tuple[str, ...] = ()
    """The names of the features; empty if the file only numbers them."""
    level_names: tuple[tuple[str, ...], ...] = ()
    """The levels of each feature, `()` for a numeric one; empty if all features are numeric."""
    date_feature_names: tuple[str, ...] = ()
    """The features that are written as dates, and read as Unix time."""
    labels: tuple[str, ...] = ()
    """The class labels as written in the file."""
    classes: tuple[str, ...] = ()
    """The display name of each class: its label, unless `class_names` renames it."""
    group_names: tuple[str, ...] = ()
    is_sparse: bool = False
    feature_statistics: FeatureStatistics | None = None
    """Only in a final model's schema. Without it, the values of a file to predict are not checked."""

    first_index: int = 1
    """LIBSVM text: the index of the first feature."""
    unnamed_column_count: int = 0
    """Table without a header: the number of columns, which are matched by position."""
    decimal_mark: str | None = None
    """Table: the configured or detected decimal mark."""
    empty_row_offsets: tuple[int, ...] = ()
    """Table: for each skipped row of empty cells, the number of data rows before it."""
    variable_name: str = ""
    """Array file: the variable that holds the features."""
    row_shape: tuple[int, ...] = ()
    """Array: the shape of a row before flattening, if it has several axes."""

    image_key: str = ""
    """Scene: the key of the training cube in the store."""
    shape: tuple[int, int] = (0, 0)
    """Scene: `(height, width)` in pixels."""
    crs: str = ""
    """Scene: the coordinate reference system as WKT; empty if it has none."""
    transform: tuple[float, ...] = ()
    """Scene: `(a, ..., f)` with x = a column + b row + c and y = d column + e row + f, if georeferenced."""
    band_count: int = 0
    """Scene: the number of bands in the file, including dropped bands."""
    bands_first: bool = False
    """Scene in an array file: whether the axis order is (band, row, column)."""
    scene_metadata: SceneMetadata | None = None
    """Scene: what the files declare. None in a record of a version that read raw digital numbers."""

    @property
    def feature_names(self) -> tuple[str, ...]:
        indices = range(self.first_index, self.first_index + self.feature_count)
        return self.column_names or tuple(map(str, indices))

    @property
    def level_counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.level_names))

    @property
    def is_scene(self) -> bool:
        return self.kind == "scene"

    @property
    def target_name(self) -> str:
        return str(self.section.target)

    def to_record(self) -> dict[str, Any]:
        """Return the JSON record. Its keys are part of the store format."""
        return {
            "kind": self.kind,
            "section": self.section.model_dump(mode="json"),
            "width": self.feature_count,
            "columns": list(self.column_names),
            "level_names": [list(levels) for levels in self.level_names],
            "labels": list(self.labels),
            "classes": list(self.classes),
            "group_names": list(self.group_names),
            "sparse": self.is_sparse,
            "first_index": self.first_index,
            "unnamed_columns": self.unnamed_column_count,
            "decimal": self.decimal_mark,
            "variable": self.variable_name,
            "image": self.image_key,
            "shape": list(self.shape),
            "crs": self.crs,
            "transform": list(self.transform),
            "bands": self.band_count,
            "bands_first": self.bands_first,
            **({"empty_rows": list(self.empty_row_offsets)} if self.empty_row_offsets else {}),
            **({"row_shape": list(self.row_shape)} if self.row_shape else {}),
            **({"date_features": list(self.date_feature_names)} if self.date_feature_names else {}),
            **({"statistics": self.feature_statistics.to_record()} if self.feature_statistics else {}),
            **({"scene": self.scene_metadata.to_record()} if self.scene_metadata else {}),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Schema:
        statistics = record.get("statistics")
        return cls(
            kind=record["kind"],
            section=DataSection.model_validate(record["section"]),
            feature_count=record["width"],
            column_names=tuple(record["columns"]),
            level_names=tuple(map(tuple, record["level_names"])),
            empty_row_offsets=tuple(record.get("empty_rows", ())),
            date_feature_names=tuple(record.get("date_features", ())),
            labels=tuple(record["labels"]),
            classes=tuple(record["classes"]),
            group_names=tuple(record["group_names"]),
            is_sparse=record["sparse"],
            feature_statistics=FeatureStatistics.from_record(statistics) if statistics else None,
            first_index=record["first_index"],
            unnamed_column_count=record["unnamed_columns"],
            decimal_mark=record["decimal"],
            variable_name=record["variable"],
            row_shape=tuple(record.get("row_shape", ())),
            image_key=record["image"],
            shape=tuple(record["shape"]),
            crs=record["crs"],
            transform=tuple(record["transform"]),
            band_count=record["bands"],
            bands_first=record["bands_first"],
            scene_metadata=SceneMetadata.from_record(record["scene"]) if "scene" in record else None,
        )
