"""Expand the value of a hyperparameter in the run file: a list, a stepped range or a continuous range."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.ranges import Range
from hpcval.engine.settings import Setting

RANGE_SCALES: dict[str, Callable[[float], float]] = {
    "log2": lambda exponent: 2.0**exponent,
    "log10": lambda exponent: 10.0**exponent,
    "linear": lambda value: value,
}
MAX_CANDIDATES = 100_000
DISTRIBUTION_NAMES = ("log_uniform", "uniform")


def expand_values(setting: Setting, raw_value: Any) -> list[Any]:
    """Return the validated values of `raw_value`: one value, a stepped range, or a list of either.

    A continuous range gives `[Range]`.
    """
    if _is_distribution(setting, raw_value):
        return [_parse_distribution(setting, raw_value)]
    if not isinstance(raw_value, list) or (setting.kind == "list" and _is_flat_list(raw_value)):
        raw_value = [raw_value]
    if not raw_value:
        raise InputError("[] has no values; give at least one")
    values: list[Any] = []
    for item in raw_value:
        values += _expand_item(setting, item)
        if len(values) > MAX_CANDIDATES:
            raise InputError(f"has over {MAX_CANDIDATES:,} values; give fewer")
    return [setting.validate_value(value) for value in values]


def _is_distribution(setting: Setting, item: Any) -> bool:
    return isinstance(item, dict) and setting.kind != "table" and bool(item.keys() & DISTRIBUTION_NAMES)


def _parse_distribution(setting: Setting, table: dict[str, Any]) -> Range:
    name = next(name for name in DISTRIBUTION_NAMES if name in table)
    bounds = table[name]
    if setting.kind not in ("real", "integer", "any"):
        raise InputError(f"is not a number, so {name} does not apply; give a list of values")
    if len(table) != 1 or not isinstance(bounds, list) or len(bounds) != 2:
        raise InputError(f"{table!r} is not a range; write {{ {name} = [low, high] }}")
    Setting(name, "list", "", minimum=-1e100, maximum=1e100).validate_value(bounds)
    low, high = map(setting.validate_value, bounds)
    if low >= high:
        raise InputError(f"{name} = {bounds!r} is empty; write the lower bound first")
    if name == "log_uniform" and low <= 0:
        raise InputError(f"log_uniform = {bounds!r} needs bounds above 0; raise {low}, or use uniform")
    # The types of a wrapped estimator's parameters are unknown, and [0, 1] means a fraction.
    is_integer = type(low) is type(high) is int and (setting.kind == "integer" or high > 1)
    return Range(low, high, name == "log_uniform", is_integer)


def _expand_item(setting: Setting, item: Any) -> list[Any]:
    if _is_distribution(setting, item):
        raise InputError(f"{item!r} is a continuous range, which cannot be part of a list; give it alone")
    if not isinstance(item, dict) or setting.kind == "table":
        return [item]
    if setting.kind != "any":
        return _expand_range(item)
    if not item.keys() & RANGE_SCALES:
        return [item]
    values = _expand_range(item)
    return [int(value) for value in values] if all(float(value).is_integer() for value in values) else values


def _is_flat_list(items: list[Any]) -> bool:
    return not any(isinstance(item, list | str) for item in items)


def _expand_range(table: dict[str, Any]) -> list[float]:
    if len(table) != 1:
        raise InputError(f"{table!r} is not a range; write one such as {{ log2 = [first, last, step] }}")
    ((scale, bounds),) = table.items()
    if scale not in RANGE_SCALES:
        raise InputError(
            f"{scale!r} is not a kind of range; {suggest_name(scale, [*RANGE_SCALES, *DISTRIBUTION_NAMES])}"
        )
    if not isinstance(bounds, list) or len(bounds) != 3:
        raise InputError(f"{scale} = {bounds!r} is not a range; write three numbers, [first, last, step]")
    first, last, step = Setting(scale, "list", "", minimum=-1e100, maximum=1e100).validate_value(bounds)
    if step == 0 or (last - first) / step < 0:
        raise InputError(f"{scale} = {bounds!r} never gets from {first} to {last}; change the step")
    if (step_count := (last - first) / step + 1e-9) >= MAX_CANDIDATES:
        raise InputError(f"{scale} = {bounds!r} has over {MAX_CANDIDATES:,} values; use a larger step")
    # With decimal arithmetic, a widened range contains exactly the values that are already computed.
    points = [Decimal(str(first)) + index * Decimal(str(step)) for index in range(int(step_count) + 1)]
    try:
        return [RANGE_SCALES[scale](type(first + step)(point)) for point in points]
    except OverflowError:
        raise InputError(f"{scale} = {bounds!r} is too large; these are exponents, not values") from None
