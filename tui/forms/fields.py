"""The fields of a form, generated from the declarations so that a new key or hyperparameter needs no code."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import ValidationError

from hpcval.batch.config.base_section import Section
from hpcval.batch.config.benchmark_file import DatasetKeys
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.config.errors import ConfigKey
from hpcval.batch.config.run_file import RunConfig
from hpcval.batch.config.search_spaces import PREPROCESS_SETTINGS, TABLE_SETTINGS
from hpcval.batch.config.section_validation import get_subsections
from hpcval.engine.errors import InputError
from hpcval.engine.families.registry import BUILT_IN_FAMILIES, get_family
from hpcval.engine.families.shared_settings import get_model_settings
from hpcval.engine.scoring.metrics import METRICS
from hpcval.engine.scoring.user_metric import is_user_metric
from hpcval.engine.settings import Setting
from hpcval.tui.forms.value_syntax import InputKind

COMMON_KEYS = {
    "data": ("path", "target"),
    "test": ("path", "fraction"),
    "validation": ("scheme", "folds", "fraction", "file", "gap", "inner_folds"),
    "preprocess": ("scale", "components"),
    "model": ("kernel", "degree", "estimator", "epochs"),
    "search": ("method", "candidates"),
    "select": ("metric", "rule"),
    "slurm": ("partition", "account", "nodes", "time"),
}
"""The keys that a collapsed table shows, besides those that are set or that have a suggested grid."""
MODE_KEYS = ("scheme", "nested", "method")
"""The keys that determine which other keys of their table have an effect."""


@dataclass(frozen=True)
class FormField:
    """One row of a form: a key of the run file, or the heading of a table."""

    key: ConfigKey
    label: str
    description: str = ""
    is_heading: bool = False
    value: Any = None
    default: Any = None
    input_kind: InputKind = "value"
    choices: tuple[Any, ...] = ()
    """All valid values, if they can be enumerated."""
    is_searchable: bool = False
    """Whether the field accepts a list or range of values to search."""
    suggested_grid: Any = None
    is_inactive: bool = False
    """Whether the field has no effect given the other values."""
    collapsed_labels: tuple[str, ...] = ()
    """For a heading, the labels of its hidden fields."""


def iter_run_fields(content: Mapping[str, Any], task: str | None) -> Iterator[FormField]:
    """Yield a field for every key that the parsed run file `content` has or could have."""
    sections = get_subsections(RunConfig)
    for name in RunConfig.model_fields:
        table = _coerce_to_table(content.get(name))
        if name == "data" and isinstance(content.get("dataset"), list):
            for dataset_index, dataset_table in enumerate(content["dataset"]):
                yield from _iter_dataset_fields(dataset_index, _coerce_to_table(dataset_table))
        elif name in sections:
            description = collapse_whitespace(sections[name].__doc__)
            yield FormField((name,), name.title(), description, is_heading=True)
            if (
                name == "validation"
                and "scheme" not in table
                and "time" in _coerce_to_table(content.get("data"))
            ):
                yield from _iter_forward_default_fields(sections[name], table)
            else:
                yield from iter_section_fields(sections[name], (name,), table)
        elif name == "preprocess":
            description = "Fitted on the training rows of each fold only."
            yield FormField((name,), "Preprocess", description, is_heading=True)
            yield from _iter_setting_fields(PREPROCESS_SETTINGS, (name,), table, task)
        elif name == "model" and isinstance(content.get(name), list):
            for model_index, model_table in enumerate(content[name]):
                yield from _iter_model_fields(model_index, _coerce_to_table(model_table), task)
    yield FormField((), "Run", "Keys that apply to the whole run.", is_heading=True)
    table_names = {*sections, "preprocess", "model", "dataset"}
    yield from (
        field for field in iter_section_fields(RunConfig, (), content) if field.label not in table_names
    )


def _iter_dataset_fields(dataset_index: int, table: Mapping[str, Any]) -> Iterator[FormField]:
    key = ("dataset", dataset_index)
    entry_table = {name: value for name, value in table.items() if name in DatasetKeys.model_fields}
    yield FormField(key, f"Dataset {dataset_index + 1}", "One dataset of the benchmark.", is_heading=True)
    yield from iter_section_fields(DatasetKeys, key, entry_table)
    yield from iter_section_fields(
        DataSection, key, {name: table[name] for name in table if name not in entry_table}
    )


def iter_section_fields(section: type[Section], table_key: ConfigKey, content: Any) -> Iterator[FormField]:
    """Yield the fields of `section`, whose table is at `table_key` and has the parsed value `content`."""
    subsections, table = get_subsections(section), _coerce_to_table(content)
    for name, declaration in section.model_fields.items():
        types = _list_union_members(declaration.annotation)
        if name in subsections:
            description = f"{collapse_whitespace(subsections[name].__doc__)} Enter {{}} to enable it."
        else:
            description = collapse_whitespace(declaration.description)
        yield FormField(
            (*table_key, name),
            name,
            description,
            value=table.get(name),
            default=None if declaration.is_required() or declaration.default == [] else declaration.default,
            input_kind=_infer_input_kind(types),
            choices=tuple(METRICS)
            if name == "metric" and not is_user_metric(str(table.get(name)))
            else _infer_choices(types),
            is_inactive=_has_no_effect(section, table, name),
        )
    yield from _iter_undeclared_fields(table_key, table, section.model_fields)


def filter_visible_fields(
    fields: Sequence[FormField], expanded_keys: Collection[ConfigKey]
) -> list[FormField]:
    """Return the fields to display. A heading that is not in `expanded_keys` lists its hidden fields."""
    visible_fields: list[FormField] = []
    heading_index = None
    for field in fields:
        table_name = str(field.key[0]) if field.key else ""
        is_common = field.label in COMMON_KEYS.get(table_name, ()) or (
            table_name == "model" and field.suggested_grid
        )
        if field.is_heading:
            heading_index = len(visible_fields)
        if field.is_heading or field.value is not None:
            visible_fields.append(field)
        elif field.is_inactive:
            continue
        elif is_common or heading_index is None or visible_fields[heading_index].key in expanded_keys:
            visible_fields.append(field)
        else:
            heading = visible_fields[heading_index]
            labels = (*heading.collapsed_labels, field.label)
            visible_fields[heading_index] = replace(heading, collapsed_labels=labels)
    return visible_fields


def build_default_model_table(family_name: str) -> dict[str, Any]:
    """Return a new [[model]] table with the first two suggested hyperparameter grids of the family."""
    settings = get_family(family_name).settings
    defaults = {setting.name: [setting.default] for setting in settings}
    suggested_settings = [
        setting
        for setting in settings
        if setting.grid and "task" not in setting.only and _is_applicable(setting, defaults)
    ]
    return {"family": family_name} | {setting.name: setting.grid for setting in suggested_settings[:2]}


def collapse_whitespace(text: str | None) -> str:
    return " ".join((text or "").split())


def _iter_forward_default_fields(section: type[Section], table: Mapping[str, Any]) -> Iterator[FormField]:
    """Yield the fields of a [validation] `table` without `scheme`, for data with a `time` column."""
    for field in iter_section_fields(section, ("validation",), {**table, "scheme": "forward"}):
        yield replace(field, value=None, default="forward") if field.label == "scheme" else field


def _iter_model_fields(model_index: int, table: Mapping[str, Any], task: str | None) -> Iterator[FormField]:
    table_key, title = ("model", model_index), f"Model {model_index + 1}"
    hyperparameters = {name: value for name, value in table.items() if name != "family"}
    try:
        family = get_family(str(table.get("family")))
    except InputError:
        yield FormField(table_key, title, is_heading=True)
        family_key = (*table_key, "family")
        yield FormField(family_key, "family", value=table.get("family", ""), choices=tuple(BUILT_IN_FAMILIES))
        yield from _iter_undeclared_fields(table_key, hyperparameters, ())
    else:
        yield FormField(table_key, f"{title}: {family.name}", family.summary, is_heading=True)
        table_values = {setting.name: hyperparameters.pop(setting.name, None) for setting in TABLE_SETTINGS}
        for field in _iter_setting_fields(get_model_settings(family), table_key, hyperparameters, task):
            # `tune` replaces some defaults by a search space, which depends on the data.
            yield replace(field, default=None) if table_values["tune"] else field
        for setting in TABLE_SETTINGS:
            yield FormField(
                (*table_key, setting.name),
                setting.name,
                setting.help,
                value=table_values[setting.name],
                default=setting.default,
                input_kind="text" if setting.kind == "text" else "value",
                choices=(True, False) if setting.kind == "flag" else (),
            )


def _iter_setting_fields(
    settings: Sequence[Setting], table_key: ConfigKey, table: Mapping[str, Any], task: str | None
) -> Iterator[FormField]:
    possible_values: dict[str, list[Any]] = {"task": [task] if task else ["classification", "regression"]}
    for setting in settings:
        value = table.get(setting.name)
        is_applicable = _is_applicable(setting, possible_values)
        values = value if isinstance(value, list) else [setting.default if value is None else value]
        possible_values[setting.name] = values if is_applicable else [None]
        yield FormField(
            (*table_key, setting.name),
            setting.name,
            setting.help,
            value=value,
            default=setting.default,
            choices={"choice": setting.choices, "flag": (True, False)}.get(setting.kind, ()),
            is_searchable=True,
            suggested_grid=setting.grid,
            is_inactive=not is_applicable,
        )
    yield from _iter_undeclared_fields(table_key, table, [setting.name for setting in settings])


def _iter_undeclared_fields(
    table_key: ConfigKey, table: Mapping[str, Any], declared_names: Collection[str]
) -> Iterator[FormField]:
    for name, value in table.items():
        if name not in declared_names:
            yield FormField((*table_key, name), name, value=value)


def _is_applicable(setting: Setting, possible_values: Mapping[str, Sequence[Any]]) -> bool:
    """Return whether some combination of `possible_values` satisfies the conditions in `setting.only`."""
    return all(
        any(value in required_values for value in possible_values.get(name, [None]))
        for name, required_values in setting.only.items()
    )


def _has_no_effect(section: type[Section], table: Mapping[str, Any], name: str) -> bool:
    """Return whether `section` rejects the key `name` as having no effect, given only the mode keys."""
    mode_keys = section.model_fields.keys() & MODE_KEYS
    if not mode_keys or name in mode_keys:
        return False
    modes = {key: table[key] for key in mode_keys if key in table}
    try:
        section.model_validate(modes | {name: section.model_fields[name].default})
    except ValidationError as error:
        messages = [details["msg"] for details in error.errors()]
        return any(f"{name} = " in message and "no effect" in message for message in messages)
    return False


def _list_union_members(annotation: Any) -> list[Any]:
    """Return the types that `annotation` allows, other than None."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [member for member in members if member is not type(None)]


def _infer_input_kind(types: list[Any]) -> InputKind:
    if types == [str, list[str]]:
        return "paths"
    if any(get_origin(member) is list for member in types):
        return "list"
    if types == [str]:
        return "text"
    return "name" if set(types) == {str, int} else "value"


def _infer_choices(types: list[Any]) -> tuple[Any, ...]:
    if types == [bool]:
        return True, False
    return tuple(choice for member in types if get_origin(member) is Literal for choice in get_args(member))


def _coerce_to_table(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
