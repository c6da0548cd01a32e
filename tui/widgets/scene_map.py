"""Render a map of a scene with characters, beside its legend."""

import string
from collections.abc import Sequence

import numpy as np
from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from hpcval.batch.data.scenes.rendering import TEST_COLOUR, LabelImage
from hpcval.batch.output.escaping import escape_unprintable
from hpcval.tui.widgets.abbreviation import abbreviate_names

CLASS_LETTERS = " " + string.ascii_uppercase + string.ascii_lowercase + string.digits
LETTER_COLORS = ("default", "cyan", "yellow", "green", "magenta", "red")
MIN_LABEL_LENGTH = 10
MAX_LABEL_LENGTH = 28
MIN_COLOR_COUNT = 256
MIN_CAPTION_WIDTH = 36


def needs_letters(has_unicode: bool, color_count: int) -> bool:
    return not has_unicode or color_count < MIN_COLOR_COUNT


def render_scene_map(
    scene_map: LabelImage, use_letters: bool, width: int, height: int, captions: Sequence[RenderableType] = ()
) -> RenderableType:
    """Render two pixels per character as coloured half blocks, or the upper pixel as a letter.

    `captions` precede the legend.
    """
    labels = abbreviate_names([escape_unprintable(name) for name in scene_map.names], MAX_LABEL_LENGTH)
    side_width = max(MIN_CAPTION_WIDTH if captions else 0, *map(len, labels)) + 4
    pixels = scene_map.downsample(max(2, 2 * height), max(2, width - side_width)).image
    pixels = np.pad(pixels, ((0, len(pixels) % 2), (0, 0)))
    hex_colors = ["#{:02x}{:02x}{:02x}".format(*color) for color in scene_map.colours]

    def format_cell(upper_index: int, lower_index: int) -> tuple[str, str]:
        if not use_letters:
            return "▀", f"{hex_colors[upper_index]} on {hex_colors[lower_index]}"
        index = upper_index or lower_index
        if scene_map.colours[index] == TEST_COLOUR:
            return "·", "dim"
        letter = CLASS_LETTERS[index] if index < len(CLASS_LETTERS) else "?"
        return letter, LETTER_COLORS[index % len(LETTER_COLORS)]

    lines = (
        Text.assemble(*map(format_cell, upper_row, lower_row, strict=True))
        for upper_row, lower_row in zip(pixels[::2], pixels[1::2], strict=True)
    )
    indices = np.unique(scene_map.image)
    fits_one_column = len(indices) + 3 * len(captions) <= height
    if not fits_one_column:  # Leave room for two columns.
        labels = abbreviate_names(labels, max(MIN_LABEL_LENGTH, (width - pixels.shape[1]) // 2 - 4))
    legend_items = [Text.assemble(format_cell(index, index), " ", labels[index]) for index in indices]
    legend = Text("\n").join(legend_items) if fits_one_column else Columns(legend_items, (0, 2))
    layout = Table.grid(padding=(0, 2, 0, 0), expand=True)
    layout.add_column(width=pixels.shape[1], no_wrap=True)
    layout.add_column(ratio=1)
    layout.add_row(Text("\n").join(lines), Group(*captions, legend))
    return layout
