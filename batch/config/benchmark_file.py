"""A benchmark's run file, and the ordinary run file of each of its datasets, draws and methods."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from hpcval.batch.config.base_section import Section
from hpcval.batch.config.errors import ConfigError, ConfigIssue, ConfigKey
from hpcval.batch.config.run_file import Run, parse_run, parse_run_document
from hpcval.batch.config.search_spaces import MAX_LABEL_LENGTH
from hpcval.batch.config.section_validation import validate_section
from hpcval.batch.config.toml_files import parse_toml
from hpcval.engine.errors import InputError

MAX_MEMBERS = 20_000


class DatasetKeys(Section):
    """One dataset of a [benchmark](benchmarks.md). It takes the keys of [data], and these."""

    label: str | None = Field(None, min_length=1, max_length=MAX_LABEL_LENGTH)
    """The dataset's name in every table; by default, that of its file."""
    test: dict[str, Any] | None = None
    """A table that replaces [test] for this dataset, such as { path = "test.csv" }."""
    validation: dict[str, Any] | None = None
    """A table that replaces [validation] for this dataset."""


class DatasetEntry(NamedTuple):
    label: str
    document: Mapping[str, Any]
    """The run file with this dataset as its [data], and with every method."""
    run: Run
    """The parsed `document`. Its text is that of the benchmark."""
    key_by_table: Mapping[str, ConfigKey]
    """Where the benchmark's file has the tables of `document` that belong to this dataset."""

    @property
    def draws(self) -> range:
        section = self.run.config.test
        assert section is not None
        return range(section.draw, section.draw + (section.repeats or 1))

    def derive_run(self, draw: int, method_index: int, unused_keys: Collection[str] = ()) -> Run:
        """Return the ordinary run of one draw and method, without the preprocessing `unused_keys`."""
        document, model = dict(self.document), dict(self.document["model"][method_index])
        preprocess = document.pop("preprocess", {}) | model.pop("preprocess", {})
        document["test"] = _drop_keys(document["test"], ["repeats"])
        if len(self.draws) > 1:
            document["test"]["draw"] = draw
        document["preprocess"] = _drop_keys(preprocess, unused_keys)
        del document["model"]
        return parse_run(_format_run_file(document, model), self.run.path)

    @contextmanager
    def locate_errors(self, method_index: int | None = None) -> Iterator[None]:
        """Report the errors of a derived run at their keys in the benchmark's file."""
        try:
            yield
        except InputError as error:
            issues = error.issues if isinstance(error, ConfigError) else [ConfigIssue(("data",), str(error))]
            if method_index is not None:
                issues = [
                    ConfigIssue(("model", method_index, *key[2:]) if key[:1] == ("model",) else key, message)
                    for key, message in issues
                ]
            raise ConfigError(
                self.run.path, _relocate_issues(issues, self.key_by_table, self.label)
            ) from None


@dataclass(frozen=True, eq=False)
class BenchmarkFile:
    datasets: Sequence[DatasetEntry]

    @property
    def run(self) -> Run:
        """The file's path, text and shared tables. Its data is that of the first dataset."""
        return self.datasets[0].run

    @property
    def input_paths(self) -> list[Path]:
        return list(dict.fromkeys(path for entry in self.datasets for path in entry.run.input_paths))


def parse_benchmark(text: str, path: Path) -> BenchmarkFile:
    """Parse `text` as the benchmark `path`, which need not exist. The ConfigError lists every issue."""
    document = parse_toml(text, path)
    if "dataset" not in document:
        entries = [_parse_entry(document, text, path, None, {})]
    else:
        entries = _parse_dataset_tables(document, text, path)
    member_count = sum(len(entry.draws) for entry in entries) * len(entries[0].run.search_spaces)
    if member_count > MAX_MEMBERS:
        message = f"datasets x repeats x methods is {member_count:,}, and the limit is {MAX_MEMBERS:,}"
        raise ConfigError(path, [ConfigIssue(("test", "repeats"), f"{message}; lower it")])
    return BenchmarkFile(entries)


