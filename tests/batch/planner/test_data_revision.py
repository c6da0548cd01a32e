"""Predictions that older code stored for numerically affected data are not reused."""

from dataclasses import replace

import numpy as np

from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.planner.plan_builder import load_plan

MODELS = '[[model]]\nfamily = "linear"\n[[model]]\nfamily = "tree"\n'


def test_only_affected_candidates_change_their_keys(write_table_run, regression_columns):
    def list_changed_keys(**columns):
        candidates = load_plan(write_table_run(regression_columns | columns, MODELS), save=False).candidates
        assert all(Candidate.from_record(item.to_record()).key == item.key for item in candidates)
        return [item.key != replace(item, data_revision=0).key for item in candidates]

    assert list_changed_keys() == [False, False]
    assert list_changed_keys(a=regression_columns["a"] * 1e-9) == [False, True]
    assert list_changed_keys(total=np.resize([0.3, 0.1 + 0.2], 100)) == [True, True]
