"""Splitting off the held-out test set."""

import pytest

from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.runs import SVM_GRID, make_blobs, write_libsvm, write_run


def test_test_split_depends_on_draw_and_not_on_seed(tmp_path):
    def draw_test_indices(top_level_keys="", test_keys=""):
        plan = load_plan(
            write_run(
                tmp_path, f"[test]\nfraction = 0.25\n{test_keys}{SVM_GRID}", top_level_keys=top_level_keys
            ),
            save=False,
        )
        assert sorted([*plan.test_split.row_indices, *plan.non_test_indices]) == list(range(120))
        return plan.test_split.row_indices.tolist()

    assert len(draw_test_indices()) == 30
    assert draw_test_indices() == draw_test_indices("seed = 5") != draw_test_indices(test_keys="draw = 2")


def test_second_draw_gives_a_note_before_it_is_evaluated(tmp_path):
    def load_notes(test_keys):
        return load_plan(write_run(tmp_path, f"[test]\n{test_keys}\n{SVM_GRID}"), save=True).notes

    assert load_notes("fraction = 0.25") == load_notes("fraction = 0.25") == ()
    assert "Another test set" in load_notes("fraction = 0.3")[0]


def test_reordered_training_rows_are_rejected_as_a_test_set(tmp_path):
    path, (x, y) = write_run(tmp_path, f'[test]\npath = "test"\n{SVM_GRID}'), make_blobs()
    write_libsvm(tmp_path / "test", x[::-1], y[::-1])
    with pytest.raises(InputError, match="same rows as the training data"):
        load_plan(path, save=False)
