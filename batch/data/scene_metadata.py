"""What a training scene's files declare about bands and classes, against which later files are matched."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Tile(NamedTuple):
    """A pixel grid. The fields are those of `Schema`."""

    shape: tuple[int, int]
    crs: str
    transform: tuple[float, ...]
    row_offset: int = 0
    """The tile's first row in the image, in which several tiles lie below each other."""


@dataclass(frozen=True)
class SceneMetadata:
    band_indices: tuple[int, ...]
    """The band of the training cube that each feature holds."""
    band_names: tuple[str, ...]
    """The name of each band of the cube, including dropped bands; empty if the file declares none."""
    wavelengths: tuple[float, ...]
    """The centre wavelength of each band in nanometres; empty if the file declares none."""
    class_names: Mapping[str, str]
    """The name that the label map declares for each pixel value."""
    tiles: tuple[Tile, ...] = ()
    """Empty unless the image consists of several tiles."""

    def to_record(self) -> dict[str, Any]:
        """Return the JSON record. Its keys are part of the store format."""
        return {
            "band_indices": list(self.band_indices),
            "band_names": list(self.band_names),
            "wavelengths": list(self.wavelengths),
            "class_names": dict(self.class_names),
            **({"tiles": [list(tile) for tile in self.tiles]} if self.tiles else {}),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> SceneMetadata:
        return cls(
            band_indices=tuple(record["band_indices"]),
            band_names=tuple(record["band_names"]),
            wavelengths=tuple(record["wavelengths"]),
            class_names=record["class_names"],
            tiles=tuple(
                Tile(tuple(shape), crs, tuple(transform), row_offset)
                for shape, crs, transform, row_offset in record.get("tiles", ())
            ),
        )
