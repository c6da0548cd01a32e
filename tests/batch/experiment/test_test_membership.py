"""A row keeps its side of the test split when the data file changes. The frame's index identifies it."""

import numpy as np
import pandas as pd
import pytest

import hpcval
from hpcval.batch.output.test_set_text import describe_test_set_reuse
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.test_set_log import read_test_log
from hpcval.engine.errors import InputError
from tests.batch.experiment.split_fixtures import (
    TEST_FRACTION,
    assert_never_separated,
    make_frame,
    pin_plan,
    write_run,
)


def draw_test_ids(directory, frame, data="", **keywords):
    plan = pin_plan(directory, frame, TEST_FRACTION, data, **keywords)
    return set(frame.index[plan.test_split.row_indices]), plan


def append_rows(frame, row_count, seed=1, **columns):
    new_rows = make_frame(row_count, seed).assign(**columns)
    return pd.concat([frame, new_rows.set_index(new_rows.index + frame.index.max() + 1)])


EDITS = {
    "sorted": lambda frame: frame.sort_values("a"),
    "rows removed": lambda frame: frame[7:],
    "values corrected": lambda frame: frame.assign(b=frame.b.mask(frame.index < 50, 0)).sort_values("a"),
    "labels corrected": lambda frame: frame.assign(y=frame.y.mask(frame.index < 50, "no")).sort_values("a"),
    "unit changed": lambda frame: frame.assign(c=frame.c * 100).sort_values("a"),
    "digits lost": lambda frame: frame.round(11).sort_values("a"),
    "all features rounded": lambda frame: frame.round(2),
    "rounded and sorted": lambda frame: frame.round(2).sort_values("a"),
    "columns changed": lambda frame: frame[["y", "d", "a", "b"]].assign(e=frame.c**2).sort_values("a"),
    "rows rewritten": lambda frame: pd.concat([frame[:50], make_frame(seed=5)[50:70], frame[70:]]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_rows_keep_their_side_after_edit(tmp_path, edit):
    frame = make_frame()
    test_ids, _ = draw_test_ids(tmp_path, frame)
    edited = EDITS[edit](frame)
    edited_ids, plan = draw_test_ids(tmp_path, edited)
    assert edited_ids == test_ids & set(edited.index)
    assert plan.notes == ()


@pytest.mark.parametrize("data", ["", 'ignore = ["id"]'])
def test_identifier_keeps_the_side_of_rewritten_and_sorted_rows(tmp_path, data):
    frame = make_frame().assign(id=np.arange(200))
    test_ids, plan = draw_test_ids(tmp_path, frame, data)
    frame[list("abcd")] = frame[list("abcd")].round() * 2.54
    edited_ids, edited_plan = draw_test_ids(tmp_path, frame.sort_values("a"), data)
    assert edited_ids == test_ids
    assert plan.dataset.key in edited_plan.test_split.source_keys


def test_reassigned_counter_does_not_match_rows(tmp_path):
    frame = make_frame()
    test_ids, _ = draw_test_ids(tmp_path, frame.assign(id=np.arange(200)))
    assert draw_test_ids(tmp_path, frame.round(2).sort_values("a").assign(id=np.arange(200)))[0] == test_ids


def test_new_rows_are_assigned_at_requested_fraction(tmp_path):
    frame = make_frame().assign(kind="m")
    frame.loc[::2, "kind"] = "n"
    test_ids, _ = draw_test_ids(tmp_path, frame)
    for seed, row_count in enumerate((100, 1, 2, 2), 1):
        extended = append_rows(frame, row_count, seed, kind="a").sort_values("b")
        new_ids, _ = draw_test_ids(tmp_path, extended, file=f"version{seed}.csv")
        assert new_ids & set(frame.index) == test_ids
        assert len(new_ids) == pytest.approx(0.2 * len(extended), abs=1)
        frame, test_ids = extended, new_ids


def test_new_rows_follow_their_group_and_their_duplicates(tmp_path):
    frame = make_frame().assign(site=np.arange(200) // 10)
    test_ids, _ = draw_test_ids(tmp_path, frame, 'groups = "site"')
    extended = append_rows(frame, 90, site=np.arange(90) // 3)
    extended = pd.concat([extended, frame[::20].assign(site=np.arange(50, 60))], ignore_index=True)
    new_ids, plan = draw_test_ids(tmp_path, extended, 'groups = "site"')
    assert new_ids & set(frame.index) == test_ids
    assert len(plan.test_split) + len(plan.non_test_indices) == len(extended)
    assert_never_separated(plan, extended.site)
    assert_never_separated(plan, extended.a)


def test_new_rows_follow_their_time(tmp_path):
    frame = make_frame().assign(day=np.arange(200))
    test_ids, _ = draw_test_ids(tmp_path, frame, 'time = "day"')
    new_ids, plan = draw_test_ids(tmp_path, append_rows(frame, 3, day=[5, 170, 300]), 'time = "day"')
    assert new_ids == test_ids | {201, 202}
    assert len(plan.non_test_indices) == 161


def test_draw_that_separates_duplicates_stops_training_on_them(tmp_path):
    frame = pd.concat([make_frame(100)] * 2, ignore_index=True)
    earlier = pin_plan(tmp_path, frame, f'{TEST_FRACTION}[validation]\nduplicates = "ignore"')
    test_ids, plan = draw_test_ids(tmp_path, frame)
    assert test_ids == set(earlier.test_split.row_indices)
    assert_never_separated(plan, frame.a)


def test_unrecognisable_training_rows_are_reported(tmp_path):
    frame = make_frame()
    draw_test_ids(tmp_path, frame)
    _, plan = draw_test_ids(tmp_path, append_rows(frame[40:], 40).sort_values("a"))
    assert any("training rows of its earlier version" in note for note in plan.notes)


def test_empty_inherited_test_set_names_draw(tmp_path):
    frame = make_frame()
    test_ids, _ = draw_test_ids(tmp_path, frame)
    with pytest.raises(InputError, match="draw = 2"):
        draw_test_ids(tmp_path, frame.drop(list(test_ids)))


def test_unrelated_data_is_drawn_independently(tmp_path):
    draw_test_ids(tmp_path, make_frame())
    _, plan = draw_test_ids(tmp_path, make_frame(seed=1), file="other.csv", name="other")
    assert (plan.notes, plan.test_split.inherited_rows_key, len(plan.test_split.source_keys)) == ((), None, 2)


def test_runs_that_trained_on_test_rows_are_named(tmp_path):
    frame = make_frame()
    pin_plan(tmp_path, frame, name="exploration")
    _, plan = draw_test_ids(tmp_path, frame.sort_values("a"))
    assert "(exploration) trained on 40 of the 40 test rows" in plan.notes[0]


@pytest.mark.parametrize("test", ["fraction = 0.2", 'path = "test.csv"'])
def test_log_counts_evaluations_before_edit(tmp_path, test):
    frame, test_frame = make_frame(), make_frame(50, seed=3)
    for _ in range(2):
        test_frame.to_csv(tmp_path / "test.csv", index=False)
        path = write_run(tmp_path, frame, f"[test]\n{test}")
        hpcval.run(path, threads=1).test()
        frame, test_frame = (
            append_rows(rows, 10, len(rows)).sort_values("a") for rows in (frame, test_frame)
        )
    plan = load_plan(path, save=False)
    entries = read_test_log(plan.run.store, plan.test_split)
    assert len(entries) == 2
    assert "once" not in " ".join(describe_test_set_reuse(entries, entries[-1]))
