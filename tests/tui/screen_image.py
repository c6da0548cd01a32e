"""Render a terminal screen as an image, with a typical terminal palette and matplotlib's bundled font."""

from functools import cache
from itertools import product
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.color import blend_rgb
from rich.console import Console
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from hpcval.batch.output.terminal.text_chart import BRAILLE_BASE, BRAILLE_DOT_BITS

CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 10
"""In pixels."""
NORMAL_COLORS = "15171c ef6b73 7ccf7c e5c07b 3f6fc4 8a55a8 56b6c2 d7dae0"
BRIGHT_COLORS = "5c6370 ef6b73 7ccf7c fae16e 3f6fc4 8a55a8 56b6c2 ffffff"
THEME = TerminalTheme(
    background=(24, 26, 32),
    foreground=(215, 218, 224),
    normal=[tuple(bytes.fromhex(color)) for color in NORMAL_COLORS.split()],
    bright=[tuple(bytes.fromhex(color)) for color in BRIGHT_COLORS.split()],
)
BLOCK_FRACTIONS = {"█": 1, "▀": 0.5}
"""The fraction of the cell that each block fills from the top. The font's glyphs would leave gaps."""


def render_screen_image(screen, column_count):
    """Return an image of `screen`, which is text with ANSI codes as printed by `tmux capture-pane -e`."""
    lines, console = Text.from_ansi(screen.removesuffix("\n")).split(allow_blank=True), Console()
    size = column_count * CELL_WIDTH + 2 * MARGIN, len(lines) * CELL_HEIGHT + 2 * MARGIN
    image = Image.new("RGB", size, THEME.background_color)
    for line_index, line in enumerate(lines):
        left, top = MARGIN, MARGIN + line_index * CELL_HEIGHT
        for text, style, _ in line.render(console):
            for character in text:
                image.paste(_render_cell(character, style or Style()), (left, top))
                left += CELL_WIDTH * cell_len(character)
    return image.quantize(256, dither=Image.Dither.NONE)


@cache
def _render_cell(character, style):
    foreground = style.color.get_truecolor(THEME) if style.color else THEME.foreground_color
    background = style.bgcolor.get_truecolor(THEME, False) if style.bgcolor else THEME.background_color
    if style.dim:
        foreground = blend_rgb(foreground, background, 0.4)
    if style.reverse:
        foreground, background = background, foreground
    cell = Image.new("RGB", (CELL_WIDTH, CELL_HEIGHT), background)
    draw = ImageDraw.Draw(cell)
    if character in BLOCK_FRACTIONS:
        draw.rectangle((0, 0, CELL_WIDTH, CELL_HEIGHT * BLOCK_FRACTIONS[character] - 1), foreground)
    elif 0 <= (dot_mask := ord(character) - BRAILLE_BASE) < 256:
        for row, column in product(range(4), range(2)):
            x, y = 1 + column * CELL_WIDTH / 2, 1 + row * CELL_HEIGHT / 4
            draw.rectangle(
                (x, y, x + 1, y + 1), foreground if dot_mask & BRAILLE_DOT_BITS[row][column] else background
            )
    else:
        draw.text((0, 0), character, foreground, _load_font(bool(style.bold)))
    if style.underline:
        draw.line((0, CELL_HEIGHT - 2, CELL_WIDTH, CELL_HEIGHT - 2), foreground)
    return cell


@cache
def _load_font(is_bold):
    name = "DejaVuSansMono-Bold.ttf" if is_bold else "DejaVuSansMono.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), 15)
