"""Stores written by earlier releases stay readable, and the current format does not drift.

The tests use only the command line, the public API and h5py. Prose is not compared, and neither is the
inference that is recomputed from the stored predictions by the current methods.
"""

import json
import re
import shutil
import tarfile
from collections import defaultdict

import h5py
import pandas as pd
import pytest

import hpcval
from tests.compatibility.command_line import (
    collect_listings,
    collect_run_output,
    find_plan,
    isolate_environment,
    run_command,
    run_json_command,
)
from tests.compatibility.make_store import ARCHIVE_DIRECTORY, write_store
from tests.compatibility.project import FINISHED_RUNS, SMALL_STORE_RUNS, TEST_EVALUATIONS

ARCHIVES = sorted(ARCHIVE_DIRECTORY.glob("format-*.tar.xz"), key=lambda path: (len(path.name), path.name))
RUN_NAMES = [*FINISHED_RUNS, "slurm"]
PROSE_FIELDS = {
    *("notes", "sentences", "text", "explanation"),
    *("title", "x_label", "y_label", "name", "ticks", "sentence"),
}
INFERENCE_FIELDS = {"p_value", "paired_test", "ties", "low", "high", "advice", "notes"}
REVISED_RUNS = ["forest", "boosting"]
"""Their families have a later revision, so their run files are recomputed beside the stored results."""
WEIGHTED_RUNS = ["bagging"]
"""From their run files, they are scored with their sample weights; the archive has unweighted scores."""
UPGRADE_STEPS = {"svr": ('formulation = ["c", "nu"]', 'formulation = ["c", "nu"], scale_target = false')}
"""The changelog's edits that restore the archived run, as (old text, new text)."""
RUNS_WITH_SAME_DEFAULTS = [
    name for name in RUN_NAMES if name not in (*REVISED_RUNS, *WEIGHTED_RUNS, *UPGRADE_STEPS)
]


def parametrize_runs(names, format_1_names=None):
    """Run a test on those of `names` that each archive has; for format 1, on `format_1_names` if given."""
    first_archive, *later_archives = ARCHIVES
    cases = [(first_archive, name) for name in format_1_names or names]
    cases += [
        (path, name) for path in later_archives for name in names if name in (*SMALL_STORE_RUNS, "slurm")
    ]
    return pytest.mark.parametrize(
        ("archive_path", "name"), cases, ids=[f"{get_format_name(path)}-{name}" for path, name in cases]
    )


def get_format_name(archive_path):
    return archive_path.name.partition(".")[0]


def extract_archive(archive_path, directory):
    with tarfile.open(archive_path) as archive:
        archive.extractall(directory, filter="data")
    return directory


def assert_same_json(actual, expected, path="$", is_prose=False):
    """Compare every expected field; floats to a tolerance, and prose and inference only by presence."""
    assert type(actual) is type(expected), f"{path}: {actual!r} != {expected!r}"
    if isinstance(expected, dict):
        assert actual.keys() >= expected.keys(), path
        for key in expected.keys() - INFERENCE_FIELDS:
            assert_same_json(actual[key], expected[key], f"{path}.{key}", is_prose or key in PROSE_FIELDS)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path}: {actual!r} != {expected!r}"
        for index, value in enumerate(expected):
            assert_same_json(actual[index], value, f"{path}[{index}]", is_prose)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-6, abs=1e-9), path
    elif isinstance(expected, str) and is_prose:
        assert bool(actual) == bool(expected), path
    else:
        assert actual == expected, path


def read_store_files(store):
    """Return the content of each file by path.

    Run states and study charts count by name only: each command rewrites them from the stored fits.
    Source pointers are left out: they cache a parse, and expire when a reader changes.
    """
    names = (path.relative_to(store) for path in store.rglob("*") if path.is_file())
    return {
        str(name): b""
        if name.name == "state.h5" or name.parts[0] == "studies"
        else (store / name).read_bytes()
        for name in names
        if name.parent.name != "sources"
    }


def list_changed_files(before, after):
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


@pytest.fixture(scope="module")
def template_directories(tmp_path_factory):
    return {path: extract_archive(path, tmp_path_factory.mktemp("template")) for path in ARCHIVES}


@pytest.fixture(params=ARCHIVES, ids=get_format_name)
def archive_path(request):
    return request.param


@pytest.fixture
def template_directory(template_directories, archive_path):
    return template_directories[archive_path]


@pytest.fixture
def expected(template_directory):
    return json.loads((template_directory / "expected.json").read_text())


@pytest.fixture
def directory(template_directory, tmp_path):
    """A private copy of the archive's content, and the working directory."""
    directory = shutil.copytree(template_directory, tmp_path / "project")
    with isolate_environment(directory, tmp_path / "mocks"):
        yield directory


@parametrize_runs(RUN_NAMES, RUNS_WITH_SAME_DEFAULTS)
def test_run_file_gives_same_results_and_predictions(directory, expected, name):
    assert_same_json(collect_run_output(directory, name, directory / f"{name}.toml"), expected["runs"][name])


@parametrize_runs([], UPGRADE_STEPS)
def test_upgrade_step_restores_the_stored_results(directory, expected, name):
    path = directory / f"{name}.toml"
    path.write_text(path.read_text().replace(*UPGRADE_STEPS[name]))
    assert_same_json(collect_run_output(directory, name, path), expected["runs"][name])


@parametrize_runs([], WEIGHTED_RUNS)
def test_weighted_run_file_reuses_the_stored_fits_and_model(directory, expected, name):
    output = collect_run_output(directory, name, directory / f"{name}.toml")
    assert output["results"]["complete"]
    assert output["predictions"] == expected["runs"][name]["predictions"]


