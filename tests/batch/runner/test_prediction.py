import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import hpcval
from hpcval.commands.app import app

LABELS = np.array(["low\nrisk", "high\u2028risk"])
FRAME = pd.DataFrame({"dose": np.linspace(-1, 1, 40), "age": np.random.default_rng(0).normal(size=40)})


@pytest.fixture(scope="module")
def run_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prediction")
    FRAME.assign(y=LABELS[(FRAME["dose"] > 0).astype(int)]).to_csv(directory / "data.csv", index=False)
    (path := directory / "run.toml").write_text('data.path = "data.csv"\nmodel = [{ family = "tree" }]')
    hpcval.run(path)
    return path


def predict_lines(run_path, content, *options, output_name="predictions.txt"):
    input_path, output_path = run_path.with_name("new.csv"), run_path.with_name(output_name)
    input_path.write_text(content)
    arguments = ["predict", str(run_path), str(input_path), "-o", str(output_path), *options]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return output_path.read_text().splitlines()


def test_label_with_a_line_break_takes_one_line(run_path):
    assert predict_lines(run_path, "dose,age\n-1,0\n1,0\n") == [r"low\nrisk", r"high\u2028risk"]


def test_empty_rows_get_a_prediction(run_path):
    lines = predict_lines(run_path, "dose,age\n,\n-1,0\n\n# comment\n1,0\n,\n\n")
    assert (len(lines), lines[1], lines[3]) == (5, r"low\nrisk", r"high\u2028risk")


@pytest.mark.parametrize("name", ["map.pdf", "map.JPG", "map.svg", "table.xlsx", "table.csv.gz"])
def test_binary_format_receives_no_text(run_path, name):
    with pytest.raises(hpcval.InputError, match="cannot be written in the format"):
        predict_lines(run_path, "dose,age\n1,0\n", output_name=name)
    assert not run_path.with_name(name).exists()


def test_values_far_from_the_training_data_need_force(run_path):
    outcome, scaled = hpcval.results(run_path), FRAME * 10_000
    with pytest.raises(hpcval.InputError, match="--force"):
        predict_lines(run_path, scaled.to_csv(index=False))
    assert len(predict_lines(run_path, scaled.to_csv(index=False), "--force")) == 40
    with pytest.raises(hpcval.InputError, match="force=True"):
        outcome.predict(scaled)
    assert outcome.predict(scaled, force=True).tolist() == outcome.predict(FRAME).tolist()
