"""Run hpcval's command line in this process, against mock Slurm commands, and collect its output."""

import json
import os
import re
import sys
from contextlib import chdir, contextmanager
from unittest.mock import patch

import numpy as np
from matplotlib.image import imread

from tests.command_line import invoke_hpcval
from tests.compatibility.project import PREDICTION_INPUTS

SLURM_JOB_ID = "4711"
MOCK_COMMANDS = {
    "sbatch": f"echo {SLURM_JOB_ID}",
    "sinfo": "echo 'main*|up|1-00:00:00|1-infinite|2|8|16000|0/16/0/16'",
    "srun": 'while [ "${1#-}" != "$1" ]; do shift; done; exec "$@"',
    "squeue": "",
    "sacct": "",
    "scontrol": "",
}


@contextmanager
def isolate_environment(directory, mock_directory):
    """Work in `directory` with mock Slurm commands and neutral user and host names, in subprocesses too."""
    mock_directory.mkdir(exist_ok=True)
    for name, body in MOCK_COMMANDS.items():
        (mock_directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (mock_directory / name).chmod(0o755)
    (mock_directory / "sitecustomize.py").write_text('import platform\n\nplatform.node = lambda: "node"\n')
    inherited_paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    variables = {
        "LOGNAME": "user",
        "PATH": f"{mock_directory}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join([str(mock_directory), *map(os.path.abspath, inherited_paths)]),
        "XDG_CONFIG_HOME": str(mock_directory),
    }
    with (
        patch.dict(os.environ, variables),
        patch("platform.node", return_value="node"),
        patch.object(sys, "path", [str(directory), *sys.path]),
        chdir(directory),
    ):
        try:
            yield
        finally:
            sys.modules.pop("centroid_estimator", None)


def run_command(*arguments):
    """Return the standard output of `hpcval *arguments`, which must succeed."""
    return invoke_hpcval(*arguments).stdout


def run_json_command(*arguments):
    return json.loads(run_command(*arguments, "--format=json"))


def parse_prediction(text):
    try:
        return float(text)
    except ValueError:
        return text


def collect_predictions(directory, name, run_path):
    """Return the predicted labels or targets; for a scene, the colours of the map."""
    input_path = directory / "inputs" / PREDICTION_INPUTS.get(name, "table.csv")
    if name != "scene":
        return [parse_prediction(line) for line in run_command("predict", run_path, input_path).splitlines()]
    map_path = directory / "map.png"
    run_command("predict", run_path, input_path, "--output", map_path)
    return [bytes(pixel).hex() for row in np.uint8(np.rint(imread(map_path) * 255)) for pixel in row]


def find_plan(directory, name):
    (plan_path,) = directory.glob(f"store/runs/{name}/plans/*.h5")
    return plan_path


def collect_run_output(directory, name, run_path):
    """Return the output of the commands that read a finished run. `run_path` is a run file or a plan."""
    return {
        "results": run_json_command("results", run_path),
        "predictions": collect_predictions(directory, name, run_path),
    }


def parse_run_listing(text):
    """Return the numbers in each run's progress column, by run name."""
    rows = re.findall(r"^(\w+) +[\d.]+ \w?B(?: +[\d.]+ \w?B)? +(.*)", text, re.MULTILINE)
    return {name: list(map(float, re.findall(r"\d[\d.]*", progress))) for name, progress in rows}


def collect_listings(directory):
    """Return the output of the commands that list a store's records."""
    store = directory / "store"
    jobs = run_json_command("status", "--all", "--store", store)
    return {
        "runs": parse_run_listing(run_command("runs", "--store", store)),
        "datasets": sorted(re.findall(r"\b[0-9a-f]{8}\b", run_command("data", "list", "--store", store))),
        "jobs": [job | {"log": os.path.relpath(job["log"], store)} for job in jobs],
        "studies": run_json_command("study", "show", directory / "studies.toml"),
        "epochs": run_json_command("study", "epochs", directory / "mlp.toml"),
        "interrupted": run_json_command("results", directory / "interrupted.toml"),
        "coefficients": run_json_command("results", directory / "ridge.toml", "--coefficients"),
    }
