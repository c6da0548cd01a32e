import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from hpcval.batch.libsvm.one_class_probability import fit_density_marks
from hpcval.batch.libsvm.wrapper_scripts import write_wrapper_scripts
from hpcval.engine.errors import InputError

KERNELS = ["-t 0", "-t 1 -d 2 -r 1 -g 0.5", "-t 2", "-t 3 -g 0.03125 -r -0.25", "-t 4"]
LABELS = [(7, -2, 3), (7, -2, 3), (1, -1), (), ()]


def read_header(file_name):
    lines = Path(file_name).read_text().split("SV\n")[0].splitlines()
    return {key: values for key, *values in map(str.split, lines)}


def parse_values(text, name):
    return np.array(re.findall(rf"\b{name} = (-?[\d.]+)", text), float)


def mask_numbers(text):
    """Return `text` with its numbers masked and its progress markers removed."""
    return re.sub(r"-?\d+(\.\d+)?", "#", re.sub(r"(?m)^[.*]+\n", "", text))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("svm_type", range(5))
def test_models_match_libsvm_and_are_interchangeable(run_hpcval, run_libsvm, make_data, svm_type, kernel):
    make_data(LABELS[svm_type], precomputed=kernel == "-t 4")
    flags = f"-s {svm_type} {kernel} -c 2 -n 0.625 -p 0.125 -e 0.00001"
    stdout = run_hpcval(f"train {flags} train actual").stdout
    expected = run_libsvm(f"train {flags} train expected")
    assert mask_numbers(stdout) == mask_numbers(expected)
    for name in ("obj", "rho", "nu", "C", "epsilon"):
        assert parse_values(stdout, name) == pytest.approx(parse_values(expected, name), rel=2e-3, abs=2e-3)
    for name in ("nSV", "nBSV"):
        assert parse_values(stdout, name) == pytest.approx(parse_values(expected, name), abs=2)
    assert list(read_header("actual")) == list(read_header("expected"))
    for key in read_header("expected").keys() - {"rho", "total_sv", "nr_sv"}:
        assert read_header("actual")[key] == read_header("expected")[key]
    for model in ("actual", "expected"):
        expected = run_libsvm(f"predict test {model} {model}.out")
        assert run_hpcval(f"predict test {model} out").stdout == expected
        assert np.loadtxt("out") == pytest.approx(np.loadtxt(f"{model}.out"), abs=1e-9)
    assert np.loadtxt("actual.out") == pytest.approx(np.loadtxt("expected.out"), abs=2e-3)


@pytest.mark.parametrize("labels", [(-1, 1), (1, -1), (0, 1), (-1, 1, 0), (5, 2**31 - 1)])
def test_class_order_matches_libsvm(run_hpcval, run_libsvm, write_rows, labels):
    Path("train").write_text("".join(f"{label:+d} 1:{index}\n" for index, label in enumerate(labels)))
    run_hpcval("train train")
    run_libsvm("train train expected")
    assert read_header("train.model")["label"] == read_header("expected")["label"]


def test_class_weights(run_hpcval, run_libsvm, make_data):
    make_data()
    flags = "-w-2 4 -w+3 0.5 -w3 0.5 -w9 2 -e 0.00001"
    result, expected = run_hpcval(f"train {flags} train actual"), run_libsvm(f"train {flags} train expected")
    assert mask_numbers(result.stdout) == mask_numbers(expected)
    assert parse_values(result.stdout, "obj") == pytest.approx(parse_values(expected, "obj"), rel=1e-5)
    assert parse_values(result.stdout, "nBSV") == pytest.approx(parse_values(expected, "nBSV"), abs=1)
    assert "no row has the label 9" in result.stderr


@pytest.mark.parametrize("flags", ["-w7 0", "-w3 0 -t 0", "-w7 0 -w-2 0"])
def test_class_of_weight_zero_matches_libsvm(run_hpcval, run_libsvm, make_data, flags):
    make_data(row_count=45)
    flags += " -e 0.00001"
    run_hpcval(f"train {flags} train actual")
    run_libsvm(f"train {flags} train expected")
    run_libsvm("predict test expected expected.out")
    for run_command, model in ((run_hpcval, "actual"), (run_libsvm, "actual"), (run_hpcval, "expected")):
        run_command(f"predict test {model} out")
        assert Path("out").read_text() == Path("expected.out").read_text()
    assert run_hpcval(f"train -q {flags} -v 45 train").stdout == run_libsvm(f"train -q {flags} -v 45 train")
    run_hpcval(f"train {flags} -b 1 train actual")
    run_hpcval("predict -b 1 test actual out")
    assert np.loadtxt("out", skiprows=1)[:, 3 if "w3" in flags else 1].max() < 1e-5


