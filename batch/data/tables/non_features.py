"""Detection of columns that are not features by default: dates, row counters and unique identifiers.

They locate a row in the data collection, so a model can use them to look up the targets of neighbouring rows.
No rule here reads the target.
"""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from hpcval.batch.data.tables.table import normalize_name
from hpcval.engine.rows import Array

MIN_ROW_COUNT = 10
"""In a shorter column, distinct or ordered values are no evidence without a matching name."""
MIN_DISTINCT_FRACTION = 0.9
MIN_EXPECTED_TIE_COUNT = 12
"""A measurement that is expected to have this many ties has none with a probability of about exp(-12)."""
MIN_CODE_DIGIT_COUNT = 8
SAMPLE_SIZE = 256

_ROW_COUNTER_NAME = re.compile(r"#|column \d+|id|index|idx|n[or]\.?|obs|row[ _.]?(names?|id|number|no)?")
_IDENTIFIER_NAME = re.compile(
    r"id .*|(.* )?((u|uu|gu|p|row|sample|record|case|patient|subject|user|customer)?id|identifier|key|code"
    r"|serial|accession|idx|no|nr|(sample|record|row|case|serial|order|code|id) (num|number))"
)
_MEASUREMENT_NAME = re.compile(
    r"(.* )?(age|amount|area|concentration|cost|depth|distance|dos(ag)?e|height|income|length|mass|population"
    r"|pressure|price|revenue|salary|sales|size|speed|temperature|volume|wavelength|weight|width)( .*)?"
)
_TIME_NAME = re.compile(r"(.* )?(date|datetime|time|timestamp|ts|epoch|unix|created|updated)( .*)?|.* at")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"([0-2]?\d|3[01])(st|nd|rd|th)?"
_YEAR = r"(1[6-9]|2[01])\d\d"
_DATE = re.compile(
    rf"""((mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    ( {_YEAR}[-/.]{_DAY}[-/.]{_DAY} | {_YEAR}[01]\d[0-3]\d(?=[t\ _]\d)
    | {_DAY}(?P<separator>[-/.])\ ?{_DAY}(?P=separator)\ ?({_YEAR}|\d\d)
    | ({_DAY}[-/.\ ]*)?{_MONTH}[-/,\ ]*({_YEAR}|\d\d) | {_DAY}[-/.\ ]+{_MONTH}
    | {_MONTH}[-/\ ]+{_DAY}(\ [\d:]{{8}})?[-/,\ ]+({_YEAR}|\d\d) | {_YEAR}[-/\ ]{_MONTH}([-/\ ]{_DAY})?
    | {_YEAR}[-/m](0?[1-9]|1[0-2]) | (0?[1-9]|1[0-2])[-/]{_YEAR}
    | {_YEAR}[-\ ]?(q[1-4]|w[0-5]\d) | q[1-4][-/\ ]{_YEAR}
    )([t\ ,_:]+\d\d?[:.h]?\d\d.{{0,30}}|z)?""",
    re.VERBOSE,
)
_UNIX_TIME_RANGE = (6e8, 2.2e9)
"""In seconds: the years 1989 to 2039."""
_SPREADSHEET_DATE_RANGE = (25_000, 55_000)
"""In days since 1900: the years 1968 to 2050."""


