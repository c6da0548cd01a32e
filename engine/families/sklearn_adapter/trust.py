"""Which code a stored model may name. The file alone never grants trust."""

import inspect
import re
from collections.abc import Sequence

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.user_code.imports import import_object
from hpcval.engine.user_code.sources import find_user_modules, get_package_name

DATA_TYPES = re.compile(
    r"collections\.(OrderedDict|defaultdict|Counter)|builtins\.(dict|range|slice|object|frozenset|bytes)"
    r"|math\.nan|numpy\.(dtype|bool|u?int\d+|float\d+|object_|str_|dtypes\.\w+DType)"
    r"|scipy\.sparse\._(csr|csc|coo)\.\w+_(array|matrix)"
    r"|scipy\.interpolate\._\w+\.(BSpline|interp1d|PchipInterpolator)"
)
_SKLEARN_NAMES = re.compile(r"sklearn(\.\w+)+")
_UNSAFE_SKLEARN_NAMES = re.compile(r"\.(externals|datasets|conftest|tests|_testing|_build_utils|__\w+)\b")
_SAFE_FUNCTION_MODULES = ("sklearn.feature_selection.", "sklearn.metrics.")


def is_always_trusted(import_path: str) -> bool:
    """Return whether it is a data type, a NumPy ufunc, or a class or scoring function of scikit-learn."""
    if DATA_TYPES.fullmatch(import_path) or isinstance(
        vars(np).get(import_path.removeprefix("numpy.")), np.ufunc
    ):
        return "." in import_path
    if not _SKLEARN_NAMES.fullmatch(import_path) or _UNSAFE_SKLEARN_NAMES.search(import_path):
        return False
    module_name, is_class = _inspect_definition(import_path)
    if not module_name.startswith("sklearn.") or _UNSAFE_SKLEARN_NAMES.search(module_name):
        return False
    return is_class or module_name.startswith(_SAFE_FUNCTION_MODULES)


def is_trusted(type_name: str, import_paths: Sequence[str]) -> bool:
    """Return whether an estimator built from `import_paths` may hold `type_name` after fitting.

    It may hold those objects, anything in their user modules, and the classes of their packages.
    """
    if is_always_trusted(type_name) or type_name in import_paths:
        return True
    module_name, package_name = type_name.rpartition(".")[0], get_package_name(type_name)
    if any(module_name in find_user_modules(path) for path in import_paths):
        return _inspect_definition(type_name)[0] == module_name
    packages = {get_package_name(path) for path in import_paths if not is_always_trusted(path)}
    if package_name not in packages or "__main__" in type_name:
        return False
    defining_module, is_class = _inspect_definition(type_name)
    return is_class and get_package_name(defining_module) == package_name


def _inspect_definition(import_path: str) -> tuple[str, bool]:
    """Return the defining module, which differs for a name that was only imported, and if it is a class."""
    try:
        value = import_object(import_path)
    except InputError:
        return "", False
    return getattr(value, "__module__", None) or "", inspect.isclass(value)
