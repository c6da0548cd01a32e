"""A pinned plan describes a run without its run file or data files."""

import shutil

import pytest

from hpcval.batch.experiment.pinned_plans import get_pinned_path, save_plan
from hpcval.batch.planner.plan_builder import load_plan, load_plan_for_browsing
from hpcval.batch.results.run_results import load_results
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.family import SvmFamily
from tests.runs import (
    SVM_GRID,
    run_batch,
    write_run,
)


def test_store_opens_without_the_data_or_the_run_file(tmp_path):
    path = write_run(tmp_path / "original", f"[test]\nfraction = 0.25\n{SVM_GRID}")
    results = run_batch(path)
    (tmp_path / "original" / "data").unlink()
    assert load_results(load_plan_for_browsing(path)).has_final_model
    other_path = path.with_name("other") / "run.toml"
    other_path.parent.mkdir()
    other_path.write_text('store = "../hpcval-store"\n[data]\npath = "data"\n[[model]]\nfamily = "tree"')
    with pytest.raises(InputError, match="no such file"):
        load_plan_for_browsing(other_path)
    shutil.move(tmp_path / "original" / "hpcval-store", tmp_path / "moved")
    pinned_path = tmp_path / "moved" / get_pinned_path(results.plan).relative_to(results.plan.run.store)
    moved_results = load_results(load_plan_for_browsing(pinned_path))
    assert moved_results.has_final_model
    assert moved_results.table.validation.tolist() == results.table.validation.tolist()


def test_pinned_plan_rejects_a_changed_family_revision(tmp_path, monkeypatch):
    pinned_path = save_plan(load_plan(write_run(tmp_path), save=True))
    monkeypatch.setattr(SvmFamily, "revision", SvmFamily.revision + 1)
    with pytest.raises(InputError, match="svm has changed"):
        run_batch(pinned_path)


def test_pinned_plan_keeps_its_notes(tmp_path):
    load_plan(write_run(tmp_path, f"[test]\nfraction = 0.3\n{SVM_GRID}"), save=True)
    path = write_run(tmp_path, f"[test]\nfraction = 0.2\n{SVM_GRID}")
    plan = run_batch(path).plan
    (note,) = plan.notes
    assert load_plan(get_pinned_path(plan), save=False).notes == (note,)
    path.with_name("data").unlink()
    assert load_plan_for_browsing(path).notes[0] == note
