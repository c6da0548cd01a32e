"""The square neighbourhoods of a scene's pixels, cut from a table of pixels when they are needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class PatchMatrix:
    """A matrix whose row is a patch in (row, column, feature) order. Overlapping patches share their pixels.

    It has the row indexing, `astype` and `toarray` of a sparse matrix, and takes the place of `Rows.x` for
    families with `accepts_patches`. Its constructors return `Any`, so that other code need not know it.
    """

    pixels: NDArray[Any]
    """Shape (pixel_count, feature_count), in raster order. A pixel outside the image is NaN until imputed."""
    row_starts: NDArray[Any]
    """The index in `pixels` of the leftmost pixel of each row of each patch, shape (patch_count, side)."""

    @classmethod
    def from_padded_image(cls, image: NDArray[Any], side: int) -> Any:
        """Return every whole patch of `image`, shape (height, width, feature_count), in raster order."""
        height, width, feature_count = image.shape
        corners = np.arange(height - side + 1)[:, None] * width + np.arange(width - side + 1)
        return cls(image.reshape(-1, feature_count), corners.reshape(-1, 1) + np.arange(side) * width)

    @classmethod
    def from_centres(
        cls,
        centre_indices: NDArray[Any],
        image_shape: tuple[int, int],
        side: int,
        read_pixels: Callable[[NDArray[Any]], NDArray[Any]],
    ) -> Any:
        """Return the patches around the flat `centre_indices`.

        `read_pixels` is called once, with the ascending flat indices of the pixels that some patch contains.
        """
        (height, width), radius = image_shape, side // 2
        padded_width = width + 2 * radius
        centre_rows, centre_columns = np.divmod(centre_indices.astype(np.int64), width)
        padded_starts = (centre_rows[:, None] + np.arange(side)) * padded_width + centre_columns[:, None]
        padded_indices = np.unique(np.unique(padded_starts)[:, None] + np.arange(side))
        rows, columns = (positions - radius for positions in np.divmod(padded_indices, padded_width))
        inside_mask = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        values = read_pixels((rows * width + columns)[inside_mask])
        pixels = np.full((len(padded_indices), values.shape[1]), np.nan)
        pixels[inside_mask] = values
        return cls(pixels, np.searchsorted(padded_indices, padded_starts))

    @classmethod
    def from_disjoint_patches(cls, pixels: Any, side: int) -> Any:
        """Return the patches that `pixels` holds one after the other, each in raster order."""
        return cls(pixels, np.arange(0, len(pixels), side).reshape(-1, side))

    @classmethod
    def concatenate(cls, matrices: Sequence[Any]) -> Any:
        offsets = np.cumsum([0, *(len(matrix.pixels) for matrix in matrices)])
        row_starts = [matrix.row_starts + offset for matrix, offset in zip(matrices, offsets, strict=False)]
        return cls(np.concatenate([matrix.pixels for matrix in matrices]), np.concatenate(row_starts))

    @property
    def side(self) -> int:
        return int(self.row_starts.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.side**2 * self.pixels.shape[1]

    @property
    def size(self) -> int:
        """The number of stored values."""
        return self.pixels.size + self.row_starts.size

    def __len__(self) -> int:
        return len(self.row_starts)

    def __getitem__(self, row_indices: NDArray[Any] | slice) -> PatchMatrix:
        return replace(self, row_starts=self.row_starts[row_indices])

    def with_pixels(self, pixels: Any) -> Any:
        """Return the same patches of `pixels`, which has other features."""
        return replace(self, pixels=pixels)

    def astype(self, dtype: type) -> PatchMatrix:
        return replace(self, pixels=self.pixels.astype(dtype))

    def list_pixel_indices(self) -> NDArray[Any]:
        """Return the indices in `pixels` of each patch, shape (patch_count, side * side)."""
        indices: NDArray[Any] = self.row_starts[:, :, None] + np.arange(self.side)
        return indices.reshape(len(self), self.side**2)

    def toarray(self) -> NDArray[Any]:
        patches: NDArray[Any] = self.pixels.take(self.list_pixel_indices(), axis=0)
        return patches.reshape(self.shape)


def count_input_columns(x: Any) -> int:
    """Return the number of features of a patch's pixel, or of a row of an ordinary matrix."""
    return int((x.pixels if isinstance(x, PatchMatrix) else x).shape[1])


def get_centre_pixels(x: Any) -> Any:
    """Return the features of each patch's own pixel, or `x` itself if it is an ordinary matrix."""
    return x.pixels[x.row_starts[:, x.side // 2] + x.side // 2] if isinstance(x, PatchMatrix) else x
