"""`hpcval init`."""

from pathlib import Path

import numpy as np
import pytest

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.config.run_file import load_run
from hpcval.batch.planner.initial_run_file import write_initial_run_file
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.commands.data import build_data_section
from hpcval.engine.errors import InputError

SECTION = DataSection(path='a "b".csv', target="y")


@pytest.mark.parametrize(
    ("y", "metric"),
    [
        (np.arange(100) % 2, "error"),
        (np.arange(100) < 15, "auc"),
        (np.arange(100).clip(max=20) // 10, "balanced-error"),
        (np.arange(100) / 7, "rmse"),
    ],
)
def test_run_file_suits_the_target_and_gives_a_plan(tmp_path, monkeypatch, y, metric):
    monkeypatch.chdir(tmp_path)
    table = np.column_stack([np.random.default_rng(0).normal(size=(100, 2)), y])
    np.savetxt(SECTION.path, table, "%g", ",", header="a,b,y", comments="")
    Path("runs").mkdir()
    write_initial_run_file(SECTION, path := Path("runs/first.toml"))
    plan = load_plan(path, save=False)
    assert plan.metric.name == metric and plan.test_split
    assert plan.model_labels == ["constant", "linear", "svm", "forest", "boosting"]


@pytest.mark.parametrize(
    ("options", "expected"), [((), "`target` is --target"), (("--target", "died"), "--set 'ignore=")]
)
def test_error_about_a_key_gives_the_command_line_syntax(tmp_path, hpcval, options, expected):
    (tmp_path / "data.csv").write_text("crp,died\n1.5,yes\n<0.5,no\n2.5,no\n")
    assert expected in hpcval("init", tmp_path / "data.csv", *options, status=2).stderr


def test_comments_count_the_pixels_of_a_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("cube.npy", np.random.default_rng(0).normal(size=(10, 12, 3)))
    np.save("labels.npy", np.repeat([0, 1, 2], [20, 10, 90]).reshape(10, 12))
    write_initial_run_file(DataSection(path="cube.npy", labels="labels.npy"), path := Path("run.toml"))
    text = path.read_text()
    assert text.startswith("# 100 labelled pixels, 3 features") and "10.0% of the labelled pixels" in text


def test_family_without_a_default_search_space_is_not_tuned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = np.column_stack([np.random.default_rng(0).normal(size=100), np.arange(100) % 2])
    np.savetxt(SECTION.path, table, "%g", ",", header="a,y", comments="")
    write_initial_run_file(SECTION, path := Path("run.toml"), family_names=["sklearn", "tree"])
    assert [space.is_tuned for space in load_plan(path, save=False).run.search_spaces] == [False, False, True]


def test_existing_file_is_kept(tmp_path):
    (path := tmp_path / "run.toml").write_text("seed = 1")
    with pytest.raises(InputError, match="already exists"):
        write_initial_run_file(SECTION, path)
    assert path.read_text() == "seed = 1"


@pytest.mark.parametrize(
    ("name", "template", "keys", "expected"),
    [
        ("mrn", "P{}", {}, ("mrn", "ill")),
        ("patient", "{}", {"positive": "well"}, ("patient", "well")),
        ("postcode", "P{}", {"categorical": ["postcode"]}, (None, "ill")),
        ("dose", "{}", {}, (None, "ill")),
    ],
)
def test_subjects_and_the_positive_class_are_written(tmp_path, monkeypatch, name, template, keys, expected):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    columns = (
        rng.integers(150, size=400),
        rng.normal(size=400),
        rng.choice(["well", "ill"], 400, p=[0.85, 0.15]),
    )
    lines = (f"{template.format(subject)},{x},{y}\n" for subject, x, y in zip(*columns, strict=True))
    Path("data.csv").write_text(f"{name},x,y\n{''.join(lines)}")
    section = DataSection(path="data.csv", target="y", **keys)
    with pytest.raises(InputError, match="is for regression"):
        write_initial_run_file(section, Path("run.toml"), "rmse")
    write_initial_run_file(section, Path("run.toml"), "Log loss", ["svm"])
    run = load_run(Path("run.toml"))
    assert (run.config.data.groups, run.config.data.positive) == expected
    assert [space.family.name for space in run.search_spaces] == ["constant", "svm"]
    assert run.config.select.metric == "log-loss" and "probability = true" in run.text


def test_set_option_keeps_a_number_as_text_for_a_key_that_takes_only_text():
    section = build_data_section(["sheet=2025", "header=3", 'delimiter="\\t"'], None, ["a.xlsx"])
    assert (section.sheet, section.header, section.delimiter) == ("2025", 3, "\t")
