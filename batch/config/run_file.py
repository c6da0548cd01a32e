"""Load a run file into a validated `Run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from hpcval.batch.common.paths import (
    DEFAULT_STORE_NAME,
    SHAPEFILE_SIDECAR_SUFFIXES,
    expand_glob,
    list_names,
    list_sidecars,
    resolve_path,
)
from hpcval.batch.config.base_section import Section
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.config.errors import ConfigError
from hpcval.batch.config.search_section import SearchSection
from hpcval.batch.config.search_spaces import parse_search_spaces
from hpcval.batch.config.section_validation import build_key_hints, validate_section
from hpcval.batch.config.sections import ResourcesSection, SelectSection, TestSection, ValidationSection
from hpcval.batch.config.slurm_section import SlurmSection
from hpcval.batch.config.study_section import StudySection
from hpcval.batch.config.toml_files import MAX_RUN_FILE_BYTES, parse_toml, read_text
from hpcval.engine.errors import InputError
from hpcval.engine.search.space import SearchSpace
from hpcval.engine.search.strategy import SearchStrategy

SINGLE_RUN_REQUIRED = (
    "is a benchmark of many runs, and this needs one; `hpcval extract RUN.TOML --dataset LABEL --method "
    "LABEL -o one.toml` writes the run file of one, which reuses the stored fits and model"
)


class RunConfig(Section):
    seed: int = Field(0, ge=0, lt=2**31)
    """The seed of all randomness except the test split."""
    store: str = DEFAULT_STORE_NAME
    """The directory for results. Every path is relative to the run file."""
    data: DataSection
    test: TestSection | None = None
    validation: ValidationSection = Field(default_factory=ValidationSection)
    preprocess: dict[str, Any] = Field(default_factory=dict)
    model: list[dict[str, Any]] = Field(min_length=1)
    search: SearchSection = Field(default_factory=SearchSection)
    select: SelectSection = Field(default_factory=SelectSection)
    study: StudySection = Field(default_factory=StudySection)
    resources: ResourcesSection = Field(default_factory=ResourcesSection)
    slurm: SlurmSection = Field(default_factory=SlurmSection)

    @model_validator(mode="before")
    @classmethod
    def _allow_gap_with_time(cls, document: Any) -> Any:
        """`gap` is checked against `scheme` before the data is read, so apply the default for `time` now."""
        match document:
            case {"data": {"time": _}, "validation": {"gap": _} as validation}:
                return {**document, "validation": {"scheme": "forward", **validation}}
        return document


@dataclass(frozen=True, eq=False)
class Run:
    """A run file that is valid as far as can be checked without its data."""

    path: Path
    text: str
    config: RunConfig
    search_spaces: Sequence[SearchSpace]
    """One for each [[model]] table."""
    store: Path
    stored_name: str = ""
    """The run's name in `store`, once it has been looked up."""
    input_versions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The versions of `input_paths` from which a saved plan was built."""
    is_benchmark_member: bool = False
    """Whether the run is one of many that a benchmark derives, and that share its name."""

    @property
    def name(self) -> str:
        return self.stored_name or self.path.stem

    @property
    def directory(self) -> Path:
        return self.path.parent

    @cached_property
    def search_strategy(self) -> SearchStrategy:
        return self.config.search.create_strategy()

    @property
    def self_training_model_index(self) -> int | None:
        """The first [[model]] table that needs unlabelled rows, if any."""
        spaces = enumerate(self.search_spaces)
        return next(
            (i for i, space in spaces if any(space.model.specified_values.get("self_training", ()))), None
        )

    @property
    def input_paths(self) -> list[Path]:
        """The data, label and fold files that the run reads."""
        data, test = self.config.data, self.config.test or TestSection.model_construct()
        unlabelled_path = None if self.self_training_model_index is None else data.unlabelled_path
        names = (data.path, data.labels, test.path, test.labels, self.config.validation.file, unlabelled_path)
        paths = [path for value in names for path in self.resolve_files(value)]
        shapefiles = [path for path in paths if path.suffix.lower() == ".shp"]
        return paths + [
            part for path in shapefiles for part in list_sidecars(path, SHAPEFILE_SIDECAR_SUFFIXES)
        ]

    def resolve_files(self, names: str | list[str] | None) -> list[Path]:
        """Like `resolve_file`, for a key that takes a list or a glob."""
        return [path for name in list_names(names) for path in expand_glob(self.resolve_file(name))]

    def resolve_file(self, name: str) -> Path:
        """Return the file that `name` refers to, without a `:variable` suffix. It need not exist."""
        path = resolve_path(self.directory, name)
        return path if path.exists() else path.with_name(path.name.rpartition(":")[0] or path.name)


def read_run_file(path: Path) -> str:
    if path.is_file() and path.stat().st_size > MAX_RUN_FILE_BYTES:
        raise InputError(f"{path}: a run file has at most 4 MiB; is this the data, and not the run file?")
    return read_text(path)


def load_run(path: Path) -> Run:
    return parse_run(read_run_file(path), path)


def is_benchmark_document(document: Mapping[str, Any]) -> bool:
    return "dataset" in document or (isinstance(test := document.get("test"), dict) and "repeats" in test)


def parse_run(text: str, path: Path) -> Run:
    """Parse `text` as the run file `path`, which need not exist. The ConfigError lists every issue."""
    document = parse_toml(text, path)
    if is_benchmark_document(document):
        raise InputError(f"{path}: {SINGLE_RUN_REQUIRED}")
    return parse_run_document(document, text, path)


def parse_run_document(document: Mapping[str, Any], text: str, path: Path) -> Run:
    search_spaces, issues = parse_search_spaces(document, build_key_hints(RunConfig))
    try:
        config = validate_section(RunConfig, document, path)
    except ConfigError as error:
        issues = [*error.issues, *issues]
    if issues:
        raise ConfigError(path, issues)
    return Run(path, text, config, search_spaces, resolve_path(path.parent, config.store))
