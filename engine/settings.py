"""Hyperparameter declarations, which generate run-file validation, the TUI's forms and the reference."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hpcval.engine.errors import InputError, suggest_name

type Params = dict[str, Any]
"""Hyperparameter values by name: one JSON value for each applicable setting."""

type Kind = Literal["real", "integer", "choice", "flag", "text", "list", "table", "any"]

_ACCEPTED_TYPES: dict[Kind, tuple[tuple[type, ...], str]] = {
    "real": ((int, float), "a number"),
    "integer": ((int,), "an integer"),
    "flag": ((bool,), "true or false"),
    "text": ((str,), "a quoted string"),
    "list": ((list,), "a list of numbers"),
    "table": ((dict,), "a table such as { name = 1 }"),
    "any": ((bool, int, float, str, list, dict), "a number, a string, a list or a table"),
}
"""For each kind but "choice": the accepted Python types, and their description in error messages."""


@dataclass(frozen=True)
class Setting:
    """The declaration of one hyperparameter."""

    name: str
    kind: Kind
    """A value of kind "list" is a list of numbers, so a grid of such values is a list of lists."""
    help: str
    default: Any = None
    """If None, a candidate omits the hyperparameter unless the run file sets it."""
    choices: tuple[str, ...] = ()
    """Accepted strings, simplest model first. Any kind may have some, as in gamma = "auto"."""
    above: float = -math.inf
    """Exclusive lower bound; `minimum` and `maximum` are inclusive."""
    minimum: float = -math.inf
    maximum: float = math.inf
    simpler: Literal["lower", "higher"] | None = None
    """The direction in which numeric values give a simpler model."""
    only: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    """Conditions for having an effect: each key, an earlier setting or "task", has one of its values."""
    grid: Any = None
    """A recommended initial grid in run-file syntax, which forms offer."""

    def is_applicable(self, params: Params) -> bool:
        """Return whether `params` satisfies every condition in `only`."""
        return all(params.get(name) in values for name, values in self.only.items())

    def validate_value(self, value: Any) -> Any:
        """Return `value` in its canonical type, so that 1 and 1.0 are one candidate, or raise InputError."""
        if isinstance(value, str) and value in self.choices:
            return value
        if self.kind == "choice":
            raise InputError(f"{value!r} is not known; {suggest_name(str(value), self.choices)}")
        if self.kind == "integer" and isinstance(value, float) and value.is_integer():
            value = int(value)
        types, description = _ACCEPTED_TYPES[self.kind]
        if type(value) not in types:
            alternatives = "".join(f" or {choice!r}" for choice in self.choices)
            raise InputError(f"{value!r} is not valid; write {description}{alternatives}")
        if self.kind in ("table", "any"):
            try:
                json.dumps(value)
            except TypeError:
                raise InputError(f"{value!r} holds a date or a time; write it as a quoted string") from None
        if self.kind == "list":
            return [self._validate_range(item) for item in value]
        if self.kind == "real":
            return float(self._validate_range(value))
        return self._validate_range(value) if self.kind == "integer" else value

    def _validate_range(self, value: Any) -> Any:
        if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
            raise InputError(f"{value!r} is not valid; write a finite number")
        for is_satisfied, requirement in (
            (value > self.above, f"above {self.above:g}"),
            (value >= self.minimum, f"at least {self.minimum:g}"),
            (value <= self.maximum, f"at most {self.maximum:g}"),
        ):
            if not is_satisfied:
                raise InputError(f"{value!r} is out of range; it must be {requirement}")
        return value


def compute_complexity_key(settings: Sequence[Setting], params: Params) -> tuple[float, ...]:
    """Return a sort key that orders candidates simplest first, lexicographically over `settings`."""
    return tuple(_compute_complexity(setting, params.get(setting.name)) for setting in settings)


def _compute_complexity(setting: Setting, value: Any) -> float:
    if setting.kind == "choice" and value in setting.choices:
        return setting.choices.index(value)
    if setting.simpler is None:
        return 0.0
    if setting.kind == "flag":
        value = bool(value)
    # An absent limit is infinite, and an absent penalty is zero.
    if not isinstance(value, int | float | list):
        return math.inf if setting.simpler == "lower" else 0.0
    magnitude = float(sum(value) if isinstance(value, list) else value)
    return magnitude if setting.simpler == "lower" else -magnitude
