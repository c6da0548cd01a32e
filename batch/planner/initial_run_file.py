"""The text of a first run file, chosen to suit the data."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcval.batch.common.paths import DEFAULT_STORE_NAME, list_names
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.config.editor import format_toml_value
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.loading import load_dataset
from hpcval.batch.data.tables.subject_columns import guess_subject_column
from hpcval.batch.experiment.positive_class import find_positive_index
from hpcval.engine.errors import InputError
from hpcval.engine.families.registry import get_family
from hpcval.engine.family import Family
from hpcval.engine.rows import Array, Rows
from hpcval.engine.scoring.metrics import check_targets, get_metric

MIN_BALANCED_RATIO = 1 / 3
"""The classes count as imbalanced if the smallest has less than this fraction of the largest's rows."""
MAX_SVM_ROW_COUNT = 30_000
MAX_TREE_SPARSE_FEATURE_COUNT = 10_000
FOLD_COUNT = 5
COMMENT_COLUMN = 28
DATA_COMMENTS = {
    "groups": "the rows of one subject stay on one side of every split",
    "positive": "the class that sensitivity, precision and `threshold` refer to",
}


def write_initial_run_file(
    section: DataSection, path: Path, metric: str | None = None, family_names: Sequence[str] = ()
) -> Dataset:
    """Create the run file `path` for `section`, whose paths are relative to the working directory.

    `metric` and `family_names` replace the defaults.
    """
    if path.suffix != ".toml":
        raise InputError(f"{path}: a run file's name ends in .toml; give another --output")
    if os.path.lexists(path):
        raise InputError(f"{path}: already exists; move it, or give another --output")
    dataset, roles = load_dataset_with_roles(section, Path(), path.parent / DEFAULT_STORE_NAME, save=False)
    data_table = section.model_dump(mode="json", exclude_defaults=True) | roles
    if section.unlabelled_path:  # Not part of a dump, since it does not affect the dataset.
        data_table["unlabelled_path"] = section.unlabelled_path
    if metric:
        positive_index = find_positive_index(dataset.schema, roles.get("positive"))
        check_targets(get_metric(metric), replace(dataset.rows, positive_index=positive_index))
    for key in data_table.keys() & {"path", "labels", "unlabelled_path"}:
        names = [
            name
            if path.parent == Path() or name.startswith(("/", "~"))
            else os.path.relpath(name, path.parent.resolve())
            for name in list_names(data_table[key])
        ]
        data_table[key] = names[0] if len(names) == 1 else names
    text = format_initial_run_file(data_table, dataset, metric, family_names)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return dataset


def load_dataset_with_roles(
    section: DataSection, directory: Path, store: Path, save: bool
) -> tuple[Dataset, dict[str, Any]]:
    """Return the dataset, and the keys `groups` and `positive` as far as they are given or evident."""
    dataset, roles = load_dataset(section, directory, store, save=save), dict[str, Any]()
    if (
        section.path
        and not dataset.schema.is_scene
        and (subject_name := guess_subject_column(dataset.rows, dataset.schema))
    ):
        with suppress(InputError):  # It may be the only feature, or have missing values.
            dataset = load_dataset(
                section.model_copy(update={"groups": subject_name}), directory, store, save=save
            )
            note = f"column {subject_name!r} looks like a subject identifier, so it is set as `groups`"
            dataset, roles["groups"] = replace(dataset, notes=(*dataset.notes, note)), subject_name
    class_sizes = dataset.rows.compute_class_sizes()
    if find_positive_index(dataset.schema, section.positive) is None:
        if len(class_sizes) == 2 and _is_imbalanced(class_sizes):
            roles["positive"] = dataset.schema.classes[class_sizes.argmin()]
    elif section.positive is not None:
        roles["positive"] = section.positive
    return dataset, roles


