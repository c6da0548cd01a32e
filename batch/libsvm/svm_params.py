"""The SVM family's defaults and hyperparameters, for the LIBSVM commands and the scikit-learn estimators."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hpcval.engine.families.svm.settings import DEFAULT_EPSILON, SETTINGS
from hpcval.engine.rows import Task
from hpcval.engine.settings import Params, Setting

_LIBSVM_SETTINGS = [
    replace(setting, default=DEFAULT_EPSILON) if setting.name == "epsilon" else setting
    for setting in SETTINGS
]
"""Unlike a run file, LIBSVM has a default epsilon in the target's units."""
SVM_DEFAULTS: Params = {setting.name: setting.default for setting in _LIBSVM_SETTINGS}
DEFAULT_LOG2_RANGES: dict[str, list[int]] = {
    setting.name: setting.grid["log2"] for setting in SETTINGS if setting.name in ("C", "gamma")
}
"""grid.py's default exponents of C and gamma, each as an ascending, inclusive [begin, end, step]."""


def build_svm_params(task: Task, get_value: Callable[[Setting], Any]) -> Params:
    """Return `get_value(setting)` by name for each hyperparameter that has a default and applies.

    As in LIBSVM, a hyperparameter that the task, formulation or kernel does not use is ignored.
    """
    params: Params = {}
    for setting in _LIBSVM_SETTINGS:
        if setting.default is not None and setting.is_applicable(params | {"task": task}):
            params[setting.name] = get_value(setting)
    return params
