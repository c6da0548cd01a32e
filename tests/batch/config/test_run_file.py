"""Loading a run file, and the error message for each kind of invalid input."""

import pytest

from hpcval.batch.config.run_file import load_run
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.command_line import invoke_hpcval
from tests.runs import SVM_GRID, write_run

SVM_TABLE = '[[model]]\nfamily = "svm"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SVM_TABLE + "gama = 1", r"model\[1\].gama: .*did you mean 'gamma'"),
        (SVM_TABLE + "c = 1", "did you mean 'C'"),
        (SVM_TABLE + 'kernel = "rfb"', "did you mean 'rbf'"),
        (SVM_TABLE + "C = -1", "-1 is out of range; it must be above 0"),
        (SVM_TABLE + "C = nan", "finite"),
        (SVM_TABLE + "C = true", "write a number"),
        (SVM_TABLE + 'C = "1"', "write a number"),
        (SVM_TABLE + "C = []", "at least one"),
        (SVM_TABLE + "C = { log2 = [1, 2] }", "three numbers"),
        (SVM_TABLE + "C = { log2 = [1, 5, 0] }", "change the step"),
        (SVM_TABLE + "C = { log2 = [5, 1, 2] }", "change the step"),
        (SVM_TABLE + "C = { log2 = [1, 32768, 1000] }", "exponents"),
        (SVM_TABLE + "C = { log = [1, 5, 2] }", "did you mean 'log2'"),
        (SVM_TABLE + "C = { linear = [1, 1e9, 1] }", "100,000 values"),
        (
            SVM_TABLE + "C = { linear = [1, 9e4, 1] }\ngamma = { linear = [1, 9e4, 1] }",
            "8,100,000,000 points",
        ),
        (SVM_TABLE + 'kernel = "linear"\ngamma = 1', "gamma: has no effect"),
        (SVM_TABLE + "epsilon = 0.1\n[select]\nmetric = 'error'", "epsilon: has no effect"),
        (SVM_TABLE + 'scale = "none"', r"belongs under \[preprocess\]"),
        ('[[model]]\nfamily = "smv"', "did you mean 'svm'"),
        ("[[model]]\nC = 1", "family: is missing"),
        ('[model]\nfamily = "svm"', "two brackets"),
        ("", r"model: is missing; add a line \[\[model\]\]"),
        ('ignore = "name"\n' + SVM_TABLE, r'is not a list; write \["name"\]'),
        (SVM_TABLE + "seed = 1", r"model\[1\].seed: .*top of the file"),
        (SVM_TABLE + "folds = 5", r"belongs under \[validation\]"),
        (SVM_TABLE + "[preprocess]\nmetric = 'auc'", r"belongs under \[select\]"),
        (SVM_TABLE + "kernel = rbf", "line 6.*in 'kernel = rbf'; text goes in quotes"),
        (SVM_TABLE + "C = 2^5", r"in 'C = 2\^5'$"),
        (SVM_TABLE + "[resources]\nmemory = 8", '8 bytes is too little; .*"8GB"'),
        (SVM_TABLE + '[select]\nmetric = "recall"', "did you mean 'sensitivity'"),
        (SVM_TABLE + "[validation]\nk = 5", "did you mean 'folds'"),
        ('[[model]]\nfamily = "lasso"', "did you mean 'linear'"),
        ('[[model]]\nfamily = "linear"\npenalty = "lasso"', "did you mean 'l1'"),
        ('[[model]]\nfamily = "boosting"\nn_estimators = 9', "did you mean 'rounds'"),
        (SVM_TABLE + "[validaton]", "did you mean 'validation'"),
        (SVM_TABLE + "[validation]\nfold = 5", "validation.fold: .*did you mean 'folds'"),
        (SVM_TABLE + "[validation]\nseed = 5", "top of the file"),
        (SVM_TABLE + "[validation]\nfolds = 1", "validation.folds: 1 is not valid"),
        (SVM_TABLE + "[validation]\nfolds = 500", "needs at least 500 rows, and there are 120"),
        (SVM_TABLE + '[validation]\nscheme = "k-fold"', "did you mean 'kfold'"),
        (SVM_TABLE + '[validation]\nscheme = "loocv"\nfolds = 5', "folds = 5 has no effect"),
        (SVM_TABLE + '[validation]\nscheme = "predefined"', "needs file"),
        (SVM_TABLE + '[validation]\nsampling = "blocks"', "need a scene"),
        (SVM_TABLE + '[validation]\nscheme = "loocv"\n[select]\nmetric = "auc"', 'use scheme = "kfold"'),
        (SVM_TABLE + '[select]\nmetric = "log-loss"', "probability = true"),
        (SVM_TABLE + '[select]\nmetric = "eror"', "did you mean 'error'"),
        (SVM_TABLE + '[test]\npath = "a"\nfraction = 0.5', "exactly one"),
        (SVM_TABLE + '[test]\npath = "data"', "same rows as the training data"),
        (SVM_TABLE + '[test]\npath = "absent"', "absent"),
        (SVM_TABLE + '[preprocess]\nscale = "standardise"', "did you mean 'standard'"),
        (SVM_TABLE + "C = 1\nC = 2\n", "not valid TOML.*line 7"),
    ],
)
def test_invalid_run_file_raises_a_specific_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_plan(write_run(tmp_path, text), save=False)
    assert not (tmp_path / "hpcval-store").exists()


def test_all_errors_are_reported_together_with_status_2(tmp_path):
    path = write_run(tmp_path, SVM_TABLE + "gama = 1\n[validation]\nfold = 5")
    output = invoke_hpcval("check", path, status=2).stderr
    assert all(word in output for word in ("run.toml", "'gamma'", "'folds'"))


def test_data_file_passed_as_a_run_file_is_recognised(tmp_path):
    with pytest.raises(InputError, match="is this the data, and not the run file"):
        load_run(write_run(tmp_path).with_name("data"))


def test_byte_order_mark_and_crlf_are_accepted(tmp_path):
    path = write_run(tmp_path)
    expected = load_run(path).config
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_run(path).config == expected


def test_check_writes_nothing(tmp_path):
    output = invoke_hpcval("check", write_run(tmp_path, SVM_GRID)).stdout
    assert "12 candidates" in output and "(under 0.01 core-hours)" in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "run.toml"]
