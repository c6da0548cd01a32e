"""A benchmark's formats and commands."""

import csv
import io
import json
import shutil
import subprocess

import numpy as np
import pytest

import hpcval as api
from hpcval.batch.output.escaping import escape_latex
from tests.batch.benchmark.benchmark_files import DATASET_LABELS, METHOD_LABELS, write_benchmark
from tests.runs import write_run


@pytest.fixture(scope="module")
def tested_path(tmp_path_factory):
    path = write_benchmark(tmp_path_factory.mktemp("benchmark"))
    api.run(path, threads=1).test()
    return path


def test_formats_agree_and_keep_labels_as_text(tested_path):
    outcome = api.results(tested_path)
    record = json.loads(outcome.to_text("json"))["benchmark"][0]
    assert (record["dataset"], record["method"], record["metric"]) == (
        DATASET_LABELS[0],
        METHOD_LABELS[0],
        "error",
    )
    assert (record["mean"], record["sd"]) == (np.mean(record["scores"]), np.std(record["scores"], ddof=1))
    rows = list(csv.DictReader(io.StringIO(outcome.to_text("csv"))))
    assert float(rows[0]["mean"]) == record["mean"] and f"'{DATASET_LABELS[1]}" in {
        row["dataset"] for row in rows
    }
    assert {row["table"] for row in rows} == {
        "benchmark",
        "classes",
        "pairs",
        "validation",
        "fit_time",
        "ranks",
    }
    cell = f"{record['mean']:.2%} ({100 * record['sd']:.2f})"
    assert cell in outcome.to_text() and f"| {cell} |" in outcome.to_text("markdown")
    assert r"\[b\]a\&b\_1" in outcome.to_text("markdown")
    assert api.results(tested_path, metric="kappa").to_dict()["pairs"][0]["metric"] == "kappa"


@pytest.mark.slow
def test_latex_compiles_with_any_label(tested_path, tmp_path, require):
    characters = " ".join(
        escape_latex(chr(code)) for code in [*range(32, 0x500), *range(0x2000, 0x2300), 0x1F600]
    )
    body = api.results(tested_path).to_text("latex")
    source = f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\n{characters}\n\\end{{document}}\n"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = [require(shutil.which("pdflatex"), "pdflatex"), "-interaction=nonstopmode", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout


@pytest.mark.slow
def test_commands_work_or_name_the_way_forward(tested_path, hpcval):
    assert json.loads(hpcval("test", tested_path, "--format=json").stdout)["tested"]
    page, plot, *_ = hpcval("report", tested_path, "--plots=svg").stdout.splitlines()
    assert plot.endswith("critical-difference.svg")
    assert "[b]a&amp;b_1" in tested_path.with_name("paper-report.html").read_text() and page.endswith(".html")
    assert "hpcval extract" in hpcval("predict", tested_path, tested_path.with_name("data0"), status=2).stderr
    output = tested_path.with_name("one.toml")
    assert "several datasets" in hpcval("extract", tested_path, "-o", output, status=2).stderr
    hpcval("extract", tested_path, "-o", output, f"--dataset={DATASET_LABELS[0]}", "--method=constant")
    assert len(hpcval("predict", output, tested_path.with_name("data0")).stdout.splitlines()) == 90


@pytest.mark.slow
def test_single_run_prints_its_test_scores_in_each_format(tmp_path, hpcval):
    path = write_run(tmp_path, '[test]\nfraction = 0.3\n[[model]]\nfamily = "svm"\n')
    api.run(path, threads=1)
    score = json.loads(hpcval("test", path, "--format=json").stdout)["test"]["score"]
    assert hpcval("test", path, "--format=csv").stdout.splitlines()[1].startswith(f"error,{score},")
    assert f"| error | {score:.2%} |" in hpcval("test", path, "--format=markdown").stdout