def test_one_class_probabilities_match_libsvm(run_hpcval, make_data, require):
    """Debian's tools predate them, so the reference is LIBSVM's Python package."""
    require(find_spec("libsvm"), "libsvm-official")
    from libsvm import svmutil

    make_data((1, -1), row_count=300)
    flags, (y_test, x_test) = "-s 2 -n 0.3 -b 1 -e 0.00001 -q", svmutil.svm_read_problem("test")
    run_hpcval(f"train {flags} train actual")
    svmutil.svm_save_model(
        "expected", reference := svmutil.svm_train(*svmutil.svm_read_problem("train"), flags)
    )
    assert list(read_header("actual")) == list(read_header("expected"))
    actual, expected = (
        np.array(read_header(name)["prob_density_marks"], float) for name in ("actual", "expected")
    )
    outputs = svmutil.svm_predict(*svmutil.svm_read_problem("train"), reference, "-q")
    assert fit_density_marks(np.ravel(outputs[2])) == pytest.approx(expected)
    # Free support vectors have decision values near 0, whose signs move the bins by a few rows.
    assert actual == pytest.approx(expected, abs=0.02 * np.ptp(expected))
    for model in ("actual", "expected"):
        run_hpcval(f"predict -b 1 test {model} out")
        y_pred, _, probabilities = svmutil.svm_predict(
            y_test, x_test, svmutil.svm_load_model(model), "-b 1 -q"
        )
        assert Path("out").read_text().startswith("label normal outlier\n")
        assert np.loadtxt("out", skiprows=1) == pytest.approx(np.column_stack([y_pred, probabilities]))


def test_one_class_probabilities_need_rows_on_both_sides(run_hpcval, make_data):
    make_data((1, -1), row_count=8)
    assert "no probabilities" in run_hpcval("train -s 2 -b 1 train model").stderr
    assert "prob_density_marks" not in read_header("model")


@pytest.mark.parametrize(("svm_type", "labels"), [(0, (-1, 1)), (1, (7, -2, 3)), (3, ()), (0, (4,))])
def test_probabilities(run_hpcval, run_libsvm, make_data, svm_type, labels):
    make_data(labels, row_count=300)
    # LIBSVM stops its pairwise coupling early; hpcval's is exact.
    tolerance = 5e-3 if len(labels) > 2 else 1e-5
    predictions = {}
    for run_command, model in ((run_hpcval, "actual"), (run_libsvm, "expected")):
        run_command(f"train -s {svm_type} -b 1 train {model}")
        for flag in ("-b 0", "-b 1"):
            expected = run_libsvm(f"predict {flag} test {model} libsvm.out")
            assert run_hpcval(f"predict {flag} test {model} out").stdout == expected
            if labels:
                prefix, expected_prefix = (Path(name).read_text()[:20] for name in ("out", "libsvm.out"))
                assert mask_numbers(prefix) == mask_numbers(expected_prefix)
            predictions[model] = np.loadtxt("out", skiprows=1)
            assert predictions[model] == pytest.approx(np.loadtxt("libsvm.out", skiprows=1), abs=tolerance)
    # The sigmoids are fitted on different random folds.
    assert np.abs(predictions["actual"] - predictions["expected"])[..., 1:].sum() < 30
    prob_a_values = (np.array(read_header(model)["probA"], float) for model in ("actual", "expected"))
    assert next(prob_a_values) == pytest.approx(next(prob_a_values), rel=0.2)


@pytest.mark.parametrize("flags", ["-s 0", "-s 1", "-s 2", "-s 3", "-s 4", "-t 4"])
def test_leave_one_out_matches_libsvm_and_writes_no_file(run_hpcval, run_libsvm, make_data, flags):
    make_data(LABELS[int(flags[-1])] if "s" in flags else (1, 2), row_count=40, precomputed="t" in flags)
    result, expected = (run(f"train -q {flags} -e 0.000001 -v 99 train") for run in (run_hpcval, run_libsvm))
    assert mask_numbers(result.stdout) == mask_numbers(expected)
    assert parse_values(result.stdout, r"\w+") == pytest.approx(parse_values(expected, r"\w+"), rel=1e-4)
    assert "leave-one-out" in result.stderr
    assert sorted(map(str, Path().iterdir())) == ["test", "train"]


