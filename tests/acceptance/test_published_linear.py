"""Published results for linear models, reproduced through the command line.

The sources scale once before splitting and average their folds' scores, so these tests scale the data
beforehand and read the scores fold by fold.
"""

import csv
import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold

from hpcval.batch.planner.plan_builder import load_plan_for_browsing
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.run_results import load_results
from hpcval.engine.families.linear.coefficients import extract_coefficients
from tests.command_line import invoke_hpcval

LINEAR = '[[model]]\nfamily = "linear"\n'
UNSCALED = '[preprocess]\nscale = "none"\n'


@pytest.fixture
def run_regression(tmp_path):
    def run_regression(data_path, target, config_text):
        path = tmp_path / "run.toml"
        path.write_text(
            f'[data]\npath = "{data_path}"\ntarget = "{target}"\ntask = "regression"\n{config_text}'
        )
        invoke_hpcval("batch", path)
        return load_results(load_plan_for_browsing(path))

    return run_regression


def write_csv(path, names, values):
    np.savetxt(path, values, delimiter=",", header=",".join(names), comments="")
    return path


def load_final_coefficients(results, names):
    final_model = open_model(results.plan.run.store, results.final_model_key)
    return extract_coefficients(
        final_model.model, final_model.params, final_model.preprocessing_arrays, names
    ).original.values[:, 0]


def test_auto_leave_one_out(run_regression, reference):
    config_text = (
        f'features = ["horsepower"]\n[validation]\nscheme = "loocv"\n{LINEAR}degree = {[*range(1, 11)]}'
    )
    errors = run_regression(reference / "Auto.csv", "mpg", config_text).table.validation
    assert_allclose(
        errors[:5], [24.23151352, 19.24821312, 19.33498406, 19.4244303, 19.03321527], rtol=0, atol=1e-4
    )
    assert_allclose(errors[5:], [18.97864, 18.83305, 18.96115, 19.06863, 19.49093], rtol=0, atol=1e-5)


def test_auto_ten_folds(run_regression, reference):
    results = run_regression(
        reference / "Auto.csv", "mpg", f'features = ["horsepower"]\n{LINEAR}degree = [1, 2, 3, 4, 5]'
    )
    published = [24.20766449, 19.18533142, 19.27626666, 19.47848402, 19.13718373]
    assert_allclose(results.table.fold_scores.mean(axis=1), published, rtol=0, atol=1e-4)


def test_hitters_ridge_and_lasso(run_regression, reference, tmp_path):
    with (reference / "Hitters.csv").open() as file:
        players = [player for player in csv.DictReader(file) if player["Salary"]]
    y = np.array([float(player.pop("Salary")) for player in players])
    category_codes = {"A": 0, "N": 1, "E": 0, "W": 1}
    x = np.array(
        [[float(category_codes.get(value, value)) for value in player.values()] for player in players]
    )
    scaled = np.column_stack([(x - x.mean(axis=0)) / x.std(axis=0), y])
    data_path = write_csv(tmp_path / "hitters.csv", [*players[0], "Salary"], scaled)

    def find_min_error(grid):
        results = run_regression(data_path, "Salary", f"[validation]\nfolds = 5\n{UNSCALED}{LINEAR}{grid}")
        errors = results.table.fold_scores.mean(axis=1)
        return errors.min(), results.plan.candidates[errors.argmin()].params["lambda"], results

    error, lambda_, _ = find_min_error(f"lambda = {(10 ** np.linspace(8, -2, 100) / y.std()).tolist()}")
    assert_allclose(error, 115526.706, rtol=0, atol=0.01)
    assert_allclose(lambda_, 0.0118525, rtol=1e-5)

    error, lambda_, results = find_min_error('penalty = "l1"')
    assert_allclose(lambda_, 3.147237, rtol=1e-6)
    assert np.count_nonzero(load_final_coefficients(results, [*players[0]])[1:]) == 13
    # The published error is that of coordinate descent stopped at scikit-learn's default tolerance. Run to
    # the optimum, the same code gives 114660.09, which is 0.03% less.
    folds = KFold(5, shuffle=True, random_state=0)
    published, optimal = (
        LassoCV(cv=folds, tol=tol, max_iter=10**6).fit(scaled[:, :-1], y).mse_path_.mean(axis=1).min()
        for tol in (1e-4, 1e-12)
    )
    assert_allclose([published, error], [114690.73, optimal], rtol=0, atol=0.01)


def test_prostate(run_regression, reference, tmp_path):
    *names, target, _ = (reference / "prostate.data").read_text().splitlines()[0].split()
    table = np.loadtxt(reference / "prostate.data", skiprows=1)[:, 1:]
    table[:, :8] = (table[:, :8] - table[:, :8].mean(axis=0)) / table[:, :8].std(axis=0)
    for name, train_flag in (("train.csv", 1), ("test.csv", 0)):
        write_csv(tmp_path / name, [*names, target], table[table[:, 9] == train_flag, :9])
    for model, expected_error in (('[[model]]\nfamily = "constant"', 1.05673), (LINEAR, 0.52127)):
        results = run_regression("train.csv", target, f'[test]\npath = "test.csv"\n{UNSCALED}{model}')
        invoke_hpcval("test", tmp_path / "run.toml")
        report = json.loads(invoke_hpcval("results", tmp_path / "run.toml", "--format", "json").stdout)
        assert_allclose(report["test"]["score"], expected_error, rtol=0, atol=1e-5)
    published = [2.46, 0.68, 0.26, -0.14, 0.21, 0.30, -0.29, -0.02, 0.27]
    assert load_final_coefficients(results, names).round(2).tolist() == published


@pytest.mark.parametrize(
    "extra_config", ["", 'basis = "legendre"', UNSCALED], ids=["default", "legendre", "raw"]
)
def test_filip_to_seven_digits(run_regression, reference, extra_config):
    certified = re.findall(r"^ +B\d+ +(\S+)", (reference / "Filip.dat").read_text(), re.MULTILINE)
    results = run_regression(reference / "Filip.csv", "y", f"{LINEAR}degree = 10\n{extra_config}")
    assert_allclose(load_final_coefficients(results, ["x"]), np.array(certified, float), rtol=1e-7)


@pytest.mark.parametrize(("rho", "expected_family"), [(4.2, "constant"), (4.5, "linear")])
def test_three_points(run_regression, tmp_path, rho, expected_family):
    """On (-1, 0), (rho, 1), (1, 0) the absolute errors are 1/2, 1, 1/2 for the constant, and 2/(rho - 1), 1,
    2/(rho + 1) for the line. They tie at rho = sqrt(9 + 4 sqrt 6) = 4.336."""
    data_path = write_csv(tmp_path / "three.csv", "xy", [[-1, 0], [rho, 1], [1, 0]])
    results = run_regression(
        data_path, "y", f'[validation]\nscheme = "loocv"\n[[model]]\nfamily = "constant"\n{LINEAR}'
    )
    assert_allclose(results.table.validation, [1 / 2, (4 / (rho - 1) ** 2 + 1 + 4 / (rho + 1) ** 2) / 3])
    assert results.selected_candidate.family_name == expected_family
