"""Probabilities and out-of-fold predictions as CSV files."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB

from hpcval.batch.common.csv_cells import format_label_cell
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.loading import load_dataset
from hpcval.batch.jobs.submission import build_job_command
from hpcval.batch.jobs.verification import verify_store
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.results.selected_scores import load_oof_scores
from hpcval.batch.runner import class_scores
from hpcval.batch.runner.class_scores import load_or_compute_report_scores, store_inexpensive_oof_scores
from hpcval.batch.runner.export import export_run
from hpcval.batch.runner.prediction import predict_file
from hpcval.batch.runner.refit import load_or_fit_final_model
from hpcval.engine.errors import InputError
from tests.runs import make_blobs, run_batch, write_run

LABELS = np.array(["well, mostly", 'very "ill"'])


@pytest.fixture
def pool():
    with open_thread_pool(1, None) as pool:
        yield pool


def run_on_table(directory, model):
    """Run on a file with a test set, and with rows that have no target."""
    x, y = make_blobs(60, 2, 2)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "state": LABELS[y - 1]})
    frame.loc[[0, 7], "state"] = None
    frame.loc[20] = None
    frame.to_csv(directory / "data.csv", index=False)
    (directory / "run.toml").write_text(
        f"[data]\npath = 'data.csv'\ntarget = 'state'\n[test]\nfraction = 0.2\n"
        f"[validation]\nfolds = 3\nrepeats = 2\n[[model]]\n{model}"
    )
    return frame, run_batch(directory / "run.toml")


def test_oof_table_names_the_rows_of_the_file(tmp_path, pool):
    frame, results = run_on_table(tmp_path, "family = 'tree'\ndepth = 1")
    export_run(results, pool, None, tmp_path / "oof.csv", False)
    table = pd.read_csv(tmp_path / "oof.csv")
    assert list(table)[:5] == ["row", "repeat", "fold", "target", "prediction"]
    assert_array_equal(table.target, frame.state[table.row])
    assert len(table) == 2 * len(results.plan.non_test_indices)
    assert_array_equal(table[LABELS].idxmax(axis=1), table.prediction)
    assert (table.target != table.prediction).mean() == pytest.approx(results.table.validation[0])


@pytest.mark.slow
def test_computed_scores_equal_scikit_learns(tmp_path, pool):
    frame, results = run_on_table(
        tmp_path, "family = 'sklearn'\nestimator = 'sklearn.naive_bayes.GaussianNB'"
    )
    export_run(results, pool, None, tmp_path / "oof.csv", False)
    table = pd.read_csv(tmp_path / "oof.csv").query("repeat == 0")
    train, validation = (frame.loc[table.row[mask]] for mask in (table.fold > 0, table.fold == 0))
    model = GaussianNB().fit(train[["a", "b"]], train.state)
    assert_allclose(table[table.fold == 0][model.classes_], model.predict_proba(validation[["a", "b"]]), 1e-5)


@pytest.mark.slow
def test_model_without_scores_exports_its_predictions(tmp_path, pool, capsys):
    estimator = "family = 'sklearn'\nestimator = 'sklearn.linear_model.RidgeClassifier'"
    _, results = run_on_table(tmp_path, estimator)
    export_run(results, pool, None, tmp_path / "oof.csv", False)
    assert list(pd.read_csv(tmp_path / "oof.csv"))[-1] == "prediction"
    assert "gives no class scores" in capsys.readouterr().err


def test_probabilities_are_csv_with_a_header(tmp_path, pool, capsys):
    frame, results = run_on_table(tmp_path, "family = 'linear'\nlambda = 0.1")
    final_model = load_or_fit_final_model(results, pool)
    predict_file(final_model, tmp_path / "data.csv", [], [], pool, with_probabilities=True)
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (list(table), len(table)) == (["prediction", *final_model.classes], len(frame))
    assert_allclose(table[LABELS].sum(axis=1), 1)
    assert_array_equal(table[LABELS].idxmax(axis=1), table.prediction)


def test_svm_without_probabilities_names_the_fix(tmp_path, pool):
    final_model = load_or_fit_final_model(run_on_table(tmp_path, "family = 'svm'")[1], pool)
    with pytest.raises(InputError, match="set probability = true"):
        predict_file(final_model, tmp_path / "data.csv", [], [], pool, with_probabilities=True)


@pytest.mark.parametrize(("class_count", "is_stored"), [(2, True), (3, False)])
def test_batch_stores_scores_only_if_they_are_inexpensive(tmp_path, pool, class_count, is_stored):
    results = run_batch(write_run(tmp_path, "[[model]]\nfamily = 'svm'", make_blobs(40, class_count)))
    file_count = verify_store(results.plan.run.store).verified_count
    store_inexpensive_oof_scores(results, pool)
    assert (load_oof_scores(results, 0) is not None) == is_stored
    assert verify_store(results.plan.run.store).verified_count == file_count + is_stored


def test_report_computes_missing_scores_without_storing_them(tmp_path, pool, monkeypatch):
    results = run_batch(write_run(tmp_path, "[[model]]\nfamily = 'svm'", make_blobs(40, 3)))
    scores = load_or_compute_report_scores(results)
    assert load_oof_scores(results, 0) is None
    monkeypatch.setattr(class_scores, "MAX_REPORT_COST_SECONDS", 0)
    assert load_or_compute_report_scores(results) is None
    assert_array_equal(scores, class_scores.load_or_compute_oof_scores(results, pool))
    assert_array_equal(scores, load_or_compute_report_scores(results))


def test_report_does_not_refit_a_sklearn_estimator(tmp_path):
    model = "[[model]]\nfamily = 'sklearn'\nestimator = 'sklearn.naive_bayes.GaussianNB'"
    assert load_or_compute_report_scores(run_batch(write_run(tmp_path, model, make_blobs(40, 3)))) is None


@pytest.mark.parametrize("row_count", [10, 20_000])
def test_rows_are_counted_as_pandas_counts_them(tmp_path, row_count):
    lines = ["x,y", *(f"{index}.5,{index % 3}" for index in range(row_count))]
    for index, line in ((1, ","), (4, ""), (6, ","), (7, ","), (-2, ","), (-4, "")):
        lines.insert(index, line)
    (tmp_path / "data.csv").write_text("\n".join(lines) + "\n")
    dataset = load_dataset(
        DataSection(path="data.csv", target="y", features=["x"]), tmp_path, tmp_path / "store"
    )
    assert_array_equal(pd.read_csv(tmp_path / "data.csv").x[dataset.file_row_indices], dataset.rows.x[:, 0])


def test_labels_are_never_formulas():
    cells = [format_label_cell(label) for label in ("-1", "+", "=A1", "-2+3", "a\nb")]
    assert cells == ["-1", "+", "'=A1", "'-2+3", '"a\nb"']


def test_job_command_passes_the_flags_on(tmp_path):
    command = build_job_command(False, [tmp_path / "new.csv"], [tmp_path / "risk.csv"], True, True)
    assert command[-2:] == ["--probabilities", "--force"]
    with pytest.raises(InputError, match="--force applies to --predict"):
        build_job_command(False, [], [], force=True)
