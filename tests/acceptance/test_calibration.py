"""Calibration of the bias-corrected and nested estimates, on synthetic data with a known true error."""

import numpy as np
import pytest

from hpcval.batch.analysis.selection import summarize_selection
from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.run import run_plan
from hpcval.engine.context import TaskContext

pytestmark = pytest.mark.slow

SVM_GRID = '[[model]]\nfamily = "svm"\nC = { log2 = [-3, 9, 2] }\ngamma = { log2 = [-5, 3, 2] }'


def evaluate_arrays(directory, x, y, sections) -> Results:
    directory.mkdir()
    np.savez(directory / "data.npz", x=x, y=y)
    (directory / "run.toml").write_text(f'[data]\npath = "data.npz"\n{sections}')
    with open_pool() as pool:
        pool.set_limits(1, None)
        return run_plan(load_plan(directory / "run.toml", save=True), pool)


def make_regression(rng, row_count):
    x = rng.normal(size=(row_count, 15))
    return x, x[:, :5].sum(axis=1) / 2 + rng.normal(size=row_count)


def make_classification(rng, row_count):
    y = rng.integers(2, size=row_count)
    return rng.normal(size=(row_count, 6)) + np.outer(y, [1.2, 0.8, 0, 0, 0, 0]), y


def test_estimates_remove_selection_bias_on_random_labels(tmp_path):
    sections = """
    [validation]
    folds = 5
    nested = true
    inner_folds = 3
    [preprocess]
    select = [2, 8, 30, 100]
    [[model]]
    family = "svm"
    C = { log2 = [-1, 7, 2] }
    gamma = { log2 = [-6, 2, 2] }
    """
    trials = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(60, 5000)), rng.permutation(60) % 2
        results = evaluate_arrays(tmp_path / str(seed), x, y, sections)
        summary, validation_error = (
            summarize_selection(results),
            results.table.validation[results.selected_index],
        )
        assert summary and summary.estimate and results.nested_estimate
        has_warning = any(
            diagnostic.kind in ("constant", "inconclusive") for diagnostic in summary.diagnostics
        )
        trials.append((validation_error, summary.estimate.value, results.nested_estimate.score, has_warning))
    uncorrected_error, corrected_error, nested_error, warning_rate = np.mean(trials, axis=0)
    print(
        f"uncorrected {uncorrected_error:.3f}, corrected {corrected_error:.3f}, nested {nested_error:.3f}, "
        f"warning rate {warning_rate:.2f}"
    )
    assert len(results.plan.candidates) == 100
    assert uncorrected_error < 0.42
    assert corrected_error == pytest.approx(0.5, abs=0.04)
    assert nested_error == pytest.approx(0.5, abs=0.04)
    assert warning_rate >= 0.8


@pytest.mark.parametrize(
    ("make_data", "sections"),
    [
        (make_regression, '[[model]]\nfamily = "linear"\nlambda = { log10 = [-3, 1, 0.2] }'),
        (make_classification, SVM_GRID),
        (make_classification, f'{SVM_GRID}\n[search]\nrace = true\n[select]\nrule = "one-se"'),
    ],
    ids=["ridge", "svm", "raced"],
)
def test_confidence_interval_covers_true_error_of_final_model(tmp_path, make_data, sections):
    x_test, y_test = make_data(np.random.default_rng(10**6), 20_000)
    covered_mask, relative_errors = [], []
    for seed in range(100):
        results = evaluate_arrays(
            tmp_path / str(seed), *make_data(np.random.default_rng(seed), 100), sections
        )
        final, summary = (
            open_model(results.plan.run.store, results.final_model_key),
            summarize_selection(results),
        )
        assert summary and summary.estimate
        true_error = np.mean((final.predict(x_test, False, TaskContext()).values - y_test) ** 2)
        covered_mask.append(summary.estimate.low <= true_error <= summary.estimate.high)
        relative_errors.append(summary.estimate.value / true_error - 1)
    print(f"coverage {np.mean(covered_mask):.2f}, mean relative error {np.mean(relative_errors):+.3f}")
    assert np.mean(covered_mask) >= 0.9
    assert -0.03 < np.mean(relative_errors) < 0.15