def test_pisvm_flags_are_ignored_and_only_a_bare_q_is_quiet(run_hpcval, make_data):
    make_data()
    verbose_stdout = run_hpcval("train -c 100 -g 8 train baseline").stdout
    pisvm_command = "train -D -o 1024 -q 512 -c 100 -g 8 -t 2 -m 1024 -h 0 -s 0 train"
    assert run_hpcval(pisvm_command).stdout == verbose_stdout
    assert run_hpcval("train -c 100 -g 8 -q 512 train").stdout == verbose_stdout
    shutil.copy("train", "512")
    for files in ("train quiet", "512", "512 other"):
        assert run_hpcval(f"train -c 100 -g 8 -q {files}").stdout == ""
    model_names = ("baseline", "train.model", "quiet", "512.model", "other")
    assert len({Path(name).read_text() for name in model_names}) == 1
    assert run_hpcval("predict -q test baseline out").stdout == ""


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("1 0:1 2:1\n-1 0:-1\n1 1:3\n-1\n", "1 0:2\n-1 1:1 9:2\n1\n"),
        ("1 1:1 3000000:2\n-1 2:1\n1 1:2 7:0\n-1 2:3 4000000:0\n", "1 0:1 1:1\n-1 2:1 3000000:1 5000000:1\n"),
        ("1\n-1\n1\n", "1\n1 1:1\n"),
    ],
)
def test_feature_indices_stay_aligned_between_files(run_hpcval, run_libsvm, train, test):
    Path("train").write_text(train)
    Path("test").write_text(test)
    run_hpcval("train -s 3 -e 0.000001 train actual")
    run_libsvm("train -s 3 -e 0.000001 train expected")
    assert read_header("actual")["gamma"] == read_header("expected")["gamma"]
    run_libsvm("predict test expected expected.out")
    for run_command, model in ((run_hpcval, "actual"), (run_hpcval, "expected"), (run_libsvm, "actual")):
        run_command(f"predict test {model} out")
        assert np.loadtxt("out") == pytest.approx(np.loadtxt("expected.out"), abs=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train -c 0 train", "-c: 0.0 is out of range"),
        ("train -g 1,5 train", "-g: '1,5' is not a number"),
        ("train -g nan train", "finite"),
        ("train -s 5 train", "-s: 5 is out of range"),
        ("train -v 1 train", "at least 2"),
        ("train -x 1 train", "'-x' is not an option"),
        ("train -w1.5 1 train", "'-w1.5' is not an option"),
        ("train train -c", "-c requires 1 value"),
        ("train -c 1", "expected the file names"),
        ("train train train", "would be overwritten"),
        ("train train missing/model", "existing directory"),
        ("train trian", "did you mean 'train'"),
        ("train -s 1 -n 0.9 imbalanced", "imbalanced: nu = 0.9 is infeasible"),
        ("train -w7 0 -w-2 0 -w3 0 train", "0 for every class"),
        ("train -t 4 train", "serial number"),
        ("train fractions", "fractions, line 2: 0.5 is not a valid class label"),
        ("predict -b 1 test model out", "train it with -b 1"),
        ("predict model test out", "test, line 1: '7' is not a key"),
        ("predict test model model", "would be overwritten"),
    ],
)
def test_invalid_input_is_rejected(run_hpcval, make_data, line, message):
    make_data(row_count=12)
    Path("fractions").write_text("1 1:1\n0.5 1:2\n")
    Path("imbalanced").write_text("1 1:1\n2 1:2\n2 1:3\n")
    run_hpcval("train train model")
    initial_contents = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match=re.escape(message)):
        run_hpcval(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == initial_contents


def test_wrapper_scripts_with_pipes_and_symlinks(make_data, run_libsvm):
    make_data()
    Path("wrapper scripts").mkdir()
    Path("wrapper scripts/svm-train").symlink_to("../test")
    write_wrapper_scripts(Path("wrapper scripts"))
    Path("numpy.py").write_text("raise SystemExit('imported from the working directory')")
    Path("link").symlink_to("out")
    script = "pisvm-train -q train model && cat test | svm-predict /dev/stdin model link"
    path_override = {"PATH": f"{Path('wrapper scripts').absolute()}:{os.environ['PATH']}"}
    stdout = subprocess.check_output(["sh", "-c", script], env=os.environ | path_override, text=True)
    assert stdout == run_libsvm("predict test model expected")
    assert Path("link").is_symlink()
    assert Path("out").read_text() == Path("expected").read_text()


@pytest.mark.slow
def test_a_pisvm_job_line_under_srun(run_hpcval, hpcval, slurm, make_data):
    make_data()
    line = "train -D -o 1024 -q 512 -c 100 -g 8 -t 2 -m 1024 -s 0 -v 10 train"
    result = hpcval("libsvm", *line.split(), launcher=["srun", "--mpi=pmi2", "-N2", "-n2"], env=slurm)
    assert result.stdout == run_hpcval(line).stdout


@pytest.mark.slow
def test_mpi_output_is_identical_to_single_process_output(hpcval, require, make_data):
    mpiexec = require(
        shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}"), "MPI"
    )
    make_data((1, -1), row_count=4500)
    lines = ["train train model", "predict test model out", "train -v 3 train", "scale -s range train"]
    lines += ["grid -log2c 0,1,1 -log2g null -v 2 train"]

    def collect_outputs(launcher):
        shutil.rmtree("hpcval-store", ignore_errors=True)
        stdout = [hpcval("libsvm", *line.split(), launcher=launcher).stdout for line in lines]
        return stdout, [Path(name).read_text() for name in ("model", "out", "range", "train.out")]

    assert collect_outputs([mpiexec, "-n", 3]) == collect_outputs([])
    process = hpcval("libsvm", "train", "-c", "0", "train", launcher=[mpiexec, "-n", 2], status=2)
    assert process.stderr.count("out of range") == 1
