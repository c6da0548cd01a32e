"""Formatting of scores, hyperparameter values and candidate names."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hpcval.batch.analysis.hyperparameters import is_power_of_two
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.plan import Plan
from hpcval.engine.scoring.metric import Metric

PERCENT_METRICS = ("error", "accuracy", "balanced-error", "balanced-accuracy", "sensitivity", "specificity")
"""Names of the metrics that are displayed as percentages."""


def format_score(metric: Metric, score: float | None) -> str:
    """Format `score` with the precision that suits `metric`; "-" if it is None or NaN."""
    if score is None or math.isnan(score):
        return "-"
    if metric.name in PERCENT_METRICS:
        return format_percent(score)
    if metric.higher_is_better and abs(score) < 10:
        return f"{score:.4f}"
    return f"{score:,.0f}" if 1e3 <= abs(score) < 1e9 else f"{score:#.4g}"


def format_number(value: float, digit_count: int) -> str:
    """Format `value` with `digit_count` significant digits, but write 1.135e+05 as 113,530."""
    text = f"{value:.{digit_count}g}"
    return f"{value:,.0f}" if "e+" in text and abs(value) < 1e9 else text


def format_percent(fraction: float) -> str:
    return "-" if math.isnan(fraction) else f"{fraction:.2%}"


def format_p_value(p_value: float) -> str:
    if math.isnan(p_value):
        return "-"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def join_with_and(items: Sequence[str]) -> str:
    """Join a non-empty sequence as in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def get_row_noun(plan: Plan) -> str:
    """Return what messages call a row of the plan's data: "pixel" for a scene, otherwise "row"."""
    return "pixel" if plan.dataset.schema.is_scene else "row"


def format_hyperparameter_value(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def choose_value_formatter(values: Iterable[Any]) -> Callable[[Any], str]:
    """Return the formatter for one hyperparameter's `values`: "2^k" notation suits a wide log2 grid."""
    floats = {value for value in values if isinstance(value, float)}
    is_log2_grid = len(floats) > 2 and all(map(is_power_of_two, floats))
    if is_log2_grid and (min(floats) < 0.1 or max(floats) > 999):
        return _format_power_of_two
    return format_hyperparameter_value


def format_assignments(candidate: Candidate, names: Iterable[str]) -> str:
    """Format as in "C = 32, gamma = 2", with those hyperparameters in `names` that `candidate` has."""
    values = candidate.settings
    return ", ".join(
        f"{name} = {format_hyperparameter_value(values[name])}" for name in names if name in values
    )


def format_candidate(candidate: Candidate, names: Iterable[str]) -> str:
    """Format as in "svm (C = 32, gamma = 2)"."""
    assignments = format_assignments(candidate, names)
    return f"{candidate.label} ({assignments})" if assignments else candidate.label


def _format_power_of_two(value: Any) -> str:
    return f"2^{math.log2(value):.0f}" if isinstance(value, float) else format_hyperparameter_value(value)
