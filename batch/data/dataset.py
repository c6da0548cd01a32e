"""`Dataset`: parsed labelled data, with its content key and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xxhash

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.data.schema import Schema
from hpcval.engine.rows import Array, Arrays, Rows


@dataclass(frozen=True, eq=False)
class Dataset:
    key: str
    """A hash of the parsed content."""
    rows: Rows
    """All labelled rows in file order; for a scene, the labelled pixels in row-major order."""
    schema: Schema
    notes: tuple[str, ...]
    """Messages for the user about what the reader skipped or inferred."""
    coordinates: Array | None
    """Shape (row_count, 2). For a scene, the pixel's row and column."""
    times: Array | None
    """Shape (row_count,)."""
    source_indices: Array
    """Shape (row_count,): each row's index among the file's data rows or the scene's pixels."""
    source_row_count: int = 0
    """The number of data rows or pixels in the file, labelled or not."""
    image_key: str = ""
    """Scene: the key of the cube that contains the pixels."""
    file_name: str = ""
    """The name of the file that the dataset was first read from."""
    unsaved_cubes: Arrays = field(default_factory=dict)
    """Scene: the required cubes that are not in the store, by image key."""
    unsaved_references: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Scene: like `unsaved_cubes`, for images so large that the store only names their files."""
    polygon_indices: Array | None = None
    """Scene with vector labels: each pixel's polygon or point, shape (row_count,)."""
    identifiers: Array | None = None
    """Shape (row_count,): a checksum of an identifier column. It is not part of the key."""

    @property
    def file_row_indices(self) -> Array:
        """Like `source_indices`, but counting rows of empty cells too, as pandas and R do."""
        offsets = self.schema.empty_row_offsets
        return np.asarray(self.source_indices + np.searchsorted(offsets, self.source_indices, side="right"))

    def with_content_key(self) -> Dataset:
        """Return a copy whose `key` is the hash of the arrays and of their meaning."""
        schema, arrays = self.schema, self.to_arrays()
        arrays.pop("identifiers", None)
        meaning = [
            schema.column_names,
            schema.first_index,
            schema.level_names,
            schema.labels,
            schema.image_key,
        ]
        array_hashes = [[name, hash_array(arrays[name])] for name in sorted(arrays)]
        return replace(
            self, key=hash_values(self._describe_content(), meaning, schema.group_names, *array_hashes)
        )

    def to_record(self) -> dict[str, Any]:
        """Return the JSON record. Its keys are part of the store format."""
        return {"content": self._describe_content(), "origin": self.file_name, **self.to_pointer_record()}

    def to_pointer_record(self) -> dict[str, Any]:
        """Return the key, and the part of the record that may differ between files with equal content."""
        return {"key": self.key, "schema": self.schema.to_record(), "notes": self.notes}

    def to_arrays(self) -> Arrays:
        """Return the arrays by their stored names."""
        rows, x = self.rows, self.rows.x
        arrays: dict[str, Any] = {
            "y": rows.y,
            "groups": rows.groups,
            "weights": rows.weights,
            "auxiliary": rows.auxiliary,
            "coordinates": self.coordinates,
            "times": self.times,
            "source_rows": self.source_indices,
            "identifiers": self.identifiers,
            "polygons": self.polygon_indices,
        }
        if isinstance(x, np.ndarray):
            arrays["x"] = x
        else:
            arrays |= {"x/data": x.data, "x/indices": x.indices, "x/indptr": x.indptr}
        return {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], arrays: Arrays) -> Dataset:
        content = record["content"]
        x: Any = arrays.get("x")
        if x is None:
            from scipy.sparse import csr_array

            x = csr_array(
                (arrays["x/data"], arrays["x/indices"], arrays["x/indptr"]), shape=tuple(content["shape"])
            )
        rows = Rows(
            x,
            arrays["y"],
            classes=tuple(content["classes"]),
            levels=tuple(content["levels"]),
            groups=arrays.get("groups"),
            weights=arrays.get("weights"),
            auxiliary=arrays.get("auxiliary"),
            auxiliary_levels=tuple(content["auxiliary_levels"]),
        )
        return cls(
            key=record["key"],
            rows=rows,
            schema=Schema.from_record(record["schema"]),
            notes=tuple(record["notes"]),
            coordinates=arrays.get("coordinates"),
            times=arrays.get("times"),
            source_indices=arrays["source_rows"],
            source_row_count=content["file_rows"],
            image_key=content["image"],
            file_name=record["origin"],
            identifiers=arrays.get("identifiers"),
            polygon_indices=arrays.get("polygons"),
        )

    def _describe_content(self) -> dict[str, Any]:
        return {
            "classes": self.rows.classes,
            "levels": self.rows.levels,
            "auxiliary_levels": self.rows.auxiliary_levels,
            "shape": self.rows.x.shape,
            "image": self.image_key,
            "file_rows": self.source_row_count,
        }


def hash_array(array: Array) -> str:
    """Hash a large array with XXH3. SHA-256 is ten times slower, and would take as long as parsing."""
    return hash_values(
        array.dtype.str, array.shape, xxhash.xxh3_128_hexdigest(np.ascontiguousarray(array).data)
    )
