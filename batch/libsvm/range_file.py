"""svm-scale's range files: the observed interval of each feature, and the interval that it is mapped to."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.libsvm.text_io import format_full_precision, parse_numbers, quote_token, read_lines
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array

type _TokenizedLines = Iterator[tuple[str, list[bytes]]]
"""The location, for error messages, and the tokens of each non-empty line."""


class Interval(NamedTuple):
    lower: float
    upper: float


class LabelScaling(NamedTuple):
    """The intervals of svm-scale's -y option, in file order."""

    output_interval: Interval
    input_interval: Interval


@dataclass(frozen=True, eq=False)
class RangeFile:
    """The contents of a range file. The three arrays have one entry for each scaled feature."""

    output_interval: Interval
    feature_indices: Array
    """In ascending order. A feature that is not listed is scaled to 0."""
    feature_minima: Array
    feature_maxima: Array
    label_scaling: LabelScaling | None = None


def format_range_file(ranges: RangeFile) -> Iterator[str]:
    """Yield the lines of the file."""
    if ranges.label_scaling:
        yield "y\n"
        for interval in ranges.label_scaling:
            yield _format_line(*interval)
    yield "x\n"
    yield _format_line(*ranges.output_interval)
    columns = ranges.feature_indices, ranges.feature_minima, ranges.feature_maxima
    yield from map(_format_line, *(column.tolist() for column in columns), strict=True)


def read_range_file(path: Path) -> RangeFile:
    """Read and validate a range file. Constant features are dropped."""
    numbered_lines = enumerate(map(bytes.split, read_lines(path)), 1)
    lines = ((f"{path}, line {line_number}", tokens) for line_number, tokens in numbered_lines if tokens)

    def read_line() -> tuple[str, list[bytes]]:
        if line := next(lines, None):
            return line
        raise InputError(f"{path}: ends before the feature limits; regenerate it with scale -s")

    def read_interval(allow_equal: bool = False) -> Interval:
        location, tokens = read_line()
        lower, upper = parse_numbers(tokens, location, 2).tolist()
        if lower > upper or (lower == upper and not allow_equal):
            raise InputError(f"{location}: {lower:g} is not below {upper:g}; write the lower limit first")
        return Interval(lower, upper)

    label_scaling = None
    location, tokens = read_line()
    if tokens == [b"y"]:
        label_scaling = LabelScaling(read_interval(), read_interval(allow_equal=True))
        location, tokens = read_line()
    if tokens != [b"x"]:
        raise InputError(
            f"{location}: {quote_token(b' '.join(tokens))} is not 'x'; pass a range file written by scale -s"
        )
    return RangeFile(read_interval(), *_parse_feature_ranges(lines), label_scaling)


def _format_line(*values: float) -> str:
    return " ".join(map(format_full_precision, values)) + "\n"


def _parse_feature_ranges(lines: _TokenizedLines) -> tuple[Array, Array, Array]:
    """Return `(feature_indices, minima, maxima)` of the features that are not constant."""
    entries: list[Array] = []
    previous_index = -1
    for location, tokens in lines:
        index, minimum, maximum = entry = parse_numbers(tokens, location, 3)
        if not previous_index < index <= limits.MAX_FEATURE_INDEX or index % 1:
            raise InputError(
                f"{location}: the index {index:g} is not valid; write integer indices in ascending order, "
                f"from 0 to {limits.MAX_FEATURE_INDEX:,}"
            )
        if minimum > maximum:
            raise InputError(f"{location}: {minimum:g} is above {maximum:g}; write the minimum first")
        if minimum < maximum:
            entries.append(entry)
        previous_index = index
    feature_indices, minima, maxima = np.reshape(entries, (-1, 3)).T
    return feature_indices.astype(int), minima, maxima
