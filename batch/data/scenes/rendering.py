"""Indexed-colour images of a scene for reports and the TUI: ground truth, folds and predictions."""

import colorsys
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hpcval.batch.data.dataset import Dataset
from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import SplitTable

Colour = tuple[int, int, int]

BACKGROUND_COLOUR: Colour = (0, 0, 0)
TEST_COLOUR: Colour = (255, 255, 255)
BUFFER_COLOUR: Colour = (90, 90, 90)
TRAINING_COLOUR: Colour = (170, 170, 170)
APPLICABILITY_COLOURS: tuple[Colour, Colour] = ((190, 215, 235), (213, 94, 0))
BIN_COLOURS: tuple[Colour, ...] = (
    *((68, 1, 84), (72, 40, 120), (62, 73, 137), (49, 104, 142), (38, 130, 142)),
    *((31, 158, 137), (53, 183, 121), (110, 206, 88), (181, 222, 43), (253, 231, 37)),
)
"""The colours of a continuous value: evenly spaced samples of viridis."""
TABLE_MAP_SIDE = 48
"""The number of cells along the longer side of the map of a table that has coordinates."""
MAX_SPARSE_FRACTION = 0.05
"""An image with fewer pixels outside the background keeps all of them visible when it is downsampled."""

type ValueRange = tuple[float, float]


@dataclass(frozen=True, eq=False)
class LabelImage:
    image: Array
    """Shape (height, width): each pixel's index in `names` and `colours`. Index 0 is the background."""
    names: tuple[str, ...]
    colours: tuple[Colour, ...]

    def to_rgb(self) -> Array:
        """Return uint8 values of shape (height, width, 3)."""
        pixels: Array = np.array(self.colours, np.uint8)[self.image]
        return pixels

    def build_legend(self) -> list[tuple[str, Colour]]:
        """Return the name and the colour of each index that occurs in the image."""
        return [(self.names[index], self.colours[index]) for index in np.unique(self.image).tolist()]

    def downsample(self, max_height: int, max_width: int) -> LabelImage:
        """Return a nearest-neighbour reduction that fits the limits and keeps the aspect ratio."""
        step = max(1, self.image.shape[0] / max_height, self.image.shape[1] / max_width)
        row_indices, column_indices = (
            ((np.arange(max(1, int(length / step))) + 0.5) * min(length, step)).astype(int)
            for length in self.image.shape
        )
        image = self.image[np.ix_(row_indices, column_indices)]
        if np.count_nonzero(self.image) < MAX_SPARSE_FRACTION * self.image.size:
            rows, columns = np.nonzero(self.image)
            reduced_rows = rows * image.shape[0] // self.image.shape[0]
            reduced_columns = columns * image.shape[1] // self.image.shape[1]
            image[reduced_rows, reduced_columns] = self.image[rows, columns]
        return replace(self, image=image)

    def to_png(self) -> bytes:
        from PIL import Image

        if len(self.colours) > 256:
            image = Image.fromarray(self.to_rgb())
        else:
            image = Image.fromarray(self.image.astype(np.uint8, copy=False))
            image.putpalette([channel for colour in self.colours for channel in colour])
        image.save(stream := io.BytesIO(), "PNG")
        return stream.getvalue()


def build_palette(colour_count: int) -> tuple[Colour, ...]:
    """Return hues a golden angle apart, in three tones, so that consecutive classes look different."""
    tones = ((0.5, 0.85), (0.72, 0.8), (0.33, 0.7))
    hues = ((0.58 + index * (3 - math.sqrt(5)) / 2) % 1 for index in range(colour_count))
    return tuple(_convert_hls(hue, *tones[index % 3]) for index, hue in enumerate(hues))


def find_value_range(values: Array) -> ValueRange:
    """Return the extremes of `values`, ignoring NaN."""
    present = values[~np.isnan(values)]
    return (float(present.min()), float(present.max())) if len(present) else (0, 0)


