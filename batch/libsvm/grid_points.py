"""The points of a grid.py search: their ranges, their order, and those of a resumed search."""

import re
from itertools import chain, product, zip_longest
from pathlib import Path

from hpcval.batch.config.value_ranges import MAX_CANDIDATES, expand_values
from hpcval.batch.libsvm.command_line import CommandLine, parse_number
from hpcval.batch.libsvm.svm_params import DEFAULT_LOG2_RANGES
from hpcval.batch.libsvm.text_io import quote_token, read_lines
from hpcval.engine.errors import InputError
from hpcval.engine.settings import Params, Setting

type GridPoint = dict[str, float]
"""The base-2 exponent on each searched axis: "c", "g" or both."""

type Log2Ranges = dict[str, list[float]]
"""The inclusive [begin, end, step] of the exponents on each searched axis."""

HYPERPARAMETER_BY_AXIS = {"c": "C", "g": "gamma"}


def parse_log2_ranges(command_line: CommandLine) -> Log2Ranges:
    """Return the ranges of -log2c and -log2g, omitting an axis that is null."""
    ranges: Log2Ranges = {}
    for axis in HYPERPARAMETER_BY_AXIS:
        flag = f"-log2{axis}"
        if flag not in command_line.flags:
            ranges[axis] = _get_default_range(axis)
        elif (text := command_line.flags[flag][0]) != "null":
            ranges[axis] = [parse_number(Setting(flag, "real", ""), token) for token in text.split(",")]
        if axis in ranges and f"-{axis}" in command_line.flags:
            raise InputError(f"-{axis} has no effect, since {flag} searches over it; add {flag} null")
    if not ranges:
        raise InputError("-log2c and -log2g are both null, so there is nothing to search; use train -v")
    return ranges


def generate_points(ranges: Log2Ranges) -> list[GridPoint]:
    """Return all points in grid.py's coarse-to-fine order.

    Each axis is ordered by bisection, and the axis with the lower resolution so far gets the next value.
    """
    exponents = {axis: _order_by_bisection(_expand_range(axis, bounds)) for axis, bounds in ranges.items()}
    if len(exponents) == 1:
        return [{axis: exponent} for axis, values in exponents.items() for exponent in values]
    log2_c, log2_gamma = exponents["c"], exponents["g"]
    if (point_count := len(log2_c) * len(log2_gamma)) > MAX_CANDIDATES:
        raise InputError(
            f"-log2c and -log2g give {point_count:,} points, but the limit is {MAX_CANDIDATES:,}; "
            "use larger steps"
        )

    def get_sort_key(indices: tuple[int, int]) -> tuple[float, int, int]:
        # A point is visited when the later of its two values is added. At equal resolution, gamma is first.
        c_index, gamma_index = indices
        return max((c_index / len(log2_c), 1, gamma_index), (gamma_index / len(log2_gamma), 0, c_index))

    index_pairs = sorted(product(range(len(log2_c)), range(len(log2_gamma))), key=get_sort_key)
    return [{"c": log2_c[c_index], "g": log2_gamma[gamma_index]} for c_index, gamma_index in index_pairs]


def read_resumed_points(path: Path, axes: list[str]) -> list[GridPoint]:
    """Return the distinct points of the earlier -out file `path`.

    Its rates are ignored: they come from the store, so that all points are evaluated on the same folds.
    """
    line_pattern = "".join(rf"log2{axis}=(\S+)\s+" for axis in axes) + r"rate=\S+"
    points = {}
    for line_number, line in enumerate(map(bytes.strip, read_lines(path)), 1):
        location = f"{path}, line {line_number}"
        if match := re.fullmatch(line_pattern, line.decode(errors="replace")):
            exponents = [_parse_exponent(token, location) for token in match.groups()]
            points[match.groups()] = dict(zip(axes, exponents, strict=True))
        elif line:
            raise InputError(
                f"{location}: {quote_token(line)} does not match this search's output format; remove -resume"
            )
    return list(points.values())


def get_point_params(point: GridPoint, params: Params) -> Params:
    """Return the values that `point` gives to hyperparameters in `params`.

    nu-SVC has no C, and a linear kernel has no gamma.
    """
    return {
        HYPERPARAMETER_BY_AXIS[axis]: 2.0**exponent
        for axis, exponent in point.items()
        if HYPERPARAMETER_BY_AXIS[axis] in params
    }


def _get_default_range(axis: str) -> list[float]:
    begin, end, step = DEFAULT_LOG2_RANGES[HYPERPARAMETER_BY_AXIS[axis]]
    return [end, begin, -step] if axis == "g" else [begin, end, step]  # grid.py's gamma descends.


def _expand_range(axis: str, bounds: list[float]) -> list[float]:
    try:
        exponents = expand_values(Setting(axis, "any", ""), {"linear": bounds})
    except InputError as error:
        raise InputError(f"-log2{axis}: {error}".replace("linear = ", "")) from None
    # grid.py prints the exponents of its default ranges as integers, and all others as floats.
    number_type = type(bounds[0])
    return [number_type(exponent) for exponent in exponents]


def _order_by_bisection(values: list[float]) -> list[float]:
    if len(values) < 2:
        return values
    middle = len(values) // 2
    halves = zip_longest(_order_by_bisection(values[:middle]), _order_by_bisection(values[middle + 1 :]))
    return [values[middle], *(value for value in chain.from_iterable(halves) if value is not None)]


def _parse_exponent(token: str, location: str) -> float:
    if re.fullmatch(r"-?\d{1,3}", token):
        return int(token)
    exponent: float = parse_number(Setting(location, "real", "", minimum=-1000, maximum=1000), token)
    return exponent
