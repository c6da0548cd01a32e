"""Saving of figures as PNG, PDF and SVG files."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.common.output_files import open_output
from hpcval.batch.output.report.chart_figures import draw_charts
from hpcval.engine.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_FORMATS = ("png", "pdf", "svg")


def encode_figure(figure: Figure, image_format: str) -> bytes:
    """Return the file contents. In SVG and PDF, text remains editable."""
    from matplotlib import rc_context

    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Data has no positive values")
        figure.savefig(buffer, format=image_format, dpi=200)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    """Save `figure` in the format that the suffix of `path` names."""
    image_format = path.suffix[1:].lower()
    if image_format not in IMAGE_FORMATS:
        raise InputError(f"{path}: a plot's file name must end in .png, .pdf or .svg")
    write_output_file(path, encode_figure(figure, image_format))


def save_charts(charts: Sequence[Chart], path: Path) -> None:
    save_figure(draw_charts(*charts), path)


def write_output_file(path: Path, content: bytes) -> None:
    """Write `content` to `path`, creating its parent directories."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}; choose another path") from None
    with open_output(path) as output_path:
        output_path.write_bytes(content)