def is_date_column(name: str, values: Array, levels: Sequence[str]) -> bool:
    """Return whether a column holds dates. `values` are numbers, or indices into `levels`, without NaN."""
    if levels:
        sample_indices = values[:: len(values) // SAMPLE_SIZE + 1].astype(int).tolist()
        if not any(_DATE.fullmatch(levels[index].lower()) for index in sample_indices[:8]):
            return False
        return bool(np.mean([bool(_DATE.fullmatch(levels[index].lower())) for index in sample_indices]) > 0.9)
    if values[0] < _SPREADSHEET_DATE_RANGE[0]:
        return False
    words, minimum, maximum = split_words(name), values.min(), values.max()
    has_time_name = bool(_TIME_NAME.fullmatch(words))
    if not has_time_name and len(values) < MIN_ROW_COUNT:
        return False
    if "date" in words.split() and maximum < _SPREADSHEET_DATE_RANGE[1]:
        return bool(minimum >= _SPREADSHEET_DATE_RANGE[0])
    if _are_compact_dates(values):
        return True
    unit = 1000.0 ** np.floor(np.log10(maximum / _UNIX_TIME_RANGE[0]) / 3)  # Seconds down to nanoseconds.
    is_unix_time = (
        unit >= 1 and _UNIX_TIME_RANGE[0] <= minimum / unit and maximum / unit < _UNIX_TIME_RANGE[1]
    )
    return bool(is_unix_time and (has_time_name or _is_monotonic(values)))


def is_row_counter(name: str, values: Array, row_indices: Array) -> bool:
    """Return whether a numeric column has a name such as `id` and increases with `row_indices`."""
    if not _ROW_COUNTER_NAME.fullmatch(normalize_name(name)):
        return False
    return len(values) > 2 and bool((np.diff(values) == np.diff(row_indices)).all())


def classify_identifier(
    name: str, values: Array, levels: Sequence[str]
) -> Literal["certain", "possible"] | None:
    """Return whether a column identifies the rows. `values` are numbers or level indices, without NaN.

    It is "possible" if a measurement could have the same values, as a dose in even steps does.
    """
    if not values[0].is_integer() or len(values) < MIN_ROW_COUNT:
        return None
    if levels:
        return "certain" if len(levels) >= MIN_DISTINCT_FRACTION * len(values) else None
    sample = values[:: len(values) // SAMPLE_SIZE + 1]
    if len(set(sample.tolist())) < MIN_DISTINCT_FRACTION * len(sample) or (values != np.round(values)).any():
        return None
    distinct = np.unique(values)
    tie_count = len(values) - len(distinct)
    if len(distinct) < MIN_DISTINCT_FRACTION * len(values):
        return None
    if has_identifier_name(name) or _ROW_COUNTER_NAME.fullmatch(split_words(name)):
        return "certain"
    if _MEASUREMENT_NAME.fullmatch(split_words(name)):
        return None
    steps = np.diff(distinct)
    is_long = len(values) >= 2 * MIN_ROW_COUNT
    if not tie_count and steps.min() == steps.max() and (is_long or _is_monotonic(values)):
        return "certain" if steps[0] == 1 else "possible"
    if _estimate_tie_count(distinct) >= MIN_EXPECTED_TIE_COUNT + 5 * tie_count:
        return "certain" if np.median(steps) == 1 else "possible"
    return "possible" if not tie_count and is_long and _are_sparse_identifiers(values, distinct) else None


def has_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.fullmatch(split_words(name)))


def split_words(name: str) -> str:
    """Return "sample id" for names such as SampleID, sample_id and Sample.Id."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _estimate_tie_count(distinct: Array, window: int = 5) -> float:
    """Estimate the ties among independent draws that have the local density of the sorted `distinct`."""
    if distinct[-1] - distinct[0] >= 2**53:
        return 0.0
    resolution = np.gcd.reduce(np.diff(distinct).astype(np.int64))
    densities = window * resolution / (distinct[window:] - distinct[:-window])
    return float(densities.mean() * len(distinct) / 2)


def _are_sparse_identifiers(values: Array, distinct: Array) -> bool:
    """Detect long codes of one length, and counters that skip numbers at a steady rate."""
    digit_counts = {len(f"{value:.0f}") for value in (distinct[0], distinct[-1])}
    if distinct[0] > 0 and len(digit_counts) == 1 and min(digit_counts) >= MIN_CODE_DIGIT_COUNT:
        return True
    deviations = distinct - np.linspace(distinct[0], distinct[-1], len(distinct))
    return _is_monotonic(values) and bool(np.abs(deviations).max() < 0.15 * np.ptp(distinct))


def _is_monotonic(values: Array) -> bool:
    increments = np.diff(values)
    return bool(increments.min() >= 0 or increments.max() <= 0)


def _are_compact_dates(values: Array) -> bool:
    """Return whether all values are integers of the form YYYYMMDD, optionally followed by hh, mm and ss."""
    time_digit_count = len(f"{values[0]:.0f}") - 8
    if time_digit_count not in (0, 2, 4, 6) or (values != np.round(values)).any():
        return False
    dates = values // 10**time_digit_count
    years, months, days = dates // 10_000, dates // 100 % 100, dates % 100
    valid_mask = (
        (years >= 1800) & (years < 2200) & (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)
    )
    return bool(valid_mask.all())
