"""The run file that the Python objects given to `validate` stand for."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpcval.batch.config.value_ranges import DISTRIBUTION_NAMES, RANGE_SCALES
from hpcval.engine.errors import InputError
from hpcval.engine.families.sklearn_adapter.arguments import (
    encode_constructor_arguments,
    encode_named_argument,
    is_estimator_instance,
)
from hpcval.engine.families.sklearn_adapter.estimator import get_tags
from hpcval.engine.families.sklearn_adapter.family import SklearnFamily
from hpcval.engine.rows import Task
from hpcval.engine.user_code.imports import import_object
from hpcval.engine.user_code.process_objects import get_import_path

QUANTILE_COUNT = 1000
"""A distribution that the run file has no name for is sampled from this many evenly spaced quantiles."""
_TABLE_KEYS = ("family", "label", "preprocess", "scores", "arguments", "frame")
"""The keys of a wrapped estimator's table that are not its arguments."""
_MODULE_HINT = 'give its class, as in {"family": "cnn", "module": Net, "arguments": {"width": 50}}'

type Table = dict[str, Any]


def list_model_tables(model: Any) -> list[Table]:
    """Return `model`, which is a table, an estimator or a list of them, as tables of Python objects."""
    if isinstance(model, str):
        raise InputError(f'model: {model!r} is not a table; write {{"family": "{model}"}}')
    is_list = isinstance(model, Sequence) and not is_estimator_instance(model)
    tables = []
    for item in model if is_list else [model]:
        if not isinstance(item, Mapping) and not hasattr(item, "get_params"):
            if hasattr(item, "forward"):
                raise InputError(f"model: a PyTorch module needs a table; {_MODULE_HINT}")
            raise InputError(
                f'model: {item!r} is neither an estimator nor a table such as {{"family": "svm"}}'
            )
        table = dict(item) if isinstance(item, Mapping) else {"estimator": item}
        if "module" in table and "estimator" not in table:
            table["module"] = _convert_module(table["module"])
        tables.append({"family": SklearnFamily.name} | table if "estimator" in table else table)
    return tables


def find_estimator_task(tables: list[Table]) -> Task | None:
    """Return the task that the first classifier or regressor instance in `tables` implies."""
    for table in tables:
        if is_estimator_instance(estimator := table.get("estimator")):
            tags = get_tags(estimator)
            if tags and tags.estimator_type in ("classifier", "regressor"):
                return "classification" if tags.estimator_type == "classifier" else "regression"
    return None


def build_document(model_tables: list[Table], other_tables: Mapping[str, Any], x: Any) -> Table:
    """Return the run file's content, without [data]. A distribution makes random search the default."""
    match other_tables:
        case {"select": {"metric": function} as select} if callable(function):
            module_name, _, name = get_import_path(function).replace(":", ".").rpartition(".")
            other_tables = {**other_tables, "select": {**select, "metric": f"{module_name}:{name}"}}
    document: Table = to_toml_value(other_tables)
    shared_preprocess = document.get("preprocess", {})
    document["model"] = [
        _convert_estimator_table(table, shared_preprocess, x)
        if table.get("family") == SklearnFamily.name
        else to_toml_value(table)
        for table in model_tables
    ]
    tables = (*model_tables, *(table.get("preprocess") for table in (other_tables, *model_tables)))
    if any(
        _is_distribution(value) for table in tables if isinstance(table, Mapping) for value in table.values()
    ):
        document["search"] = {"method": "random"} | document.get("search", {})
    return document


