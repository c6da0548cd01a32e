"""The options of `predict` and `submit --predict` that name a scene's further outputs."""

from pathlib import Path
from typing import Annotated

import typer

UncertaintyPath = Annotated[
    Path | None, typer.Option(metavar="FILE.TIF", help="Scenes: map the entropy of the class probabilities.")
]
ApplicabilityPath = Annotated[
    Path | None,
    typer.Option(metavar="FILE.TIF", help="Scenes: map where the pixels resemble the training data."),
]
AreasPath = Annotated[
    Path | None,
    typer.Option(metavar="FILE.CSV", help="Scenes: write the area of each class, with intervals."),
]
FigurePath = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Scenes: draw the maps with a legend and scale bar; PDF, PNG or SVG."),
]