def render_values(values: Array, classes: Sequence[str], value_range: ValueRange | None = None) -> LabelImage:
    """Render `values`: class indices with -1 for none or, without `classes`, numbers with NaN for none.

    Numbers are binned over `value_range`, by default their own. The outer bins are open-ended.
    """
    if classes:
        image = (values + 1).astype(np.min_scalar_type(len(classes) + 1))
        return LabelImage(image, ("no data", *classes), (BACKGROUND_COLOUR, *build_palette(len(classes))))
    edges = np.linspace(*value_range or find_value_range(values), len(BIN_COLOURS) + 1)[1:-1]
    image = np.ones(values.shape, np.uint8)
    for edge in edges:
        image += values > edge
    image[np.isnan(values)] = 0
    labels = _format_edges(edges)
    names = (f"up to {labels[0]}", *map(" to ".join, pairwise(labels)), f"over {labels[-1]}")
    return LabelImage(image, ("no data", *names), (BACKGROUND_COLOUR, *BIN_COLOURS))


def render_applicability(dissimilarity: Array, threshold: float) -> LabelImage:
    image = (dissimilarity <= threshold) + np.uint8(2) * (dissimilarity > threshold)
    return LabelImage(image, ("no data", "inside", "outside"), (BACKGROUND_COLOUR, *APPLICABILITY_COLOURS))


def render_ground_truth(
    dataset: Dataset, hidden_indices: Array | None = None, value_range: ValueRange | None = None
) -> LabelImage:
    """Render the labels. The dataset's pixels at `hidden_indices` show their position but not their label."""
    rows, visible_mask = dataset.rows, np.ones(len(dataset.rows), bool)
    if hidden_indices is not None:
        visible_mask[hidden_indices] = False
    visible = render_values(rows.y[visible_mask], rows.classes, value_range)
    image = np.zeros(dataset.schema.shape, visible.image.dtype)
    image.ravel()[dataset.source_indices] = len(visible.names)
    image.ravel()[dataset.source_indices[visible_mask]] = visible.image
    names = ("unlabelled", *visible.names[1:], "test (hidden)")
    return LabelImage(image, names, (*visible.colours, TEST_COLOUR))


def render_folds(
    dataset: Dataset, non_test_indices: Array, splits: SplitTable, test_indices: Array | None = None
) -> LabelImage:
    """Render the fold that validates each pixel in the first repeat. `splits` indexes `non_test_indices`."""
    fold_indices = np.flatnonzero(splits.repeat_indices == splits.repeat_indices[0]).tolist()
    fold_names = [f"fold {index + 1}" for index in range(len(fold_indices))]
    names = ("unlabelled", "buffer", "test", "training", *fold_names)
    codes = np.full(len(dataset.rows), names.index("buffer"))
    if test_indices is not None:
        codes[test_indices] = names.index("test")
    codes[non_test_indices[splits.get_training_indices(fold_indices[0])]] = names.index("training")
    for code, fold_index in enumerate(fold_indices, len(names) - len(fold_names)):
        codes[non_test_indices[splits.get_validation_indices(fold_index)]] = code
    shape, pixel_indices = _locate_rows(dataset)
    image = np.zeros(shape, np.min_scalar_type(len(names)))
    image.ravel()[pixel_indices] = codes
    fixed_colours = (BACKGROUND_COLOUR, BUFFER_COLOUR, TEST_COLOUR, TRAINING_COLOUR)
    return LabelImage(image, names, (*fixed_colours, *build_palette(len(fold_indices))))


def _locate_rows(dataset: Dataset) -> tuple[tuple[int, int], Array]:
    """Return an image's shape and each row's flat index in it. A table's second coordinate points up."""
    if dataset.schema.is_scene or (coordinates := dataset.coordinates) is None:
        return dataset.schema.shape, dataset.source_indices
    offsets = coordinates - coordinates.min(axis=0)
    columns, rows = np.rint(offsets * (TABLE_MAP_SIDE - 1) / (offsets.max() or 1)).astype(int).T
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    return (height, width), (height - 1 - rows) * width + columns


def _format_edges(edges: Array) -> list[str]:
    """Return evenly spaced `edges` with the digits that tell neighbours apart."""
    step = edges[1] - edges[0]
    decimal_count = 1 - math.floor(math.log10(step)) if step > 0 else 3
    return [f"{round(edge, decimal_count):.10g}" for edge in edges.tolist()]


def _convert_hls(hue: float, lightness: float, saturation: float) -> Colour:
    red, green, blue = (round(255 * channel) for channel in colorsys.hls_to_rgb(hue, lightness, saturation))
    return red, green, blue
