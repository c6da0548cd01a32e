"""The commands of the clinical risk example, checked against the claims of its README."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "clinical-risk"


@pytest.mark.slow
def test_readme_gives_calibrated_risks_without_the_store(tmp_path, monkeypatch):
    readme = (EXAMPLE_DIRECTORY / "README.md").read_text()
    shutil.copy(EXAMPLE_DIRECTORY / "make_data.py", tmp_path)
    python = shlex.quote(sys.executable)
    script = "".join(re.findall(r"```sh\n(.*?)```", readme, re.S))
    script = script.replace(
        "cd clinic\n", "rm -r hpcval-store run.toml; mv cohort.csv moved.csv; cd clinic\n"
    )
    script = re.sub(
        r"(?m)^(python|hpcval) ", lambda match: python + " -m hpcval " * (match[1] == "hpcval") + " ", script
    )
    process = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert process.returncode == 0, process.stderr
    assert "The selected model is linear" in process.stdout
    assert set(re.findall(r"(?m)^(\w+) .*\(SE ", process.stdout)[:4]) == {"age", "lactate", "albumin", "ward"}
    report = (tmp_path / "run-report.html").read_text()
    assert 0.8 < float(re.search(r"calibration slope is ([\d.]+)", report)[1]) < 1.2
    assert "ROC curve for class sepsis" in report and "Permutation importance" in report

    out_of_fold = pd.read_csv(tmp_path / "out-of-fold.csv").join(pd.read_csv(tmp_path / "moved.csv"), "row")
    assert (out_of_fold.target == out_of_fold.outcome).all()
    assert out_of_fold.groupby("patient").fold.nunique().max() == 1

    monkeypatch.chdir(tmp_path / "clinic")
    risks, true_risks = pd.read_csv("risks.csv").sepsis, pd.read_csv("../new.csv").true_risk
    assert risks.mean() == pytest.approx(true_risks.mean(), abs=0.015)
    assert np.polyfit(risks, true_risks, 1)[0] == pytest.approx(1, abs=0.2)
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1], namespace := {})
    np.testing.assert_allclose(namespace["risks"], risks)
