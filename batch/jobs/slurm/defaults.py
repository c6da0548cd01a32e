"""Defaults for the [slurm] table from the site file, the user's file and SBATCH_ variables."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field

from hpcval.batch.config.base_section import Section
from hpcval.batch.config.run_file import Run
from hpcval.batch.config.section_validation import validate_section
from hpcval.batch.config.slurm_section import SlurmSection
from hpcval.batch.config.toml_files import read_text
from hpcval.batch.jobs.slurm.environment import KEY_BY_SBATCH_VARIABLE
from hpcval.engine.errors import InputError

SITE_VARIABLE = "HPCVAL_SITE"


class DefaultsFile(Section):
    """The content of the site file or of a user's defaults file."""

    poll_seconds: float = Field(0, ge=0)
    """The minimum interval between two queue queries by one user on one host."""
    slurm: SlurmSection = Field(default_factory=SlurmSection)


def list_defaults_files() -> list[Path]:
    """Return the site file if one is configured, then the user's defaults file if it exists."""
    paths = []
    if site_file := os.environ.get(SITE_VARIABLE):
        paths.append(Path(site_file))
    user_file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "hpcval", "defaults.toml")
    if os.access(user_file, os.F_OK):
        paths.append(user_file)
    return paths


def read_defaults(path: Path) -> DefaultsFile:
    try:
        return validate_section(DefaultsFile, tomllib.loads(read_text(path)), path)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from None


def read_min_poll_seconds() -> float:
    return max((read_defaults(path).poll_seconds for path in list_defaults_files()), default=0)


def merge_defaults(run: Run, *overrides: SlurmSection) -> SlurmSection:
    """Merge the site file, the user's file, SBATCH_ variables, the run file and `overrides`.

    A later layer takes precedence, and the value "" unsets a key.
    """
    variables = {
        key: os.environ[name] for name, key in KEY_BY_SBATCH_VARIABLE.items() if os.environ.get(name)
    }
    layers = [read_defaults(path).slurm for path in list_defaults_files()]
    layers += [
        validate_section(SlurmSection, variables, Path("the SBATCH_ variables")),
        run.config.slurm,
        *overrides,
    ]
    merged: dict[str, Any] = {}
    for layer in layers:
        merged |= layer.model_dump(exclude_none=True)
    return SlurmSection(**{key: value for key, value in merged.items() if value != ""})
