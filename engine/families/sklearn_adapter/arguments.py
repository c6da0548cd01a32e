"""Constructor arguments that TOML has no syntax for, and their conversion to and from Python objects.

"None"                                    None
{ class = "sklearn.svm.SVC", C = 10 }     an instance, with its constructor's arguments
{ import = "numpy.log1p" }                a function, a class or any other importable object
{ tuple = [0, 1] }                        a tuple
"""

import inspect
import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.settings import Params
from hpcval.engine.user_code.imports import import_object
from hpcval.engine.user_code.process_objects import PROCESS_PREFIX, get_import_path


def encode_argument(value: Any) -> Any:
    """Return the run-file form of `value`."""
    if value is None:
        return "None"
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and math.isnan(value):
        return {"import": "math.nan"}
    if type(value) in (bool, int, float, str) and value != "None":
        return value
    if type(value) in (list, tuple):
        items = [encode_argument(item) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if type(value) is dict and all(type(key) is str for key in value):
        if not value.keys() & {"class", "import", "tuple"}:
            return {key: encode_argument(item) for key, item in value.items()}
    elif is_estimator_instance(value):
        return {"class": get_import_path(type(value))} | encode_constructor_arguments(value)
    return {"import": get_import_path(value)}


def encode_named_argument(name: str, value: Any) -> Any:
    """Like `encode_argument`. The keys of a `class_weight` dictionary become class names."""
    if is_class_weight(name, value):
        value = {str(label): weight for label, weight in value.items()}
    return encode_argument(value)


def encode_constructor_arguments(estimator: Any) -> Params:
    """Return the arguments of `estimator` that differ from its constructor's defaults."""
    parameters = inspect.signature(type(estimator)).parameters
    return {
        name: encode_named_argument(name, value)
        for name, value in estimator.get_params(deep=False).items()
        if not _is_default(value, parameters[name].default if name in parameters else None)
    }


def is_estimator_instance(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def is_class_weight(name: str, value: Any) -> bool:
    return name.rpartition("__")[2] == "class_weight" and isinstance(value, Mapping)


def decode_argument(value: Any) -> Any:
    """Invert `encode_argument`, importing the code that `value` names."""
    match value:
        case "None":
            return None
        case list():
            return [decode_argument(item) for item in value]
        case {"class": str(import_path), **arguments}:
            return construct_instance(
                import_path, {str(name): decode_argument(arguments[name]) for name in arguments}
            )
        case {"import": str(import_path), **others} if not others:
            imported = import_object(import_path)  # Fits must not share an object, such as a RandomState.
            return deepcopy(imported) if import_path.startswith(PROCESS_PREFIX) else imported
        case {"tuple": list(items), **others} if not others:
            return tuple(decode_argument(items))
        case dict():
            return {name: decode_argument(item) for name, item in value.items()}
    return value


def iter_import_paths(value: Any) -> Iterator[str]:
    """Yield the import paths that `decode_argument(value)` would import."""
    if isinstance(value, dict):
        yield from (value[key] for key in ("class", "import") if isinstance(value.get(key), str))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from iter_import_paths(item)


def construct_instance(import_path: str, arguments: Params) -> Any:
    """Instantiate a class with `get_params`. A name such as "svc__C" sets a nested hyperparameter."""
    estimator_class = import_object(import_path)
    if not (inspect.isclass(estimator_class) and hasattr(estimator_class, "get_params")):
        raise InputError(
            f"{import_path!r} is not a class with fit, predict and get_params; name an estimator class"
        )
    direct_arguments = {
        name: value
        for name, value in arguments.items()
        if "__" not in name and accepts_keyword(estimator_class, name)
    }
    if import_path.startswith("sklearn.") and isinstance(direct_arguments.get("memory"), str):
        direct_arguments["memory"] = None  # A cache directory holds pickles.
    estimator: Any = estimator_class(**direct_arguments)
    for name in sorted(arguments.keys() - direct_arguments.keys()):  # A step sorts before its parameters.
        if name not in (known_names := estimator.get_params()):
            raise InputError(f"{import_path} has no parameter {name!r}; {suggest_name(name, known_names)}")
        estimator.set_params(**{name: arguments[name]})
    return estimator


def accepts_keyword(function: Any, name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (
        type(value) in (int, float, str) and (type(value), value) == (type(default), default)
    )
