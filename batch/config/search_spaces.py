"""Parse the [[model]] and [preprocess] tables, with their lists and ranges, into search spaces."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from hpcval.batch.config import profile_settings
from hpcval.batch.config.errors import ConfigIssue, ConfigKey
from hpcval.batch.config.value_ranges import expand_values
from hpcval.engine import preprocessing
from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.families.common.bagging import BaggedFamily
from hpcval.engine.families.common.threshold import ThresholdFamily, enable_probabilities_by_default
from hpcval.engine.families.registry import get_family
from hpcval.engine.families.shared_settings import get_model_settings
from hpcval.engine.ranges import Range
from hpcval.engine.search.space import ParameterGrid, SearchSpace
from hpcval.engine.settings import Setting

PREPROCESS_SETTINGS = (*preprocessing.SETTINGS, *profile_settings.SETTINGS)
LABEL_SETTING = Setting("label", "text", "The model's name in every table; by default, the family's.")
TUNE_SETTING = Setting(
    "tune", "flag", "Search the family's default space for the hyperparameters that are not given.", False
)
TABLE_SETTINGS = (LABEL_SETTING, TUNE_SETTING)
"""The keys of [[model]] that are not hyperparameters, besides `family` and `preprocess`."""
MAX_LABEL_LENGTH = 60


def parse_search_spaces(
    document: Mapping[str, Any], key_hints: Mapping[str, str]
) -> tuple[list[SearchSpace], list[ConfigIssue]]:
    """Return one search space per [[model]] of `document`, and the issues in them.

    Tables of the wrong type are skipped, since `RunConfig` reports them. `key_hints` maps each key of the
    other sections to a hint on where it belongs.
    """
    search_table = document.get("search")
    allows_ranges = isinstance(search_table, dict) and search_table.get("method", "grid") != "grid"
    parser = _SearchSpaceParser(key_hints, allows_ranges)
    shared_preprocess = parser.parse_grid(PREPROCESS_SETTINGS, document.get("preprocess"), ("preprocess",))
    tables = document.get("model")
    spaces = []
    for model_index, table in enumerate(tables if isinstance(tables, list) else []):
        if isinstance(table, dict):
            try:
                spaces.append(parser.parse_space(dict(table), model_index, shared_preprocess))
            except InputError as error:
                parser.issues.append(ConfigIssue(("model", model_index, "family"), str(error)))
    return spaces, parser.issues


class _SearchSpaceParser:
    """Collects every issue instead of raising at the first."""

    def __init__(self, key_hints: Mapping[str, str], allows_ranges: bool) -> None:
        self.key_hints, self.allows_ranges = key_hints, allows_ranges
        self.issues: list[ConfigIssue] = []
        self.labels: set[str] = set()

    def parse_space(self, table: dict[str, Any], model_index: int, shared: ParameterGrid) -> SearchSpace:
        key = ("model", model_index)
        if "family" not in table:
            raise InputError('is missing; add a line such as family = "svm"')
        family = get_family(str(table.pop("family")))
        label, is_tuned = "", False
        with self._collect_issue((*key, "label")):
            label = self._check_label(table.pop("label")) if "label" in table else ""
        with self._collect_issue((*key, "tune")):
            is_tuned = TUNE_SETTING.validate_value(table.pop("tune", False))
        preprocess_table = table.pop("preprocess", {})
        if not isinstance(preprocess_table, dict):
            message = f'{preprocess_table!r} is not valid; write a table such as {{ scale = "none" }}'
            self.issues.append(ConfigIssue((*key, "preprocess"), message))
        overrides = self.parse_grid(PREPROCESS_SETTINGS, preprocess_table, (*key, "preprocess"))
        settings = get_model_settings(family)
        if ThresholdFamily.setting.name in table:
            settings = tuple(map(enable_probabilities_by_default, settings))
        if family.accepts_extra_params:
            declared_names = {setting.name for setting in settings}
            settings += tuple(Setting(name, "any", "") for name in table if name not in declared_names)
        preprocess = ParameterGrid(PREPROCESS_SETTINGS, shared.specified_values | overrides.specified_values)
        path_names = (*family.get_path_names(), BaggedFamily.setting.name, ThresholdFamily.setting.name)
        grid = self.parse_grid(settings, table, key)
        return SearchSpace(family, grid, preprocess, model_index, label, is_tuned, path_names)

    def parse_grid(self, settings: Sequence[Setting], table: Any, key: ConfigKey) -> ParameterGrid:
        declared, specified_values = {setting.name: setting for setting in settings}, {}
        table_names = [setting.name for setting in TABLE_SETTINGS if key[-1] != "preprocess"]
        for name, raw_value in table.items() if isinstance(table, dict) else ():
            with self._collect_issue((*key, name)):
                if name in declared:
                    specified_values[name] = self._parse_values(declared[name], raw_value)
                elif any(name == setting.name for setting in PREPROCESS_SETTINGS):
                    raise InputError("is not a hyperparameter of this family; it belongs under [preprocess]")
                else:
                    hint = self.key_hints.get(name) or suggest_name(name, [*declared, *table_names])
                    raise InputError(f"is not a known key; {hint}")
        return ParameterGrid(settings, specified_values)

    def _parse_values(self, setting: Setting, raw_value: Any) -> list[Any]:
        values = expand_values(setting, raw_value)
        if isinstance(values[0], Range) and not self.allows_ranges:
            raise InputError(
                'is a continuous range, which grid search cannot enumerate; set method = "tpe" or "random" '
                "under [search], or give steps, as in { log2 = [first, last, step] }"
            )
        return values

    def _check_label(self, raw_value: Any) -> str:
        label = re.sub(r"[^\S\r\n]", " ", LABEL_SETTING.validate_value(raw_value)).strip()
        if not (0 < len(label) <= MAX_LABEL_LENGTH and label.isprintable()):
            raise InputError(
                f"{raw_value!r} is not valid; write 1 to {MAX_LABEL_LENGTH} characters on one line"
            )
        if label in self.labels:
            raise InputError(f"{label!r} already names another [[model]]; give each its own label")
        self.labels.add(label)
        return label

    @contextmanager
    def _collect_issue(self, key: ConfigKey) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.issues.append(ConfigIssue(key, str(error)))


def describe_condition(setting: Setting) -> str:
    """Return the condition under which `setting` applies, such as 'where kernel is "poly"'."""

    def format_clause(name: str, values: tuple[object, ...]) -> str:
        alternatives = " or ".join("absent" if value is None else json.dumps(value) for value in values)
        return f"where {name} is {alternatives}"

    return " and ".join(format_clause(name, values) for name, values in setting.only.items())
