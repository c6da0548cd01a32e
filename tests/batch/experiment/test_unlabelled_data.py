"""Self-training in whole runs: which unlabelled rows each fit receives, and what the store keeps of them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hpcval
from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.batch.analysis.selection import summarize_selection
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.config.run_file import load_run
from hpcval.batch.experiment.pinned_plans import save_plan
from hpcval.batch.output.report.methods_paragraph import format_methods_paragraph
from hpcval.batch.planner.initial_run_file import write_initial_run_file
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from hpcval.engine.splitting.unlabelled import take_training_rows
from tests.runs import run_batch

MODEL = '[[model]]\nfamily = "linear"\nlambda = 0.1\nself_training = [false, true]\n'
NESTED = "[test]\nfraction = 0.2\n[validation]\nfolds = 3\nnested = true\ninner_folds = 2\n"
ROW_COUNT = 240


@pytest.fixture
def frame():
    """Every other row has no target. `a` is unique, so it identifies a row."""
    rng = np.random.default_rng(0)
    a, b, east, north = rng.normal(size=(4, ROW_COUNT))
    index = np.arange(ROW_COUNT)
    y = np.where(index % 2, None, np.where(a + b > 0, "high", "low"))
    site = [f"s{site_index}" for site_index in index // 6]
    return pd.DataFrame({"a": a, "b": b, "y": y, "site": site, "day": index, "east": east, "north": north})


def write_run(directory, frame, data_keys="", text="[validation]\nfolds = 3\n", model=MODEL, **other_frames):
    for name, content in {"data": frame, **other_frames}.items():
        content.to_csv(directory / f"{name}.csv", index=False)
    path = directory / "run.toml"
    data = f'[data]\npath = "data.csv"\ntarget = "y"\nfeatures = ["a", "b"]\n{data_keys}\n'
    path.write_text(data + text + model)
    return path


def iter_fits(plan):
    """Yield the unlabelled features and the held-out dataset rows of the refit and of every fold."""
    rows = plan.training_data.get_candidate_rows(plan.candidates[-1])
    test_indices = (
        plan.test_split.row_indices if plan.test_split.dataset is plan.dataset else np.zeros(0, int)
    )
    yield rows.unlabelled.x, test_indices
    for splits in filter(None, (plan.splits, plan.inner_splits)):
        for fold_index in range(len(splits)):
            held_out = splits.get_validation_indices(fold_index)
            if splits is plan.inner_splits:
                outer_indices = plan.splits.get_validation_indices(splits.repeat_indices[fold_index])
                held_out = np.concatenate([held_out, outer_indices])
            train = take_training_rows(rows, splits.get_training_indices(fold_index))
            yield train.unlabelled.x, np.concatenate([test_indices, plan.non_test_indices[held_out]])


def iter_table_fits(plan, frame):
    for x, held_out_indices in iter_fits(plan):
        used = frame[np.isin(frame.a.round(9), x[:, 0].round(9))]
        assert 0 < len(used) == len(x)
        yield used, frame.iloc[plan.dataset.source_indices[held_out_indices]]


@pytest.mark.parametrize("has_own_file", [False, True])
def test_a_fit_gets_exactly_the_rows_outside_the_held_out_groups(tmp_path, frame, has_own_file):
    frame.loc[frame.y.isna() & (frame.day > 200), "site"] = "new"
    unlabelled, keys = frame[frame.y.isna()], 'groups = "site"\n'
    if has_own_file:
        keys += 'unlabelled_path = "more.csv"'
        path = write_run(tmp_path, frame.dropna(), keys, NESTED, more=unlabelled.drop(columns="y")[::-1])
        frame = pd.concat([frame.dropna(), unlabelled])
    else:
        path = write_run(tmp_path, frame, keys, NESTED)
    for used, held_out in iter_table_fits(load_plan(path, save=False), frame):
        assert set(used.day) == set(unlabelled.day[~unlabelled.site.isin(held_out.site)])


def test_unlabelled_file_gets_the_notes_and_checks_of_a_test_file(tmp_path, frame):
    path = write_run(tmp_path, frame.dropna(), 'unlabelled_path = "more.csv"')
    text = frame[frame.y.isna()][["site", "a", "b"]].to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "more.csv").write_text(text)
    for _ in ("parsed", "cached"):
        warnings = collect_plan_warnings(load_plan(path, save=True))
        assert "Unlabelled rows: numbers are read with a decimal comma" in warnings
    (tmp_path / "more.csv").write_text(f"{text}Total;3,5;4,5\n")
    with pytest.raises(InputError, match="'Total', looks like a summary"):
        load_plan(path, save=False)


def test_groups_of_a_test_file_are_excluded(tmp_path, frame):
    is_test = frame.y.notna() & (frame.day >= 180)
    text = '[test]\npath = "test.csv"\n[validation]\nfolds = 3\n'
    path = write_run(tmp_path, frame[~is_test], 'groups = "site"', text, test=frame[is_test])
    used, _ = next(iter_table_fits(load_plan(path, save=False), frame))
    assert list(used.day) == list(range(1, 180, 2))


@pytest.mark.parametrize("data_keys", ['time = "day"', ""])
def test_forward_folds_get_no_later_rows(tmp_path, frame, data_keys):
    path = write_run(tmp_path, frame, data_keys, NESTED + 'scheme = "forward"\n')
    for used, held_out in iter_table_fits(load_plan(path, save=False), frame):
        assert list(used.day) == list(range(1, held_out.day.min() - 2, 2))


def test_spatial_folds_get_no_rows_in_held_out_blocks_or_buffers(tmp_path, frame):
    geometry = "block = 0.5\nbuffer = 0.1\n"
    text = NESTED.replace("[validation]", f"{geometry}[validation]") + geometry
    plan = load_plan(write_run(tmp_path, frame, 'coordinates = ["east", "north"]', text), save=False)
    for used, held_out in iter_table_fits(plan, frame):
        points, held_out_points = (rows[["east", "north"]].to_numpy() for rows in (used, held_out))
        assert np.abs(points[:, None] - held_out_points).max(axis=2).min() > 0.1
        assert not (points[:, None] // 0.5 == held_out_points // 0.5).all(axis=2).any()


def test_copies_of_labelled_and_test_rows_are_never_used(tmp_path, frame):
    labelled, unlabelled = frame.dropna(), frame[frame.y.isna()]
    more = pd.concat([labelled[::2], labelled[1::2].round(5), unlabelled])
    text = '[test]\npath = "test.csv"\n[validation]\nfolds = 3\n'
    keys = 'unlabelled_path = "more.csv"'
    path = write_run(tmp_path, labelled[:90], keys, text, more=more, test=labelled[90:])
    x = load_plan(path, save=False).training_data.unlabelled.rows.x
    np.testing.assert_allclose(x, unlabelled[["a", "b"]])


def test_rounded_copies_of_sparse_rows_are_not_used():
    x = sparse.random_array((600, 20_000), density=30 / 20_000, format="csr", rng=0)
    copies = x[:100].copy()
    copies.data = copies.data.round(3)
    outcome = hpcval.validate(
        x[:500],
        np.arange(500) % 2,
        {"family": "tree", "depth": 1, "self_training": True},
        x_unlabelled=sparse.vstack([copies, x[500:]], "csr"),
        cv=2,
    )
    row_indices = outcome._results.plan.training_data.unlabelled.row_indices
    assert (row_indices < 100).sum() < 10 and (row_indices >= 100).sum() == 100


def test_the_estimate_is_chance_if_each_group_has_a_random_class():
    """The true error on new groups is 50%. Without `groups`, the same model memorises them."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 4)
    x = rng.normal(size=(100, 5))[groups] + rng.normal(0, 0.05, (400, 5))
    y = np.where(np.arange(400) % 4 < 2, rng.integers(2, size=100)[groups], np.nan)
    model = {"family": "svm", "C": 10, "gamma": 2, "self_training": True}
    grouped, ungrouped = (
        hpcval.validate(x, y, model, cv=4, groups=given, validation={"duplicates": "ignore"}).to_frame()
        for given in (groups, None)
    )
    assert 0.35 < grouped.validation[0] < 0.65
    assert ungrouped.validation[0] < 0.25