@parametrize_runs([], REVISED_RUNS)
def test_revised_run_is_recomputed_beside_its_pinned_plan(directory, expected, name):
    plan_path = find_plan(directory, name)
    run_command("batch", f"{name}.toml")
    assert run_json_command("results", f"{name}.toml")["complete"]
    output = collect_run_output(directory, name, plan_path)
    assert_same_json(output["results"]["candidates"], expected["plans"][name]["results"]["candidates"])
    assert output["predictions"] == expected["plans"][name]["predictions"]


@parametrize_runs(RUN_NAMES)
def test_pinned_plan_needs_neither_run_file_nor_data(directory, expected, name):
    for path in directory.iterdir():
        if path.is_file() and path.suffix != ".py":
            path.unlink()
    assert_same_json(collect_run_output(directory, name, find_plan(directory, name)), expected["plans"][name])


@parametrize_runs(["svm"], ["svm", "ridge"])
def test_python_api_gives_same_results_and_predictions(directory, expected, name):
    outcome = hpcval.results(directory / f"{name}.toml")
    predictions = outcome.predict(pd.read_csv(directory / "table.csv")).tolist()
    actual = json.loads(json.dumps({"results": outcome.to_dict(), "predictions": predictions}))
    assert_same_json(actual, expected["runs"][name])


def test_listings_show_same_runs_datasets_jobs_and_studies(directory, expected):
    listings = collect_listings(directory)
    assert listings["runs"].keys() == {path.stem for path in directory.glob("*.toml")}
    assert_same_json(listings, expected["listings"])


@parametrize_runs(sorted(set(TEST_EVALUATIONS)))
def test_evaluation_appends_to_the_test_set_log(directory, expected, name):
    before, plan_path = expected["plans"][name]["results"], find_plan(directory, name)
    assert [entry["run"] for entry in before["ledger"]].count(name) == TEST_EVALUATIONS.count(name)
    run_path = plan_path if name in (*REVISED_RUNS, *WEIGHTED_RUNS) else f"{name}.toml"
    run_command("test", run_path)
    after = run_json_command("results", run_path)
    assert len(after["ledger"]) == len(before["ledger"]) + 1
    assert_same_json(after["test"], before["test"] | {"looks": before["test"]["looks"] + 1})


@pytest.mark.slow
@parametrize_runs(RUN_NAMES)
def test_batch_on_finished_run_recomputes_nothing(directory, name):
    before = read_store_files(directory / "store")
    run_command("batch", f"{name}.toml" if name in RUNS_WITH_SAME_DEFAULTS else find_plan(directory, name))
    assert list_changed_files(before, read_store_files(directory / "store")) == []


@pytest.mark.parametrize(
    "study", ["learning-curve", "bias-variance", "capacity", "variability", "permutation", "polynomial"]
)
def test_stored_study_is_not_recomputed(directory, expected, study):
    before = read_store_files(directory / "store")
    run_command("study", study, "studies.toml")
    assert list_changed_files(before, read_store_files(directory / "store")) == []
    assert_same_json(run_json_command("study", "show", "studies.toml"), expected["listings"]["studies"])


def test_archive_is_intact(directory, archive_path):
    verification = hpcval.verify(directory / "store")
    assert verification.damaged_files == []
    assert (verification.unchecked_count > 0) == (archive_path == ARCHIVES[0])


@pytest.mark.parametrize(
    "archive_path",
    [ARCHIVES[0], *(pytest.param(path, marks=pytest.mark.slow) for path in ARCHIVES[1:])],
    ids=get_format_name,
)
def test_interrupted_run_resumes_from_its_checkpoint(directory):
    (checkpoint_path,) = directory.glob("store/checkpoints/*/*.h5")
    run_command("batch", "interrupted.toml")
    assert run_json_command("results", "interrupted.toml")["complete"]
    assert not checkpoint_path.exists()  # It is deleted by the key of its task.


def list_json_keys(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in list_json_keys(item, f"{prefix}[]")}
    if not isinstance(value, dict):
        return set()
    keys = {f"{prefix}.{name}" for name in value}
    return keys.union(*(list_json_keys(item, f"{prefix}.{name}") for name, item in value.items()))


def read_schema(path):
    """Return the attributes, array names and types, and JSON keys of an HDF5 file."""
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        arrays = {
            re.sub(r"^block\d+", "block", f"{name}: {file[name].dtype}")
            for name in names
            if isinstance(file[name], h5py.Dataset)
        }
        # `versions` lists the libraries that happened to be imported.
        keys = {key for key in list_json_keys(json.loads(file["facts"][()])) if ".versions." not in key}
        return arrays | keys | set(file.attrs)


def read_store_schemas(store):
    """Return the schema of each file by path, with random and time-dependent names replaced by `*`."""
    schemas = defaultdict(set)
    for path in filter(lambda path: path.is_file(), store.rglob("*")):
        name = str(path.relative_to(store))
        if (
            re.match(r"(results|ledger|checkpoints|splits|datasets/sources)/|runs/tree/logs/", name)
            or path.suffix == ".sh"
        ):
            name = str(path.relative_to(store).with_stem("*"))
        schemas[name] |= read_schema(path) if path.suffix == ".h5" else set()
    return schemas


@pytest.mark.slow
def test_new_store_has_all_keys_arrays_and_metadata_of_latest_archive(tmp_path):
    directory = extract_archive(ARCHIVES[-1], tmp_path / "project")
    with isolate_environment(directory, tmp_path / "mocks"):
        expected_schemas = read_store_schemas((directory / "store").rename(tmp_path / "archived-store"))
        write_store(directory)
    schemas = read_store_schemas(directory / "store")
    assert expected_schemas.keys() - schemas.keys() == set()
    for name, expected_schema in expected_schemas.items():
        assert expected_schema - schemas[name] == set(), name