def format_initial_run_file(
    data_table: Mapping[str, Any],
    dataset: Dataset,
    metric: str | None = None,
    family_names: Sequence[str] = (),
) -> str:
    """Return a commented run file. `data_table` holds the keys of [data] that gave `dataset`."""
    rows, row_noun = dataset.rows, "labelled pixels" if dataset.schema.is_scene else "rows"
    metric, metric_comment = (get_metric(metric).name, "") if metric else _choose_metric(rows, row_noun)
    task = f"{len(rows.classes):,} classes" if rows.classes else "regression"
    tables = [
        [
            f"# {len(rows):,} {row_noun}, {rows.x.shape[1]:,} features, {task}.",
            "# `hpcval check` estimates the time, `hpcval batch` selects a model, `hpcval test` scores it.",
        ],
        [
            "[data]",
            *(_format_line(key, value, DATA_COMMENTS.get(key, "")) for key, value in data_table.items()),
        ],
        ["[test]", _format_line("fraction", 0.2, "held out until `hpcval test`")],
        ["[validation]", _format_line("folds", FOLD_COUNT)],
        *_iter_model_tables(rows, row_noun, metric, family_names),
        [
            "[search]",
            _format_line("method", "tpe", 'proposes from earlier scores; or "random", "grid"'),
            _format_line("candidates", 20, "for each [[model]]; more take longer and may score better"),
        ],
        [
            "[select]",
            _format_line("metric", metric, metric_comment),
            _format_line("rule", "best", 'or "one-se": the simplest within one standard error'),
        ],
    ]
    if rows.groups is None and "path" in data_table and "labels" not in data_table:
        tables[1].append("# " + _format_line("groups", "subject", "set it if several rows share a subject"))
    return "\n\n".join("\n".join(lines) for lines in tables) + "\n"


def _is_imbalanced(class_sizes: Array) -> bool:
    return bool(class_sizes[class_sizes > 0].min() < MIN_BALANCED_RATIO * class_sizes.max())


def _choose_metric(rows: Rows, row_noun: str) -> tuple[str, str]:
    """Return the metric's name, and the reason for it."""
    if not rows.classes:
        return "rmse", 'or "mae", "r2"'
    class_sizes = rows.compute_class_sizes()
    min_size = class_sizes[class_sizes > 0].min()
    if not _is_imbalanced(class_sizes):
        return "error", "the classes are about balanced"
    reason = f"the smallest class has only {min_size / len(rows):.1%} of the {row_noun}"
    return "auc" if len(class_sizes) == 2 else "balanced-error", reason


def _iter_model_tables(
    rows: Rows, row_noun: str, metric: str, family_names: Sequence[str]
) -> Iterator[list[str]]:
    """Yield the lines of each [[model]]. A family that would be very slow on `rows` is commented out."""
    yield ["[[model]]", _format_line("family", "constant", "the baseline, which ignores the features")]
    is_wide = not isinstance(rows.x, np.ndarray) and rows.x.shape[1] > MAX_TREE_SPARSE_FEATURE_COUNT
    slow_causes = {
        "linear": "",
        "svm": row_noun if len(rows) > MAX_SVM_ROW_COUNT else "",
        "forest": "features" if is_wide else "",
        "boosting": "features" if is_wide else "",
    }
    if family_names:
        families = map(get_family, family_names)
        slow_causes = {family.name: "" for family in families if not family.is_baseline}
    needs_scores = get_metric(metric).required_output != "values"
    for family_name, slow_cause in slow_causes.items():
        comment = "search the hyperparameters that are not given" if family_name == "linear" else ""
        lines = ["[[model]]", _format_line("family", family_name)]
        if type(get_family(family_name)).build_search_space is not Family.build_search_space:
            lines.append(_format_line("tune", True, comment))
        if metric == "balanced-error":
            lines.append(_format_line("class_weight", "balanced"))
        if needs_scores and family_name == "svm":
            lines.append(_format_line("probability", True, "so that any selected model predicts risks"))
        if slow_cause:
            lines = [f"# {line}" for line in (f"Slow with this many {slow_cause}:", *lines)]
        yield lines


def _format_line(key: str, value: Any, comment: str = "") -> str:
    assignment = f"{key} = {format_toml_value(value)}"
    return f"{assignment:{COMMENT_COLUMN - 2}}  # {comment}" if comment else assignment
