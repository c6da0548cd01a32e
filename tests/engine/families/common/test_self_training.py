"""Self-training against a plain loop around scikit-learn's SVC, and on two clusters with ten labels."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import SVC

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.self_training import select_confident_rows
from hpcval.engine.families.linear.family import LinearFamily
from hpcval.engine.families.shared_settings import build_family
from hpcval.engine.family import Prediction
from hpcval.engine.preprocessing import apply_preprocessing, fit_preprocessing
from hpcval.engine.rows import Rows, UnlabelledRows
from tests.engine.families.test_conformance import expand_grid

LABEL_COUNT, UNLABELLED_COUNT, FEATURE_COUNT = 10, 300, 20


def generate_clusters(seed):
    """Return training rows, and 1,000 new rows with their classes. The Bayes error is 2.3%."""
    rng, end = np.random.default_rng(seed), LABEL_COUNT + UNLABELLED_COUNT
    y = (np.arange(end + 1000) % 2).astype(np.int32)
    x = rng.normal(size=(len(y), FEATURE_COUNT)) + (4 * y[:, None] - 2) / np.sqrt(FEATURE_COUNT)
    unlabelled = UnlabelledRows(x[LABEL_COUNT:end])
    return Rows(x[:LABEL_COUNT], y[:LABEL_COUNT], ("a", "b"), unlabelled=unlabelled), x[end:], y[end:]


def fit_and_predict(name, values, rows, x, preprocess):
    grid = {key: [value] for key, value in values.items()}
    (params,) = expand_grid(build_family(name, {}), grid, rows.task)
    (params,) = build_family(name, params).resolve_params(params, rows, lambda: rows)
    family = build_family(name, params)
    _, fitted, model = family.refit(rows, preprocess, params, TaskContext())
    return family.predict(model, params, apply_preprocessing(fitted, x), TaskContext(), True)


@pytest.mark.parametrize(("name", "values"), [("linear", {"lambda": 0.1}), ("svm", {"gamma": 0.02})])
def test_self_training_beats_its_base_model_on_two_clusters_with_ten_labels(name, values):
    errors = np.zeros((2, 6))
    for seed in range(errors.shape[1]):
        rows, x, y = generate_clusters(seed)
        for flag in (False, True):
            prediction = fit_and_predict(name, values | {"self_training": flag}, rows, x, {"scale": "none"})
            errors[int(flag), seed] = np.mean(prediction.values != y)
    assert (errors[1] < errors[0]).all()
    assert errors[1].mean() < min(0.04, 0.6 * errors[0].mean())


def test_rounds_equal_a_plain_loop_around_svc():
    rows, x, _ = generate_clusters(0)
    x_unlabelled, svc = rows.unlabelled.x, SVC(gamma=0.02, tol=1e-8).fit(rows.x, rows.y)
    for fraction in (0.2, 0.4, 0.6, 0.8, 1):
        values = svc.decision_function(x_unlabelled)
        ascending, positive_count = np.argsort(values), int((values > 0).sum())
        negatives = ascending[: round(fraction * (len(values) - positive_count))]
        selected = np.concatenate([negatives, ascending[::-1][: round(fraction * positive_count)]])
        svc.fit(np.vstack([rows.x, x_unlabelled[selected]]), np.concatenate([rows.y, values[selected] > 0]))
    values = {"gamma": 0.02, "tolerance": 1e-8, "self_training": True}
    scores = fit_and_predict("svm", values, rows, x, {"scale": "none"}).scores
    np.testing.assert_allclose(scores[:, 1], svc.decision_function(x), atol=1e-4)


@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_warm_starts_give_the_result_of_refitting_from_scratch(class_weight, monkeypatch):
    rows, x, _ = generate_clusters(0)
    values = {"lambda": 0.01, "class_weight": class_weight, "self_training": True}
    scores = fit_and_predict("linear", values, rows, x, {"scale": "none"}).scores
    monkeypatch.delattr(LinearFamily, "fit_with_warm_start")
    expected = fit_and_predict("linear", values, rows, x, {"scale": "none"}).scores
    np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_selection_ranks_margins_within_each_class_and_breaks_ties_by_row():
    scores = np.array([[2, 1, 0], [5, 0, 4], [3, 0, 0], [1, 0, 0], [0, 0, 0.1], [0, 0, 0.2], [0, 9, 0]])
    assert select_confident_rows(Prediction(scores.argmax(axis=1), scores), 0.45).tolist() == [0, 2, 5]


def test_preprocessing_is_fitted_on_the_labelled_rows_alone():
    rows, preprocess = generate_clusters(0)[0], {"scale": "standard", "reduce": "pca", "components": 3}
    fitted, train = fit_preprocessing(rows, preprocess)
    np.testing.assert_equal(fitted, fit_preprocessing(replace(rows, unlabelled=None), preprocess)[0])
    np.testing.assert_array_equal(train.unlabelled.x, apply_preprocessing(fitted, rows.unlabelled.x))
