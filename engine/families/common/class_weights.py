"""Class weights for any classifier, applied as sample weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.families.common.wrapper import RowTransformWrapper
from hpcval.engine.rows import Rows
from hpcval.engine.settings import Params, Setting

_WEIGHT = Setting("class_weight", "real", "", minimum=0, maximum=1e30)


class ClassWeightedFamily(RowTransformWrapper):
    setting = Setting(
        "class_weight",
        "table",
        'Multiplies the training weights by class, as in { rare = 5 }. "balanced" gives every class of a '
        "fold's training rows the same total weight.",
        choices=("none", "balanced"),
        only={"task": ("classification",)},
    )
    param_names = ("class_weight",)

    def check_setting(self, rows: Rows, value: Any) -> None:
        if isinstance(value, dict):
            validate_class_weights(value, rows.classes)

    def apply_setting(self, rows: Rows, value: Any) -> Rows:
        return apply_class_weights(rows, value)


def apply_class_weights(rows: Rows, value: str | Params) -> Rows:
    """Multiply the weights of `rows` by class. `value` is "balanced", or weights by class name."""
    if isinstance(value, dict):
        class_weights = np.array([value.get(name, 1.0) for name in rows.classes], float)
    else:
        class_totals = np.bincount(rows.y, rows.weights)
        class_weights = class_totals[class_totals > 0].mean() / np.where(class_totals, class_totals, 1)
    return replace(rows, weights=class_weights[rows.y] * (1 if rows.weights is None else rows.weights))


def validate_class_weights(weights: Params, classes: tuple[str, ...]) -> dict[str, float]:
    """Return `weights` in the order of `classes`, or raise InputError."""
    for name in weights:
        if name not in classes:
            raise InputError(
                f"class_weight names {name!r}, which is not a class; {suggest_name(name, classes)}"
            )
    try:
        weights = {name: _WEIGHT.validate_value(weights[name]) for name in classes if name in weights}
    except InputError as error:
        raise InputError(f"class_weight: {error}") from None
    if not any(weights.get(name, 1) for name in classes):
        raise InputError("class_weight is 0 for every class; give at least one class a positive weight")
    return weights
