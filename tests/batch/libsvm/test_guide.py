"""The examples in Hsu, Chang and Lin's "A Practical Guide to Support Vector Classification"."""

import re
from pathlib import Path

import pytest


def assert_accuracy(stdout, expected_correct, row_count):
    """Check svm-predict's output format exactly, and the number of correct predictions to within one row."""
    correct_count = int(re.search(r"\((\d+)/", stdout)[1])
    assert abs(correct_count - expected_correct) <= 1
    percentage = 100 * correct_count / row_count
    assert stdout == f"Accuracy = {percentage:g}% ({correct_count}/{row_count}) (classification)\n"


@pytest.mark.parametrize(
    ("name", "tuned_options", "row_count", "unscaled_correct", "scaled_correct", "tuned_correct"),
    [("svmguide1", "-c 2 -g 2", 4000, 2677, 3846, 3875), ("svmguide3", "-c 128 -g 0.125", 41, 1, 5, 36)],
)
def test_published_accuracies(
    run_hpcval, reference, name, tuned_options, row_count, unscaled_correct, scaled_correct, tuned_correct
):
    for link, target in (("train", name), ("test", f"{name}.t")):
        Path(link).symlink_to(reference / target)
    Path("train.scale").write_text(run_hpcval("scale -l -1 -u 1 -s range train").stdout)
    Path("test.scale").write_text(run_hpcval("scale -r range test").stdout)
    for options, suffix, expected_correct in (
        ("", "", unscaled_correct),
        ("", ".scale", scaled_correct),
        (tuned_options, ".scale", tuned_correct),
    ):
        run_hpcval(f"train {options} train{suffix}")
        stdout = run_hpcval(f"predict test{suffix} train{suffix}.model out").stdout
        assert_accuracy(stdout, expected_correct, row_count)


@pytest.mark.slow
def test_grid_on_svmguide1_is_close_to_the_published_accuracy(run_hpcval, reference):
    Path("train").write_text(run_hpcval(f"scale {reference / 'svmguide1'}").stdout)
    assert float(run_hpcval("grid -gnuplot null train").stdout.split()[-1]) == pytest.approx(96.8922, abs=0.4)


def test_heart_scale(run_hpcval, reference):
    stdout = run_hpcval(f"train {reference / 'heart_scale'}").stdout
    assert "obj = -100.877" in stdout
    assert "nSV = 132, nBSV = 107" in stdout
    stdout = run_hpcval(f"train -v 270 {reference / 'heart_scale'}").stdout
    assert stdout == "Cross Validation Accuracy = 81.8519%\n"
