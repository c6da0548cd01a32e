import numpy as np
import pytest

from benchmarks.datasets import read_libsvm
from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm import leave_one_out
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.family import Family
from hpcval.engine.splitting.folds import FoldSet
from hpcval.engine.splitting.split_table import Split, SplitTable
from tests.engine.families.svm.problems import make_labelled_rows, make_params, make_problem


def make_leave_one_out_folds(rows, scale):
    splits = SplitTable.from_splits(len(rows), [Split(np.array([row])) for row in range(len(rows))])
    return FoldSet(rows, splits, range(len(rows)), {"scale": scale})


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("formulation", "class_count"), [("c-svc", 2), ("c-svc", 4), ("epsilon-svr", 2)])
def test_warm_start_matches_refitting_from_scratch(formulation, class_count, kernel):
    rows = make_problem(formulation, 60, class_count=class_count, with_weights=class_count == 4)
    if class_count == 4:
        rows = make_labelled_rows(rows.x, np.append(rows.y[:-1], [9]), np.append(0, rows.weights[1:]))
    folds = make_leave_one_out_folds(rows, "range")
    candidates = [
        make_params(formulation, kernel=kernel, C=c_value, tolerance=1e-6) for c_value in (0.01, 0.7, 30)
    ]
    assert 45 < len(leave_one_out.evaluate_folds(folds, candidates, TaskContext(), False)) < 60
    actual, expected = (
        SvmFamily().score_folds(folds, candidates, TaskContext(), True),
        Family.score_folds(SvmFamily(), folds, candidates, TaskContext(), True),
    )
    assert actual.converged.all()
    assert actual.values == pytest.approx(expected.values, abs=1e-3)
    assert expected.scores is None or actual.scores == pytest.approx(expected.scores, abs=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("with_weights", [False, True])
def test_warm_start_with_scaled_target_matches_refitting(kernel, with_weights):
    rows = make_problem("epsilon-svr", 60, with_weights=with_weights)
    rows.y[:] = 5000 + 300 * rows.y
    rows.y[0] += 2000
    folds = make_leave_one_out_folds(rows, "range")
    candidates = [
        make_params("epsilon-svr", kernel=kernel, C=c_value, tolerance=1e-6, scale_target=True)
        for c_value in (0.01, 0.7, 30)
    ]
    assert len(leave_one_out.evaluate_folds(folds, candidates, TaskContext(), False)) > 45
    actual = SvmFamily().score_folds(folds, candidates, TaskContext(), False)
    expected = Family.score_folds(SvmFamily(), folds, candidates, TaskContext(), False)
    assert actual.converged.all()
    assert actual.values == pytest.approx(expected.values, abs=1e-3 * rows.y.std())


def test_heart_scale(reference):
    rows = make_labelled_rows(*read_libsvm(reference / "heart_scale"))
    folds = make_leave_one_out_folds(rows, "none")
    y_pred = (
        SvmFamily()
        .score_folds(folds, [make_params()], TaskContext(), False)
        .values[0, folds.splits.validation_mask]
    )
    assert np.mean(y_pred == rows.y) == pytest.approx(0.818519, abs=1e-6)
