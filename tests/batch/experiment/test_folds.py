"""Grouped and predefined folds."""

import numpy as np
import pytest

from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.command_line import invoke_hpcval
from tests.runs import SVM_GRID, make_blobs, write_run


def test_groups_are_not_split_by_the_test_set_or_any_fold(tmp_path):
    x, y = make_blobs()
    groups = np.arange(120) % 20
    np.savetxt(tmp_path / "d.csv", np.c_[x, y, groups], delimiter=",", header="a,b,c,d,y,group", comments="")
    (tmp_path / "run.toml").write_text(
        '[data]\npath = "d.csv"\ntarget = "y"\ngroups = "group"\n[test]\nfraction = 0.2\n'
        f"[validation]\nfolds = 4\nnested = true\ninner_folds = 3\n{SVM_GRID}"
    )
    plan = load_plan(tmp_path / "run.toml", save=False)
    non_test_groups = groups[plan.non_test_indices]
    assert set(non_test_groups).isdisjoint(groups[plan.test_split.row_indices])
    for splits in (plan.splits, plan.inner_splits):
        for fold_index in range(len(splits)):
            training_groups = non_test_groups[splits.get_training_indices(fold_index)]
            assert set(training_groups).isdisjoint(non_test_groups[splits.get_validation_indices(fold_index)])


def test_exported_folds_can_be_used_as_predefined_folds(tmp_path):
    path = write_run(tmp_path, f"[test]\nfraction = 0.25\n{SVM_GRID}")
    (tmp_path / "folds.txt").write_text(invoke_hpcval("splits", path, "--numbers").stdout)
    scheme = '[validation]\nscheme = "predefined"\nfile = "folds.txt"'
    predefined_path = write_run(tmp_path, f"[test]\nfraction = 0.25\n{SVM_GRID}{scheme}", name="predefined")
    assert invoke_hpcval("splits", predefined_path).stdout == invoke_hpcval("splits", path).stdout
    for text, message in (("1\n2\n", "2 fold numbers for 120 rows"), ("1\nx\n", "line 2: 'x'")):
        (tmp_path / "folds.txt").write_text(text)
        with pytest.raises(InputError, match=message):
            load_plan(predefined_path, save=False)
