"""`MapRequest`: the files that `predict` derives from a scene, besides those of --output."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

from hpcval.engine.errors import InputError

GEOTIFF_SUFFIXES = (".tif", ".tiff")
SUFFIXES_BY_OPTION = {
    "uncertainty": GEOTIFF_SUFFIXES,
    "applicability": GEOTIFF_SUFFIXES,
    "areas": (".csv",),
    "figure": (".pdf", ".png", ".svg"),
}


@dataclass(frozen=True)
class MapRequest:
    """Each field is named after its command-line option."""

    uncertainty: Path | None = None
    applicability: Path | None = None
    areas: Path | None = None
    figure: Path | None = None

    @classmethod
    def from_options(cls, options: Sequence[str]) -> Self:
        """Parse the result of `to_options`, and ignore other options."""
        values = dict(option.partition("=")[::2] for option in options)
        return cls(
            *(Path(text) if (text := values.get(f"--{field.name}")) else None for field in fields(cls))
        )

    def to_options(self) -> list[str]:
        return [f"--{name}={path.absolute()}" for name, path in self.paths.items()]

    @property
    def paths(self) -> dict[str, Path]:
        """The requested files, by option name."""
        return {name: path for name, path in asdict(self).items() if path}

    def check_suffixes(self) -> None:
        for name, path in self.paths.items():
            if path.suffix.lower() not in (suffixes := SUFFIXES_BY_OPTION[name]):
                raise InputError(f"{path}: the file name of --{name} must end in {' or '.join(suffixes)}")


NO_MAP_REQUEST = MapRequest()
