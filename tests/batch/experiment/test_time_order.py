"""Data with a `time` column is split forward by default."""

import numpy as np
import pytest

import hpcval
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.loading import import_dataset
from hpcval.batch.experiment.pinned_plans import get_pinned_path
from hpcval.batch.output.plan_summary import describe_test_split, format_plan_summary
from hpcval.batch.planner.plan_builder import load_plan, load_plan_for_browsing
from hpcval.batch.store import hdf5
from hpcval.engine.errors import InputError
from hpcval.tui.forms.fields import iter_run_fields
from tests.batch.experiment.split_fixtures import (
    TEST_FRACTION,
    iter_split_sides,
    make_frame,
    pin_plan,
    write_run,
)

TIME = 'time = "day"'


@pytest.fixture
def frame():
    return make_frame().assign(day=np.random.default_rng(1).permutation(200))


def assert_trains_on_earlier_rows(plan):
    times = plan.dataset.times
    for training_indices, held_out_indices in iter_split_sides(plan):
        assert times[training_indices].max() < times[held_out_indices].min()


def test_time_gives_forward_folds_and_latest_test_rows(tmp_path, frame):
    plan = pin_plan(tmp_path, frame, f"{TEST_FRACTION}[validation]\nnested = true", TIME)
    assert sorted(frame.day[plan.test_split.row_indices]) == list(range(160, 200))
    assert_trains_on_earlier_rows(plan)
    assert "latest" in describe_test_split(plan)
    assert load_plan(get_pinned_path(plan), save=False).run.config.validation.scheme == "forward"


def test_imported_dataset_with_times_is_split_forward(tmp_path, frame):
    store = pin_plan(tmp_path, frame).run.store
    import_dataset(DataSection(path="data.csv", target="y", time="day"), tmp_path, store, "days")
    (tmp_path / "run.toml").write_text('data.name = "days"\nmodel = [{ family = "constant" }]')
    assert_trains_on_earlier_rows(load_plan(tmp_path / "run.toml", save=False))


def test_default_scheme_survives_loss_of_data_file(tmp_path, frame):
    path = write_run(tmp_path, frame, data=TIME)
    hpcval.run(path, threads=1)
    (tmp_path / "data.csv").unlink()
    assert load_plan_for_browsing(path).run.config.validation.scheme == "forward"


def test_explicit_scheme_is_honoured_and_explained(tmp_path, frame):
    tables = f'{TEST_FRACTION}[validation]\nscheme = "kfold"'
    plan = pin_plan(tmp_path, frame, tables, TIME)
    assert plan.splits.validation_mask.sum() == 160
    assert "not forecasting" in format_plan_summary(plan)


def test_plan_pinned_without_defaults_keeps_its_scheme(tmp_path, frame):
    path = get_pinned_path(pin_plan(tmp_path, frame, '[validation]\nscheme = "kfold"\nrepeats = 2', TIME))
    metadata, arrays = hdf5.read_record(path)
    hdf5.write_record(path, metadata | {"text": metadata["text"].replace('scheme = "kfold"', "")}, arrays)
    assert "10-fold cross-validation, repeated 2 times" in format_plan_summary(load_plan(path, save=False))


@pytest.mark.parametrize("key", ["repeats = 2", "stratify = true"])
def test_shuffled_scheme_key_needs_explicit_scheme(tmp_path, frame, key):
    with pytest.raises(InputError, match=rf'validation\.{key.split()[0]}.*`time`.*scheme = "kfold"'):
        pin_plan(tmp_path, frame, f"[validation]\n{key}", TIME)


def test_gap_applies_to_default_scheme(tmp_path, frame):
    plan = pin_plan(tmp_path, frame, "[validation]\ngap = 5", TIME)
    for training_indices, held_out_indices in iter_split_sides(plan):
        assert frame.day[held_out_indices].min() - frame.day[training_indices].max() == 6


@pytest.mark.parametrize("tables", ["", TEST_FRACTION])
def test_groups_that_span_all_times_are_refused_with_both_fixes(tmp_path, frame, tables):
    with pytest.raises(InputError, match=r'scheme = "kfold".*remove `groups`'):
        pin_plan(tmp_path, frame.assign(site=frame.day % 12), tables, f'{TIME}\ngroups = "site"')


def test_form_shows_forward_as_default_scheme():
    fields = {field.key: field for field in iter_run_fields({"data": {"time": "day"}}, None)}
    assert fields["validation", "scheme"].default == "forward"
    assert fields["validation", "repeats"].is_inactive


@pytest.mark.parametrize(("year_count", "fold_count"), [(3, 2), (5, 4), (20, 10)])
def test_default_fold_count_suits_few_distinct_times(tmp_path, year_count, fold_count):
    frame = make_frame(240).assign(year=2000 + np.arange(240) * year_count // 240)
    plan = pin_plan(tmp_path, frame, data='time = "year"')
    assert plan.run.config.validation.folds == fold_count


def test_too_many_folds_for_the_distinct_times_are_rejected(tmp_path):
    frame = make_frame(240).assign(year=2000 + np.arange(240) // 60)
    with pytest.raises(InputError, match="earliest `time`; use fewer folds"):
        pin_plan(tmp_path, frame, "[validation]\nfolds = 10", 'time = "year"')
