from pathlib import Path

import numpy as np
import pytest

from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.final_models import open_model
from hpcval.batch.runner.prediction import predict_file
from hpcval.batch.runner.run import run_plan
from hpcval.engine.errors import InputError


def run_and_predict(model, preprocess="", data='path = "train"', test="test"):
    """Complete the run run.toml, and return its final model's predictions for the file `test`."""
    run_file = Path("run.toml")
    run_file.write_text(
        f"[data]\n{data}\n[validation]\nfolds = 2\n[preprocess]\n{preprocess}\n[[model]]\n{model}"
    )
    with open_pool() as pool:
        plan = load_plan(run_file, save=True)
        final = open_model(plan.run.store, run_plan(plan, pool).final_model_key)
        predict_file(final, Path(test), [Path("expected")], [], pool)
    return Path("expected").read_text().split()


@pytest.mark.parametrize("labels", [(7, -2, 3), ()])
@pytest.mark.parametrize(
    ("model", "preprocess"),
    [
        ("C = [1, 4]", ""),
        ('kernel = "linear"', 'scale = "standard"'),
        ('kernel = "poly"\nformulation = "nu"', 'scale = "none"'),
        ("probability = true", "select = 2"),
    ],
)
def test_libsvm_reproduces_the_predictions_of_the_run(
    run_hpcval, run_libsvm, make_data, labels, model, preprocess
):
    make_data(labels)
    for name in ("train", "test"):  # A feature that is constant in training.
        Path(name).write_text(Path(name).read_text().replace("\n", " 7:2\n"))
    expected = np.array(run_and_predict(f'family = "svm"\n{model}', preprocess), float)
    run_hpcval("export run.toml")
    Path("scaled").write_text(run_libsvm("scale -r run.range test"))
    calibrated = "probability" in model
    run_libsvm(f"predict -b {calibrated:d} scaled run.model out")
    assert np.loadtxt("out", usecols=0, skiprows=int(calibrated and bool(labels))) == pytest.approx(
        expected, abs=1e-4
    )


def test_a_self_trained_svm_is_exported(run_hpcval, run_libsvm, make_data):
    make_data()
    data = 'path = "train"\nunlabelled_path = "test"'
    expected = run_and_predict('family = "svm"\nself_training = true', data=data)
    run_hpcval("export run.toml")
    Path("scaled").write_text(run_libsvm("scale -r run.range test"))
    run_libsvm("predict scaled run.model out")
    assert Path("out").read_text().split() == expected


def test_a_precomputed_kernel_needs_no_ranges(run_hpcval, run_libsvm, make_data):
    make_data(precomputed=True)
    expected = run_and_predict('family = "svm"\nkernel = "precomputed"', 'scale = "none"')
    run_hpcval("export run.toml model")
    run_libsvm("predict test model out")
    assert Path("out").read_text().split() == expected
    assert not Path("model.range").exists()


@pytest.mark.parametrize("name", ["run.model", "run.range"])
def test_existing_file_is_overwritten_only_on_request(run_hpcval, make_data, name):
    make_data()
    run_and_predict('family = "svm"')
    Path(name).write_text("earlier work")
    with pytest.raises(InputError, match=f"{name}: the file exists.*--replace"):
        run_hpcval("export run.toml")
    assert {path.read_text() for path in Path().glob("run.[mr]*")} == {"earlier work"}
    run_hpcval("export run.toml --replace")
    assert Path(name).read_text() != "earlier work"
    run_hpcval("export run.toml")  # Identical content loses nothing.


def test_column_names_and_text_labels_are_numbered(run_hpcval, run_libsvm):
    Path("table.csv").write_text(
        "size,kind\n" + "".join(f"{size},{'oak' if size < 6 else 'elm'}\n" for size in range(12))
    )
    run_and_predict('family = "svm"', data='path = "table.csv"\ntarget = "kind"', test="table.csv")
    stdout = run_hpcval("export run.toml model ranges").stdout
    assert "Features: 1 = 'size'\nLabels: 1 = 'elm', 2 = 'oak'" in stdout
    Path("test").write_text("2 1:1\n1 1:10\n")
    Path("scaled").write_text(run_libsvm("scale -r ranges test"))
    assert "(2/2)" in run_libsvm("predict scaled model out")


@pytest.mark.parametrize(
    ("model", "preprocess", "message"),
    [
        ('family = "constant"', "", "family constant"),
        ('family = "svm"\nbags = 2', "", "a bagged ensemble"),
        ('family = "svm"', 'reduce = "pca"\ncomponents = 2', "reduce = 'pca'"),
    ],
)
def test_unsupported_models_are_rejected(run_hpcval, make_data, model, preprocess, message):
    make_data()
    run_and_predict(model, preprocess)
    with pytest.raises(InputError, match=message):
        run_hpcval("export run.toml")
    assert not Path("run.model").exists()