def _parse_dataset_tables(document: dict[str, Any], text: str, path: Path) -> list[DatasetEntry]:
    tables = document.pop("dataset")
    if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
        message = "write each dataset as a table headed [[dataset]], with two brackets"
        raise ConfigError(path, [ConfigIssue(("dataset",), message)])
    if "data" in document:
        message = "cannot be combined with [[dataset]]; make it another [[dataset]] table"
        raise ConfigError(path, [ConfigIssue(("data",), message)])
    entries: list[DatasetEntry] = []
    issues = []
    for index, table in enumerate(tables):
        try:
            entry = _parse_dataset_table(document, text, path, table, ("dataset", index))
        except ConfigError as error:
            issues += error.issues
            continue
        if any(entry.label == other.label for other in entries):
            message = f"{entry.label!r} already names another [[dataset]]; give each its own label"
            issues.append(ConfigIssue(("dataset", index, "label"), message))
        entries.append(entry)
    if issues:
        raise ConfigError(path, issues)
    return entries


def _parse_dataset_table(
    shared: Mapping[str, Any], text: str, path: Path, table: Mapping[str, Any], key: ConfigKey
) -> DatasetEntry:
    entry_values = {name: table[name] for name in DatasetKeys.model_fields if name in table}
    try:
        entry_keys = validate_section(DatasetKeys, entry_values, path)
    except ConfigError as error:
        raise ConfigError(path, [issue._replace(key=key + issue.key) for issue in error.issues]) from None
    overrides = entry_keys.model_dump(exclude={"label"}, exclude_none=True)
    match shared.get("test"), entry_keys.test:
        case {"repeats": repeats}, {"fraction": _} | {"train_per_class": _}:
            overrides["test"].setdefault("repeats", repeats)
    document = {"data": _drop_keys(table, entry_values)} | dict(shared) | overrides
    key_by_table = {"data": key} | {name: (*key, name) for name in overrides}
    try:
        return _parse_entry(document, text, path, entry_keys.label, key_by_table)
    except ConfigError as error:
        raise ConfigError(path, _relocate_issues(error.issues, key_by_table, "")) from None


def _parse_entry(
    document: Mapping[str, Any], text: str, path: Path, label: str | None, keys: Mapping[str, ConfigKey]
) -> DatasetEntry:
    run = parse_run_document(document, text, path)
    config, issues = run.config, []
    if config.test is None:
        message = "is missing; a benchmark scores its methods on a test set, so add [test] with a fraction"
        issues.append(ConfigIssue(("test",), message))
    if config.validation.nested:
        message = "has no effect in a benchmark, whose test sets give the estimate; remove it"
        issues.append(ConfigIssue(("validation", "nested"), message))
    if config.study.model_fields_set:
        message = "does not apply to a benchmark; move it to a run file that `hpcval extract` writes"
        issues.append(ConfigIssue(("study",), message))
    if issues:
        raise ConfigError(path, issues)
    paths = replace(run, config=config.model_copy(update={"test": None})).input_paths
    default_label = config.data.name or paths[0].name.partition(".")[0] or paths[0].name
    return DatasetEntry(label or default_label, document, run, keys)


def _relocate_issues(
    issues: Iterable[ConfigIssue], key_by_table: Mapping[str, ConfigKey], label: str
) -> list[ConfigIssue]:
    """An issue in a table that several datasets share names the dataset `label`, if that is given."""
    prefix = f"for the dataset {label!r}: " if label and key_by_table else ""
    return [
        ConfigIssue(key_by_table[str(key[0])] + key[1:], message)
        if key and key[0] in key_by_table
        else ConfigIssue(key, prefix + message)
        for key, message in issues
    ]


def _drop_keys(table: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in table.items() if name not in names}


def _format_run_file(document: Mapping[str, Any], model: Mapping[str, Any]) -> str:
    from hpcval.batch.config.editor import format_toml_assignment

    def format_lines(table: Mapping[str, Any]) -> str:
        return "".join(f"{format_toml_assignment(name, value)}\n" for name, value in table.items())

    tables = {name: table for name, table in document.items() if isinstance(table, dict)}
    blocks = [format_lines(_drop_keys(document, tables))]
    blocks += [f"[{name}]\n{format_lines(table)}" for name, table in tables.items() if table]
    return "\n".join(filter(None, [*blocks, f"[[model]]\n{format_lines(model)}"]))
