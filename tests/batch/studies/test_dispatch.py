"""Running studies from the run file and the command line, and storing their charts."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

from hpcval.batch.studies.options import STUDY_SECTIONS
from hpcval.commands.study import app
from hpcval.engine.errors import InputError
from tests.batch.studies.linear_data import LINEAR_TABLE, make_linear_data


@pytest.mark.slow
def test_batch_stores_studies_and_changed_data_invalidates_them(run_study, write_csv_run, hpcval):
    text = LINEAR_TABLE + "[study.learning_curve]\npoints = 3\n[study.variability]\n"
    path = write_csv_run(text, **make_linear_data(100, 2))
    assert "Learning curve of linear" in hpcval("batch", path).stdout
    stored_charts = run_study("show", path)
    assert [len(chart["series"].popitem()[1]["x"]) for chart in stored_charts] == [3, 20]
    result_paths = sorted((path.parent / "hpcval-store" / "results").rglob("*"))
    assert len(run_study("learning-curve", path, "--points", 2)[0]["series"]["training"]["x"]) == 2
    assert sorted((path.parent / "hpcval-store" / "results").rglob("*")) == result_paths
    assert (
        "has no study"
        in hpcval("study", "show", write_csv_run(text, **make_linear_data(99, 2)), status=2).stderr
    )


@pytest.mark.slow
def test_mpi_ranks_give_the_same_study_and_plot(write_csv_run, hpcval, require, tmp_path):
    mpiexec = require(
        shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec"), "MPI"
    )
    text = '[validation]\nscheme = "holdout"\n[[model]]\nfamily = "mlp"\nepochs = 5\nensemble = 3\n'
    command = "study", "learning-curve", write_csv_run(text, **make_linear_data(100, 2)), "--format", "json"
    serial_output = hpcval(*command, "--threads", 1).stdout
    shutil.rmtree(tmp_path / "hpcval-store")
    assert hpcval(*command, "--plot", tmp_path / "a.png", launcher=(mpiexec, "-n", 2)).stdout == serial_output
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (LINEAR_TABLE, ["capacity"], "needs a hyperparameter with several values"),
        (LINEAR_TABLE + "degree = [1, 2]", ["bias-variance", "--setting", "degre"], "did you mean 'degree'"),
        (LINEAR_TABLE, ["capacity", "--label-noise", 1.5], "less than 1"),
        (LINEAR_TABLE, ["learning-curve", "--plot", "no/such/directory.png"], "an existing directory"),
        (LINEAR_TABLE, ["epochs"], "no family .* has training curves.*mlp or boosting"),
        ('[validation]\nscheme = "forward"\n' + LINEAR_TABLE, ["variability"], "train on the future"),
        (
            '[validation]\nscheme = "holdout"\nfraction = 0.9\n' + LINEAR_TABLE,
            ["learning-curve"],
            "needs 10 training",
        ),
    ],
)
def test_invalid_study_raises_a_specific_error(run_study, write_csv_run, text, arguments, message):
    with pytest.raises(InputError, match=message):
        run_study(*arguments, write_csv_run(text, **make_linear_data(40, 2)))


def test_every_study_key_has_a_command_line_option():
    for name, section in STUDY_SECTIONS.items():
        assert section.model_fields.keys() <= {
            parameter.name for parameter in get_command(app).commands[name].params
        }


@pytest.mark.parametrize(
    "study", [["capacity"], ["bias-variance", "--repeats=2"], ["permutation", "--permutations=2"]]
)
def test_failed_candidate_is_left_out(write_csv_run, run_study, study):
    x = np.random.default_rng(0).normal(size=(40, 2))
    model = 'family = "sklearn"\nestimator = "sklearn.neighbors.KNeighborsRegressor"\n'
    model += "n_neighbors = [1, 3, 99]"
    path = write_csv_run(f"[validation]\nfolds = 2\n[[model]]\n{model}", x, y=x[:, 0])
    (chart,) = run_study(study[0], path, *study[1:])
    assert study[0] == "permutation" or all(series["x"] == [1, 3] for series in chart["series"].values())


def test_study_before_the_run_covers_all_rounds_of_tpe(write_csv_run, run_study):
    x = np.random.default_rng(0).normal(size=(40, 2))
    model = 'family = "svm"\ngamma = { log_uniform = [1e-3, 10] }\n[search]\nmethod = "tpe"\ncandidates = 12'
    path = write_csv_run(f"[validation]\nfolds = 2\n[[model]]\n{model}", x, y=x[:, 0])
    charts = run_study("capacity", path)
    assert len(charts[0]["series"]["validation"]["x"]) == 12 and run_study("show", path) == charts
