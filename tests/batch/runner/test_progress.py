"""The time left, as `hpcval batch` prints it and as the run's state records it."""

import pytest

from hpcval.batch.experiment.pinned_plans import save_plan
from hpcval.batch.output.terminal import progress as terminal_progress
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.runner.progress import Progress, RunStateWriter
from hpcval.batch.store.run_state import read_state


@pytest.mark.parametrize(
    ("race", "expected_text", "expected_seconds"),
    [
        ("false", "2 of 6 fits, about 0:01:00 left", 60),
        ("true", "2 of 6 fits so far, about 0:01:00 left in this round", None),
    ],
)
def test_time_left_in_a_round_is_not_given_as_that_of_the_run(
    write_table_run, binary_columns, monkeypatch, capsys, race, expected_text, expected_seconds
):
    monkeypatch.setattr(terminal_progress, "FIRST_LOG_DELAY_SECONDS", 0)
    sections = f'[[model]]\nfamily = "svm"\nC = [1, 2]\n[search]\nrace = {race}\n'
    plan = load_plan(write_table_run(binary_columns, sections), save=True)
    save_plan(plan)
    with terminal_progress.display_progress() as on_progress:
        RunStateWriter(plan, on_progress).report_progress(Progress(2, 6, seconds_left=60))
    assert capsys.readouterr().err.endswith(f"{expected_text}\n")
    assert read_state(plan.run.store, plan.run.name).seconds_left == expected_seconds
