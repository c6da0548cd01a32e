"""Prediction in single precision gives the labels of double precision."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hpcval.engine.context import CancellationToken, TaskContext
from hpcval.engine.families.svm.expansion import SinglePrecisionExpansion
from hpcval.engine.families.svm.kernel import Kernel
from hpcval.engine.families.svm.prediction import Predictor
from hpcval.engine.families.svm.rounding_bound import RoundingBound
from tests.engine.families.svm.problems import fit_svm_model, make_params, make_problem


@pytest.fixture(autouse=True)
def use_single_precision_on_small_problems(monkeypatch):
    monkeypatch.setattr("hpcval.engine.families.svm.prediction.MIN_SINGLE_PRECISION_SIZE", 1)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("gamma", [1e-9, 1e-3, 0.3, 40])
@pytest.mark.parametrize(("feature_count", "cluster_offset"), [(1, 0), (7, 0), (7, 300), (150, 0)])
def test_rounding_error_is_within_a_small_bound(gamma, feature_count, cluster_offset):
    """The coefficients are equal and the vectors are repeated, so that rounding errors add up."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(120, feature_count)) + cluster_offset * rng.integers(2, size=(120, 1))
    vectors, x = np.repeat(points[:3], 50, axis=0), points[2:] + 0.01
    coefficients, expansion = np.ones((1, 150)), SinglePrecisionExpansion(vectors, np.array([50, 100]), "rbf")
    sums, terms = np.zeros((2, 1, len(x))), expansion.prepare_terms(coefficients[None])
    expansion.accumulate_sums(sums, Kernel("rbf", gamma), terms, x, CancellationToken(), None)
    kernel_values = np.exp(-gamma * cdist(vectors, x, "sqeuclidean"))
    expected = np.array([kernel_values[:50].sum(axis=0), kernel_values[50:].sum(axis=0)])
    errors = RoundingBound(expansion, gamma, coefficients).compute_errors(sums[:, 0], x)
    assert np.all(np.abs(sums[:, 0] - expected) <= errors)
    assert cluster_offset or errors.max() < 1e-3 * coefficients.sum() * min(gamma * feature_count, 1) + 1e-8


def assert_labels_match_double_precision(predictor, x):
    class_count = len(predictor.classes)
    expected, _ = predictor.predict_classes(x, TaskContext(), class_count, with_scores=True)
    actual, _ = predictor.predict_classes(x, TaskContext(), class_count, with_scores=False)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("class_count", [2, 5])
def test_rows_next_to_the_boundary_keep_their_labels(class_count):
    rows = make_problem(row_count=300, class_count=class_count)
    predictor = Predictor.from_model(fit_svm_model(rows, make_params(C=10.0, gamma=0.5)))

    def classify(x):
        return predictor.predict_classes(x, TaskContext(), class_count, with_scores=True)[0][0]

    left, right = rows.x[:100], rows.x[100:200]
    for _ in range(27):  # Bisect to about 1e-8, which single precision cannot resolve.
        middle = (left + right) / 2
        same_mask = (classify(middle) == classify(left))[:, None]
        left, right = np.where(same_mask, middle, left), np.where(same_mask, right, middle)
    x = np.vstack([rows.x, left, right])
    assert_labels_match_double_precision(predictor, x)
    y_pred, certain_mask = predictor._classify_in_single_precision(x, TaskContext())
    assert np.any(y_pred[0] != classify(x))
    assert certain_mask[: len(rows)].mean() > 0.9


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize("feature_count", [3, 5, 8])
def test_extreme_values_and_other_feature_counts(scale, feature_count):
    model = fit_svm_model(make_problem(class_count=3), make_params(gamma=0.5))
    model = replace(
        model, support_vectors=scale * model.support_vectors, kernel=Kernel("rbf", 0.5 / scale**2)
    )
    x = scale * np.random.default_rng(0).normal(size=(300, feature_count)) / 2
    x[:3, 0] = 1e60, -1e30, 1e-60
    assert_labels_match_double_precision(Predictor.from_model(model), x)
