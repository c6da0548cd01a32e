"""Synthetic data and fitting helpers for the tests of the linear family."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from hpcval.engine.context import TaskContext
from hpcval.engine.families.linear.family import LinearFamily
from hpcval.engine.rows import Rows

LINEAR = LinearFamily()


def make_linear_rows(seed=0, row_count=80, feature_count=6, class_count=0, is_weighted=False, density=None):
    """Return rows with a noisy linear target. Features are correlated, or sparse with `density`."""
    rng = np.random.default_rng(seed)
    if density:
        x = sparse.random_array((row_count, feature_count), density=density, format="csr", rng=rng)
    else:
        x = rng.normal(size=(row_count, feature_count)) + rng.normal(size=(row_count, 1)) + 1
    output_count = class_count or 1
    outputs = x @ rng.normal(size=(feature_count, output_count)) + rng.normal(size=(row_count, output_count))
    y = (outputs - outputs.mean(axis=0)).argmax(axis=1).astype(np.int32) if class_count else outputs[:, 0] + 3
    sample_weight = rng.integers(0, 4, row_count).astype(float) if is_weighted else None
    return Rows(x, y, tuple("abcdef"[:class_count]), weights=sample_weight)


def make_count_rows(**options):
    """Return `make_linear_rows(**options)` with Poisson counts, whose log mean is the standardised target."""
    rows = make_linear_rows(**options)
    means = np.exp((rows.y - rows.y.mean()) / rows.y.std())
    return replace(rows, y=np.random.default_rng(0).poisson(means).astype(float))


def fit_model(rows, **params):
    """Fit and assert convergence. The keyword `lambda_` stands for "lambda"."""
    model = LINEAR.fit(rows, {name.rstrip("_"): value for name, value in params.items()}, TaskContext())
    assert model.converged
    return model


def predict_outputs(model, x, **params):
    """Return the class probabilities, or the regression outputs."""
    prediction = LINEAR.predict(model, params, x, TaskContext(), True)
    return prediction.values if prediction.scores is None else prediction.scores


def compute_kkt_violation(rows, model, lambda_, l1_ratio, **params):
    """Return the largest violation of the optimality conditions of the documented objective."""
    coef, outputs = model.arrays["weights"], predict_outputs(model, rows.x, **params)
    if rows.classes:
        residuals = (outputs - np.eye(len(rows.classes))[rows.y]).T[-len(coef) :]
    else:
        residuals = (outputs - rows.y)[None]
    sample_weight = np.ones(len(rows)) if rows.weights is None else rows.weights
    residuals = residuals * sample_weight / sample_weight.sum()
    gradient, l1 = residuals @ rows.x + lambda_ * (1 - l1_ratio) * coef, lambda_ * l1_ratio
    violations = np.where(coef == 0, abs(gradient) - l1, abs(gradient + l1 * np.sign(coef)))
    return max(violations.max(), abs(residuals.sum(axis=1)).max())
