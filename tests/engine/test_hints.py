"""Hints for names from other libraries must not suggest a key or metric with another meaning."""

import pytest

from hpcval.engine.errors import suggest_name
from hpcval.engine.families.registry import get_family
from hpcval.engine.scoring.metrics import METRICS


@pytest.mark.parametrize(
    ("family_name", "unknown_name", "expected_phrases"),
    [
        ("linear", "alpha", ["'l1_ratio' (glmnet", "'lambda' (scikit-learn"]),
        ("linear", "C", ["'lambda', which is 1 / (C"]),
        ("boosting", "alpha", ["no L1 penalty"]),
        ("mlp", "alpha", ["'weight_decay'"]),
        ("svm", "eps", ["'tolerance'", "'epsilon'"]),
        ("svm", "sigma", ["1 / (2 sigma^2)"]),
        ("forest", "max_features", ["a fraction"]),
    ],
)
def test_hint_explains_inexact_equivalent(family_name, unknown_name, expected_phrases):
    hint = suggest_name(unknown_name, [setting.name for setting in get_family(family_name).settings])
    assert all(phrase in hint for phrase in expected_phrases)


@pytest.mark.parametrize("name", ["mape", "RMSLE", "pr-auc"])
def test_similar_spelling_of_another_metric_is_not_suggested(name):
    assert suggest_name(name, METRICS).startswith("choose from")
