"""Generate docs/reference.md from the declarations of the run file's keys: `make reference`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hpcval.batch.config.base_section import Section
from hpcval.batch.config.benchmark_file import DatasetKeys
from hpcval.batch.config.run_file import RunConfig
from hpcval.batch.config.search_spaces import PREPROCESS_SETTINGS, TABLE_SETTINGS, describe_condition
from hpcval.batch.config.section_validation import get_subsections
from hpcval.engine.families.registry import BUILT_IN_FAMILIES, get_family
from hpcval.engine.families.shared_settings import WRAPPERS
from hpcval.engine.settings import Setting

HEADER = """# Reference: every key of the run file

`make reference` generates this page from the code. [The run file](run-file.md) explains how the keys fit
together. Every hyperparameter under `[preprocess]` and `[[model]]` takes a value, a list or a range."""


class _KeyRow(NamedTuple):
    name: str
    default: Any
    description: str


def render_reference() -> str:
    blocks = [HEADER, "## Top level", _render_table(_describe_fields(RunConfig))]
    blocks += _render_sections(RunConfig)
    blocks += [
        "## [[dataset]]",
        _format_cell(DatasetKeys.__doc__),
        _render_table(_describe_fields(DatasetKeys)),
    ]
    blocks += ["## [preprocess]", _render_table(map(_describe_setting, PREPROCESS_SETTINGS))]
    blocks += [
        "## [[model]], any family",
        _render_table(map(_describe_setting, (*TABLE_SETTINGS, *(wrapper.setting for wrapper in WRAPPERS)))),
    ]
    for family in map(get_family, BUILT_IN_FAMILIES):
        blocks += [f'## family = "{family.name}"', f"{family.summary} Default scaling: {family.scale}."]
        if family.settings:
            blocks.append(_render_table(map(_describe_setting, family.settings)))
    return "\n\n".join(blocks) + "\n"


def _render_sections(root: type[Section], prefix: str = "") -> Iterator[str]:
    for name, section in get_subsections(root).items():
        yield from (f"## [{prefix}{name}]", _format_cell(section.__doc__))
        if rows := list(_describe_fields(section)):
            yield _render_table(rows)
        yield from _render_sections(section, f"{prefix}{name}.")


def _describe_fields(section: type[Section]) -> Iterator[_KeyRow]:
    for name, field in section.model_fields.items():
        if field.description:
            default = None if field.is_required() or field.default_factory else field.default
            yield _KeyRow(name, default, field.description)


def _describe_setting(setting: Setting) -> _KeyRow:
    sentences = [setting.help]
    if setting.choices:
        choices = ", ".join(f"`{choice}`" for choice in setting.choices)
        sentences.append(f"Takes {choices}." if setting.kind == "choice" else f"Also takes {choices}.")
    if setting.only:
        sentences.append(f"Only {describe_condition(setting)}.")
    if setting.simpler:
        sentences.append(f"{setting.simpler.capitalize()} is simpler.")
    return _KeyRow(setting.name, setting.default, " ".join(sentences))


def _render_table(rows: Iterable[_KeyRow]) -> str:
    def format_default(default: Any) -> str:
        return "" if default is None or default == [] else f"`{json.dumps(default)}`"

    lines = (
        f"| `{name}` | {format_default(default)} | {_format_cell(text)} |" for name, default, text in rows
    )
    return "\n".join(["| Key | Default | Meaning |", "| --- | --- | --- |", *lines])


def _format_cell(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", r"\|")


if __name__ == "__main__":
    print(render_reference(), end="")
