"""Fixtures for the tests of studies."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from hpcval.commands.study import app


@pytest.fixture(scope="session")
def run_study():
    """Return a function that runs `hpcval study` in this process and returns its charts, series by name."""

    def invoke_study(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--format", "json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        charts = json.loads(result.stdout)
        return [chart | {"series": {item["name"]: item for item in chart["series"]}} for chart in charts]

    return invoke_study


@pytest.fixture
def write_csv_run(tmp_path):
    """Return a function that writes a CSV file with target "y" and a run file; `text` continues [data]."""

    def write_files(text, x, **columns):
        header = ",".join([*columns, *(f"x{index}" for index in range(x.shape[1]))])
        table = np.column_stack([*columns.values(), x])
        np.savetxt(tmp_path / "data.csv", table, "%.10g", ",", header=header, comments="")
        (tmp_path / "run.toml").write_text(f'[data]\npath = "data.csv"\ntarget = "y"\n{text}')
        return tmp_path / "run.toml"

    return write_files
