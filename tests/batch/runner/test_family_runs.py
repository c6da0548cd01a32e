"""Whole runs of several families, from the run file to predictions with the stored model."""

import numpy as np
import pytest

from tests.runs import read_results_json

pytestmark = pytest.mark.slow
X = np.random.default_rng(0).normal(size=(150, 4))
VALIDATION_TABLE = "[validation]\nfolds = 3\n"


def run_and_read_results(hpcval, path):
    hpcval("batch", path)
    return read_results_json(hpcval, path)


@pytest.mark.parametrize(
    "model",
    [
        'family = "mlp"\nearly_stopping = true\nrate = 0.03\nbags = 2',
        'family = "boosting"\nearly_stopping = true\nrounds = [5, 30]',
        'family = "forest"\ntrees = [5, 10]',
        'family = "sklearn"\nestimator = "sklearn.neighbors.KNeighborsClassifier"\nn_neighbors = [1, 5]',
    ],
    ids=["bagged-mlp", "boosting", "forest", "sklearn"],
)
def test_stored_model_predicts(hpcval, write_csv_run, model):
    path = write_csv_run(f"{VALIDATION_TABLE}[[model]]\n{model}", X, y=X[:, 0] > 0)
    hpcval("batch", path)
    y_pred = np.array(hpcval("predict", path, path.with_name("data.csv")).stdout.split(), float)
    assert np.mean(y_pred == (X[:, 0] > 0)) > 0.9


def test_diverged_network_is_flagged_and_not_selected(hpcval, write_csv_run):
    path = write_csv_run(
        f'{VALIDATION_TABLE}[[model]]\nfamily = "mlp"\noptimizer = "sgd"\nrate = [100, 0.01]', X, y=X[:, 0]
    )
    results = run_and_read_results(hpcval, path)
    assert [candidate["converged"] for candidate in results["candidates"]] == [False, True]
    assert results["selected"] == 1


def test_transfer_and_auxiliary_target_lower_the_error(hpcval, write_csv_run):
    rng, mlp_table = np.random.default_rng(1), '[[model]]\nfamily = "mlp"\nrate = 0.01\n'
    x_source, x_target = rng.normal(size=(2000, 8)), rng.normal(size=(150, 8))
    source_path = write_csv_run(
        f"{VALIDATION_TABLE}{mlp_table}width = 16\nepochs = 30", x_source, y=np.abs(x_source.sum(axis=1))
    )
    source_path.with_name("data.csv").rename(source_path.with_name("source.csv"))
    source_path.with_name("source.toml").write_text(source_path.read_text().replace("data.csv", "source.csv"))
    hpcval("batch", source_path.with_name("source.toml"))
    y_clean = np.abs(x_target.sum(axis=1))
    models = f"{mlp_table}width = 16\nauxiliary_weight = [0, 10]\n"
    models += f'{mlp_table}start_from = "source.toml"\nfreeze = 1\n'
    text = f'auxiliary = ["y_clean"]\n{VALIDATION_TABLE}{models}auxiliary_weight = 0'
    results = run_and_read_results(
        hpcval, write_csv_run(text, x_target, y=y_clean + rng.normal(size=150), y_clean=y_clean)
    )
    baseline_error, auxiliary_error, transfer_error = (
        candidate["validation"] for candidate in results["candidates"]
    )
    assert max(auxiliary_error, transfer_error) < 0.9 * baseline_error
