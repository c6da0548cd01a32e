import json
import re
from pathlib import Path

import numpy as np
import pytest

from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.family import SvmFamily
from tests.command_line import invoke_hpcval


@pytest.mark.parametrize(
    "flags",
    [
        "-log2c -1,2,1 -log2g 1,-3,-2 -w7 2",
        "-log2c 0,1,0.5 -log2g null",
        "-log2c null -log2g -2,0,1",
        "-log2c -2,0,2 -log2g 0,1,1 -t 0",
        "-log2c 0,1,1 -log2g -1,0,1 -s 1 -n 0.625",
    ],
)
def test_leave_one_out_matches_the_points_and_rates_of_grid_py(run_hpcval, run_libsvm, make_data, flags):
    make_data((7, -2), row_count=30)
    flags += " -e 0.000001 -v 30 -gnuplot null"
    stdout = run_hpcval(f"grid {flags} train").stdout
    expected = run_libsvm(f"grid {flags} -out expected train")
    assert Path("train.out").read_text() == Path("expected").read_text()
    assert (
        re.sub(r"[cg]=[\d.]+", "", stdout).splitlines()[:-1]
        == re.sub(r"[cg]=[\d.]+", "", expected).splitlines()[:-1]
    )
    best, expected_best = stdout.splitlines()[-1].split(), expected.splitlines()[-1].split()
    assert (len(best), best[-1]) == (len(expected_best), expected_best[-1])


def test_the_default_search_is_an_ordinary_run(run_hpcval, run_libsvm, make_data):
    make_data(row_count=30)
    stdout = run_hpcval("grid train").stdout.splitlines()
    expected = run_libsvm("grid -out expected train").splitlines()
    assert [line.split()[:3] for line in stdout[:-1]] == [line.split()[:3] for line in expected[:-1]]
    assert Path("train.png").read_bytes().startswith(b"\x89PNG")
    results = json.loads(invoke_hpcval("results", "train-grid.toml", "--format", "json").stdout)
    selected = results["candidates"][results["selected"]]
    c, gamma, rate = map(float, stdout[-1].split())
    assert (c, gamma) == (selected["params"]["C"], selected["params"]["gamma"])
    assert rate == pytest.approx(100 * (1 - selected["validation"]), rel=1e-5)
    assert rate == max(float(line.split()[3]) for line in stdout[:-1])
    assert f"= {rate:g}%" in run_hpcval(f"train -c {c} -g {gamma} -v 5 train").stdout


def test_resuming_computes_only_new_points(run_hpcval, make_data, monkeypatch):
    make_data()
    first_stdout = run_hpcval("grid -log2c 0,1,1 -log2g null train").stdout
    c_values, score_folds = set(), SvmFamily.score_folds

    def record_candidates(family, folds, candidates, *args):
        c_values.update(params["C"] for params in candidates)
        return score_folds(family, folds, candidates, *args)

    monkeypatch.setattr(SvmFamily, "score_folds", record_candidates)
    assert run_hpcval("grid -log2c 0,1,1 -log2g null train").stdout == first_stdout
    stdout = run_hpcval("grid -log2c 1,2,1 -log2g null -resume train").stdout.splitlines()
    assert stdout[:2] == first_stdout.replace("local", "resumed").splitlines()[:2]
    assert stdout[2].startswith("[local] 2.0 ")
    assert len(Path("train.out").read_text().splitlines()) == 3
    assert c_values == {4.0}


def test_regression_selects_the_lowest_error(run_hpcval, make_data):
    make_data(())
    *lines, best = run_hpcval(
        "grid -s 3 -log2c -6,2,4 -log2g null -g 0.5 -out null train"
    ).stdout.splitlines()
    assert float(best.split()[-1]) == np.min([float(line.split()[2]) for line in lines])
    assert not Path("train.out").exists()


@pytest.mark.parametrize("labels", [(1,), (-1,), (1, -1), (1, 0), (1, -1, 3)], ids=str)
def test_one_class_accepts_any_labels(run_hpcval, run_libsvm, make_data, labels):
    make_data(labels, row_count=24)
    flags = "-s 2 -n 0.3 -log2c 0,1,1 -log2g -2,0,1 -v 24 -e 0.000001 -gnuplot null"
    stdout = run_hpcval(f"grid {flags} train").stdout
    expected = run_libsvm(f"grid {flags} -out expected train")
    assert Path("train.out").read_text() == Path("expected").read_text()
    assert stdout.split()[-1] == expected.split()[-1]
    assert Path("train-grid.toml").exists() == (labels == (1, -1))


def test_precomputed_kernels(run_hpcval, run_libsvm, make_data):
    make_data((1, 2), row_count=20, precomputed=True)
    flags = "-t 4 -log2c -2,2,2 -log2g null -v 20 -e 0.000001"
    assert run_hpcval(f"grid {flags} train").stdout == run_libsvm(f"grid {flags} train")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-log2c 3,1,1", "-log2c: [3.0, 1.0, 1.0] never gets from"),
        ("-g 2", "add -log2g null"),
        ("-log2c 1,2", "three numbers"),
        ("-log2c null -log2g null", "nothing to search"),
        ("-log2c 0,999,0.1 -log2g 0,999,0.1", "use larger steps"),
        ("-resume test", "test, line 1"),
        ("-out custom.out", "not a generated run file"),
        ("-out train", "would be overwritten"),
    ],
)
def test_invalid_input_is_rejected(run_hpcval, make_data, flags, message):
    make_data()
    Path("custom-grid.toml").write_text("seed = 1\n")
    with pytest.raises(InputError, match=re.escape(message)):
        run_hpcval(f"grid {flags} train")
    assert sorted(path.name for path in Path().iterdir()) == ["custom-grid.toml", "test", "train"]


@pytest.mark.parametrize("flags", ["", "-s 3", "-s 2"])
def test_a_file_without_features_is_rejected(run_hpcval, flags):
    Path("train").write_text("1\n-1\n" * 10)
    with pytest.raises(InputError, match="train: no row has a feature"):
        run_hpcval(f"grid {flags} train")
