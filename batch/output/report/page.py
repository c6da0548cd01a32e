"""What every report shares: its templates' environment, and the writing of the page and its plots."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hpcval.batch.output.escaping import escape_unprintable
from hpcval.batch.output.report.figure_files import encode_figure, save_figure, write_output_file
from hpcval.batch.output.report.report_plots import ReportPlot
from hpcval.engine.errors import InputError


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's file name must end in .html")


def render_page(template_name: str, **variables: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_unprintable(value) if type(value) is str else value,
    )
    return environment.get_template(template_name).render(**variables)


def write_page(
    html: str, path: Path, plots: Sequence[ReportPlot], image_formats: Sequence[str]
) -> list[Path]:
    """Write `html` to `path`, and each plot in `image_formats` to the directory `<stem>-plots`.

    Return the paths of the files, the page first.
    """
    write_output_file(path, html.encode())
    output_paths, plot_directory = [path], path.with_name(f"{path.stem}-plots")
    for image_format in image_formats:
        for number, plot in enumerate(plots, 1):
            output_paths.append(plot_directory / plot.format_file_name(number, image_format))
            save_figure(plot.figure, output_paths[-1])
    return output_paths


def encode_plot(plot: ReportPlot) -> tuple[ReportPlot, str]:
    """Return `plot` with its data URI."""
    return plot, f"data:image/svg+xml;base64,{base64.b64encode(encode_figure(plot.figure, 'svg')).decode()}"
