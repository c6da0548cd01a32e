"""Duplicates and groups stay on one side of every split, and exports never train on test rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, cross_val_predict
from sklearn.svm import SVR

import hpcval
from hpcval.batch.experiment.pinned_plans import get_pinned_path
from hpcval.batch.output.split_export import iter_fold_number_lines
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.batch.experiment.split_fixtures import (
    TEST_FRACTION,
    assert_never_separated,
    make_frame,
    pin_plan,
    write_run,
)


@pytest.fixture
def frame():
    """100 rows of noise, each three times."""
    return pd.concat([make_frame(100)] * 3).sample(frac=1, random_state=0).reset_index(drop=True)


def test_duplicated_noise_scores_at_chance_unless_ignored(frame):
    def compute_error(**validation):
        x, model = frame[list("abcd")].to_numpy(), {"family": "svm", "C": 100, "gamma": 200}
        return hpcval.validate(x, frame.y, model, validation=validation).winner.validation

    assert compute_error() == pytest.approx(0.5, abs=0.15)
    assert compute_error(duplicates="ignore") < 0.05


@pytest.mark.parametrize("scheme", ["kfold", "holdout", "loocv"])
@pytest.mark.parametrize("test", ["fraction = 0.2", "train_per_class = 20"])
def test_duplicates_stay_on_one_side(tmp_path, frame, scheme, test):
    plan = pin_plan(tmp_path, frame, f'[test]\n{test}\n[validation]\nscheme = "{scheme}"\nnested = true')
    assert_never_separated(plan, frame.a)
    assert len(plan.test_split) + len(plan.non_test_indices) == len(frame)
    assert plan.group_kind == load_plan(get_pinned_path(plan), save=False).group_kind == "duplicate"


@pytest.mark.parametrize("data", ['time = "u"\nignore = ["v"]', 'coordinates = ["u", "v"]'])
def test_duplicates_stay_on_one_side_of_forward_and_spatial_splits(tmp_path, frame, data):
    u, v = np.random.default_rng(0).uniform(0, 100, (2, len(frame)))
    plan = pin_plan(tmp_path, frame.assign(u=u, v=v), f"{TEST_FRACTION}[validation]\nfolds = 3", data)
    assert_never_separated(plan, frame.a)


def test_duplicates_merge_declared_groups(tmp_path):
    frame = make_frame().assign(site=np.arange(200) // 5)
    frame = pd.concat([frame, frame[:40:5].assign(site=lambda copies: copies.site + 20)], ignore_index=True)
    plan = pin_plan(tmp_path, frame, TEST_FRACTION, 'groups = "site"')
    assert_never_separated(plan, frame.a)
    assert_never_separated(plan, frame.site)


def test_chance_duplicates_keep_plain_folds(tmp_path):
    frame = make_frame()
    frame[list("abcd")] = frame[list("abcd")].round()
    plan = pin_plan(tmp_path, frame)
    assert frame.duplicated().sum() > 10
    assert plan.group_kind is None
    _, expected = next(StratifiedKFold(10, shuffle=True, random_state=0).split(frame, frame.y))
    assert plan.splits.get_validation_indices(0).tolist() == expected.tolist()


def test_predefined_folds_may_separate_duplicates(tmp_path, frame):
    np.savetxt(tmp_path / "folds.txt", np.arange(300) % 3, "%d")
    plan = pin_plan(tmp_path, frame, '[validation]\nscheme = "predefined"\nfile = "folds.txt"')
    assert plan.splits.get_validation_indices(0).tolist() == list(range(0, 300, 3))


def test_too_few_distinct_rows_names_duplicates_key(tmp_path):
    with pytest.raises(InputError, match='duplicates = "ignore"'):
        pin_plan(tmp_path, pd.concat([make_frame(6)] * 5))


@pytest.mark.parametrize("draw", range(1, 6))
def test_grouped_test_set_is_stratified(tmp_path, draw):
    sites = np.arange(200) // 5
    frame = make_frame().assign(site=sites, y=np.where(sites % 8, "common", "rare"))
    path = write_run(tmp_path, frame, f"{TEST_FRACTION}draw = {draw}", 'groups = "site"')
    test_indices = load_plan(path, save=False).test_split.row_indices
    assert frame.y[test_indices].value_counts().to_dict() == {"common": 35, "rare": 5}


def test_exported_fold_numbers_cannot_train_on_test_rows(tmp_path):
    lines = list(iter_fold_number_lines(pin_plan(tmp_path, make_frame(), TEST_FRACTION)))
    assert len(lines) == 160
    assert "-1\n" not in lines
    (tmp_path / "folds.txt").write_text("".join(lines))
    with pytest.raises(InputError, match="160 fold numbers for 200 rows"):
        pin_plan(tmp_path, make_frame(), '[validation]\nscheme = "predefined"\nfile = "folds.txt"')


@pytest.mark.parametrize(
    ("model", "estimator"),
    [
        ({"family": "constant"}, DummyRegressor()),
        ({"family": "linear", "lambda": 0}, LinearRegression()),
        (
            {"family": "svm", "C": 1, "gamma": 0.5, "epsilon": 0.1, "tolerance": 1e-8},
            SVR(gamma=0.5, tol=1e-8),
        ),
    ],
)
def test_leave_one_out_shortcuts_hold_out_duplicates_together(model, estimator):
    rng, row_ids = np.random.default_rng(0), np.r_[:40, 3, 4, 4, 20]
    x, y = rng.normal(size=(40, 3))[row_ids], rng.normal(size=40)[row_ids]
    outcome = hpcval.validate(x, y, model, validation={"scheme": "loocv"}, preprocess={"scale": "none"})
    y_pred = cross_val_predict(estimator, x, y, groups=row_ids, cv=LeaveOneGroupOut())
    assert outcome.winner.validation == pytest.approx(np.mean((y_pred - y) ** 2), rel=1e-5)