def to_toml_value(value: Any) -> Any:
    """Convert `value` to types that TOML can hold: arrays, tuples and ranges become lists."""
    if isinstance(value, Mapping):
        return {str(key): to_toml_value(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return [to_toml_value(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return to_toml_value(value.tolist())
    if _is_distribution(value):
        return _convert_distribution(value)
    if not isinstance(value, bool | int | float | str):
        raise InputError(
            f"{value!r} cannot be a run-file value; give numbers, text, lists and dictionaries of them"
        )
    return value


def _convert_module(module: Any) -> Any:
    """Replace a module class, or each one in a list, by its import path."""
    if isinstance(module, list | tuple):
        return list(map(_convert_module, module))
    if isinstance(module, type):
        return get_import_path(module)
    if hasattr(module, "forward"):
        raise InputError(f"module: each fit needs a new {type(module).__name__}; {_MODULE_HINT}")
    return module


def _convert_estimator_table(table: Table, shared_preprocess: Table, x: Any) -> Table:
    converted = {
        name: to_toml_value(value) if name in _TABLE_KEYS else _convert_argument_values(name, value)
        for name, value in table.items()
        if name != "estimator" and value is not None
    }
    if not is_estimator_instance(estimator := table.get("estimator")):
        if isinstance(estimator, list | tuple):
            return converted | {"estimator": list(map(_get_class_path, estimator))}
        return converted if estimator is None else converted | {"estimator": _get_class_path(estimator)}
    described: Table = {"estimator": get_import_path(type(estimator))}
    if arguments := encode_constructor_arguments(estimator) | converted.pop("arguments", {}):
        described["arguments"] = arguments
    if hasattr(estimator, "decision_function") and not hasattr(estimator, "predict_proba"):
        described["scores"] = "decision_function"
    # An instance is a whole model: it gets the data as they are, wherever it can take them.
    preprocess, is_pipeline, tags = {"scale": "none"}, hasattr(estimator, "steps"), get_tags(estimator)
    specified_preprocess = shared_preprocess | converted.pop("preprocess", {})
    if "reduce" not in specified_preprocess and (is_pipeline or (tags and tags.input_tags.allow_nan)):
        preprocess["impute"] = "none"
    if (
        is_pipeline
        and hasattr(x, "iloc")
        and not specified_preprocess.keys() & {"select", "reduce", "encode"}
    ):
        preprocess["encode"] = "none"
        described["frame"] = {
            str(name): dtype.name
            for name, dtype in x.dtypes.items()
            if dtype.name not in ("float64", "category")
        }
    return described | converted | {"preprocess": preprocess | specified_preprocess}


def _get_class_path(estimator: Any) -> str:
    if is_estimator_instance(estimator):
        raise InputError(f"estimator: {estimator!r} is in a list; give each instance its own table")
    if isinstance(estimator, str):
        is_in_script = estimator.startswith(("__main__.", "__main__:"))
        return get_import_path(import_object(estimator)) if is_in_script else estimator
    return get_import_path(estimator)


def _convert_argument_values(name: str, values: Any) -> Any:
    """Convert the one value, the range, or the list of values to try for an estimator's argument."""
    if isinstance(values, np.ndarray | tuple | range):
        values = values.tolist() if isinstance(values, np.ndarray) else list(values)

    def convert_value(value: Any) -> Any:
        if isinstance(value, tuple) and "__" not in name and all(isinstance(item, int) for item in value):
            return list(value)  # As a run file writes sizes.
        is_range = isinstance(value, Mapping) and value.keys() & {*RANGE_SCALES, *DISTRIBUTION_NAMES}
        return (
            to_toml_value(value)
            if is_range or _is_distribution(value)
            else encode_named_argument(name, value)
        )

    return list(map(convert_value, values)) if isinstance(values, list) else convert_value(values)


def _is_distribution(value: Any) -> bool:
    return hasattr(value, "support") and (hasattr(value, "ppf") or hasattr(value, "icdf"))


def _convert_distribution(distribution: Any) -> Any:
    """Convert a frozen SciPy distribution, or a random variable such as `scipy.stats.Normal()`."""
    name = getattr(getattr(distribution, "dist", None), "name", type(distribution).__name__).lower()
    low, high = map(float, distribution.support())
    compute_quantiles = getattr(distribution, "ppf", None) or distribution.icdf
    if name == "uniform":
        return {"uniform": [low, high]}
    if name == "randint" and high > max(low, 1):
        return {"uniform": [int(low), int(high)]}
    if (
        name in ("loguniform", "reciprocal")
        and low > 0
        and np.isclose(compute_quantiles(0.5) ** 2, low * high, atol=0)
    ):
        return {"log_uniform": [low, high]}
    quantiles = compute_quantiles((np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT)
    return (quantiles.astype(int) if (quantiles == np.round(quantiles)).all() else quantiles).tolist()