@pytest.mark.parametrize("has_test_map", [False, True])
def test_a_scene_gives_sampled_pixels_outside_every_buffer(tmp_path, monkeypatch, has_test_map):
    """The bands of a pixel are its row and column, so the features say where it lies."""
    monkeypatch.setattr("hpcval.batch.data.scenes.unlabelled_pixels.MAX_SAMPLE_PIXELS", 900)
    row, column = np.indices((48, 48))
    cube = np.dstack([row, column]).astype(float)
    cube[:, 47] = np.nan
    labels = np.where((row % 8 < 3) & (column % 8 < 3), 1 + (row // 8 + column // 8) % 2, 0)
    test_labels = labels * (row >= 40) * has_test_map
    for name, array in {"cube": cube, "labels": labels - test_labels, "test": test_labels}.items():
        np.save(tmp_path / f"{name}.npy", array)
    test_keys = 'labels = "test.npy"' if has_test_map else "fraction = 0.2\nbuffer = 2"
    (path := tmp_path / "run.toml").write_text(
        f'[data]\npath = "cube.npy"\nlabels = "labels.npy"\n[test]\n{test_keys}\n[validation]\nfolds = 3\n'
        f'buffer = 2\n[preprocess]\nwindow_statistics = "mean"\nwindow = 3\n{MODEL}'
    )
    plan = load_plan(save_plan(load_plan(path, save=True)), save=True)
    test_points = plan.test_split.dataset.coordinates[plan.test_split.row_indices]
    for x, held_out_indices in iter_fits(plan):
        held_out_points = np.vstack([test_points, plan.dataset.coordinates[held_out_indices]])
        assert 300 < len(x) < 900
        assert x.shape[1] == 4
        assert not labels[tuple(x[:, :2].T.astype(int))].any()
        assert np.abs(x[:, None, :2] - held_out_points).max(axis=2).min() > 2


def test_editing_unlabelled_rows_changes_only_the_self_trained_key(tmp_path, frame):
    def read_keys(data_keys, model, more):
        plan = load_plan(write_run(tmp_path, frame.dropna(), data_keys, model=model, more=more), save=True)
        return [plan.dataset.key, plan.spec.key, *(candidate.key for candidate in plan.candidates)]

    more, keys = frame[frame.y.isna()], 'unlabelled_path = "more.csv"'
    without = read_keys("", MODEL.replace("self_training = [false, true]", ""), more)
    first, edited = read_keys(keys, MODEL, more), read_keys(keys, MODEL, more[1:])
    assert without == first[:3] == edited[:3] == read_keys("", MODEL.replace("[false, true]", "false"), more)
    assert first[3] != edited[3]


def test_a_pinned_plan_runs_without_the_files_and_equals_validate(tmp_path, frame):
    labelled, more = frame.dropna(), frame[frame.y.isna()]
    model = MODEL.replace("[false, true]", "true")
    path = write_run(tmp_path, labelled, 'unlabelled_path = "more.csv"', model=model, more=more)
    pinned_path = save_plan(load_plan(path, save=True))
    for name in ("data.csv", "more.csv"):
        (tmp_path / name).unlink()
    results = run_batch(pinned_path)
    assert "Self-training used 120 unlabelled rows" in format_methods_paragraph(summarize_selection(results))
    assert not hpcval.verify(results.plan.run.store).damaged_files
    x, table = frame[["a", "b"]], {"family": "linear", "lambda": 0.1, "self_training": True}
    outcomes = [
        hpcval.validate(x, frame.y, table, cv=3),
        hpcval.validate(labelled[["a", "b"]], labelled.y, table, cv=3, x_unlabelled=more),
    ]
    expected = hpcval.results(path).predict_proba(x)
    for outcome in (*outcomes, pickle.loads(pickle.dumps(outcomes[0]))):
        np.testing.assert_allclose(outcome.predict_proba(x), expected, atol=1e-6)
    base = hpcval.validate(x, frame.y, table | {"self_training": False}, cv=3)
    assert np.abs(base.predict_proba(x) - expected).max() > 0.01


def test_the_note_on_rows_without_a_target_says_that_they_are_used(tmp_path, frame):
    (note,) = collect_plan_warnings(load_plan(write_run(tmp_path, frame), save=False))
    assert note.startswith("rows without a target serve only self-training: 120 of 240")


def test_init_keeps_unlabelled_path_relative_to_the_run_file(tmp_path, frame, monkeypatch):
    write_run(tmp_path, frame)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    section = DataSection(path="data.csv", target="y", features=["a", "b"], unlabelled_path="more.csv")
    write_initial_run_file(section, path := Path("runs/new.toml"))
    assert load_run(path).config.data.unlabelled_path == "../more.csv"


@pytest.mark.parametrize(
    ("data_keys", "message"),
    [
        ("", "self_training.*there are none.*`unlabelled_path`"),
        ('unlabelled_path = "data.csv"', "can use none of the 120 unlabelled rows"),
        ('unlabelled_path = "more.csv"\ngroups = "site"', "more.csv: there is no column 'site'"),
        ('unlabelled_path = "more.csv"\ntime = "day"', "needs the time of every unlabelled row"),
        ('unlabelled_path = "more.csv"\ncoordinates = ["east", "north"]', "needs the position"),
        ('unlabelled_path = "absent.csv"', "absent.csv"),
    ],
)
def test_unusable_unlabelled_rows_are_errors(tmp_path, frame, data_keys, message):
    path = write_run(tmp_path, frame.dropna(), data_keys, more=frame[frame.y.isna()][["a", "b"]])
    with pytest.raises(InputError, match=message):
        load_plan(path, save=False)
