"""Whole runs, from the run file to the score table, the test-set score and predictions."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.engine.errors import InputError
from tests.command_line import invoke_hpcval
from tests.runs import (
    SVM_GRID,
    get_candidate_values,
    make_blobs,
    read_results_json,
    run_batch,
    write_libsvm,
    write_run,
)

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def make_reference_svc(params):
    return make_pipeline(MinMaxScaler((-1, 1)), SVC(C=params["C"], gamma=params["gamma"]))


def test_run_file_to_prediction_matches_sklearn(tmp_path):
    (x, y), (x_test, y_test) = make_blobs(), make_blobs(60, seed=1)
    path = write_run(tmp_path, f'[test]\npath = "test"\n{SVM_GRID}')
    write_libsvm(tmp_path / "test", x_test, y_test)
    assert read_results_json(invoke_hpcval, path)["complete"] is False
    assert "hpcval batch" in invoke_hpcval("test", path, status=2).stderr
    invoke_hpcval("batch", path)
    results = read_results_json(invoke_hpcval, path)
    assert (results["complete"], results["rows"], results["metric"], results["test"]) == (
        True,
        120,
        "error",
        None,
    )
    for candidate in results["candidates"]:
        error_mask = cross_val_predict(make_reference_svc(candidate["params"]), x, y, cv=FOLDS) != y
        assert candidate["validation"] == pytest.approx(error_mask.mean(), abs=1.01 / 120)
    selected = results["candidates"][results["selected"]]
    assert selected["validation"] == min(get_candidate_values(results, "validation"))
    expected = make_reference_svc(selected["params"]).fit(x, y).predict(x_test)
    assert invoke_hpcval("predict", path, tmp_path / "test").stdout.split() == [
        str(label) for label in expected
    ]
    invoke_hpcval("predict", path, tmp_path / "test", "--output", tmp_path / "predictions")
    assert np.loadtxt(tmp_path / "predictions").tolist() == expected.tolist()
    assert (
        "overwritten"
        in invoke_hpcval("predict", path, tmp_path / "test", "-o", tmp_path / "data", status=2).stderr
    )
    assert read_results_json(invoke_hpcval, path)["test"] is None
    invoke_hpcval("test", path)
    test_result = read_results_json(invoke_hpcval, path)["test"]
    assert (test_result["score"], test_result["rows"]) == (pytest.approx(np.mean(expected != y_test)), 60)


def test_nested_cross_validation_matches_sklearn(tmp_path):
    text = '[validation]\nfolds = 4\nnested = true\ninner_folds = 3\n[[model]]\nfamily = "svm"\ngamma = 0.5\n'
    results = run_batch(write_run(tmp_path, text + "C = [0.01, 1, 1000]"))
    inner, outer = (StratifiedKFold(fold_count, shuffle=True, random_state=0) for fold_count in (3, 4))
    search = GridSearchCV(make_reference_svc({"C": 1, "gamma": 0.5}), {"svc__C": [0.01, 1, 1000]}, cv=inner)
    x, y = make_blobs()
    assert results.nested_estimate.score == pytest.approx(
        np.mean(cross_val_predict(search, x, y, cv=outer) != y)
    )


def test_no_data_pixel_gets_no_label(tmp_path):
    labels = 1 + (np.arange(64).reshape(8, 8) >= 32)
    cube = np.stack([labels, -labels], axis=2) + np.random.default_rng(0).normal(0, 0.01, (8, 8, 2))
    cube[0, 1] = -9
    np.save(tmp_path / "cube.npy", cube)
    np.save(tmp_path / "labels.npy", labels)
    (tmp_path / "run.toml").write_text(
        '[data]\npath = "cube.npy"\nlabels = "labels.npy"\nno_data = -9\n'
        '[validation]\nsampling = "random"\n[[model]]\nfamily = "svm"'
    )
    run_batch(tmp_path / "run.toml")
    lines = invoke_hpcval("predict", tmp_path / "run.toml", tmp_path / "cube.npy").stdout.splitlines()
    assert lines == ["1", ""] + ["1"] * 30 + ["2"] * 32


def test_estimator_without_sample_weight_support_is_rejected(tmp_path):
    (tmp_path / "t.csv").write_text(
        "a,w,y\n" + "".join(f"{index},{1 + index % 3},{index % 2}\n" for index in range(40))
    )
    (path := tmp_path / "run.toml").write_text(
        '[data]\npath = "t.csv"\nweights = "w"\n'
        '[[model]]\nfamily = "sklearn"\nestimator = "sklearn.neighbors.KNeighborsClassifier"'
    )
    with pytest.raises(InputError, match="does not support sample weights"):
        run_batch(path)


def test_test_rows_do_not_affect_the_predictions(tmp_path):
    text, (x, y) = f"[test]\nfraction = 0.25\n{SVM_GRID}", make_blobs()
    original = run_batch(write_run(tmp_path / "a", text))
    x[original.plan.test_split.row_indices] *= 1000
    assert np.array_equal(
        run_batch(write_run(tmp_path / "b", text, (x, y))).predictions.values, original.predictions.values
    )


def test_rare_classes_and_single_class_folds_give_warnings(tmp_path):
    x, _ = make_blobs(30)
    results = run_batch(write_run(tmp_path, data=(x, [1] * 29 + [2])))
    warnings = " ".join(collect_plan_warnings(results.plan))
    assert "Fewer rows than folds have class '2'" in warnings
    assert "1 of 10 folds train on a single class" in warnings
    assert results.table.validation[results.selected_index] == pytest.approx(1 / 30)


def test_unconverged_candidate_is_not_selected(tmp_path):
    divergent_model = '[[model]]\nfamily = "svm"\nkernel = "polynomial"\ndegree = 8\ngamma = 1000\n'
    results = run_batch(
        write_run(
            tmp_path, f'[preprocess]\nscale = "none"\n{divergent_model}{SVM_GRID}', load_iris(return_X_y=True)
        )
    )
    assert results.table.converged.tolist() == [False] + [True] * 12
    assert results.selected_index > 0
