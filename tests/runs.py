"""Small datasets, run files and helpers for tests of whole runs."""

import json

import numpy as np

from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.runner.run import run_plan

SVM_GRID = """
[[model]]
family = "svm"
C = { log2 = [-1, 5, 2] }
gamma = { log2 = [-3, 1, 2] }
"""


def make_blobs(row_count=120, class_count=3, feature_count=4, seed=0, spread=1.0):
    """Return `(x, y)` of overlapping Gaussian classes 1, 2, ..., sorted by class as real files often are."""
    rng = np.random.default_rng(seed)
    y = np.sort(np.arange(row_count) % class_count)
    centres = np.random.default_rng(99).normal(size=(class_count, feature_count))
    return np.round(centres[y] + spread * rng.normal(size=(row_count, feature_count)), 4), y + 1


def write_libsvm(path, x, y):
    lines = (
        " ".join([str(label), *(f"{index}:{value}" for index, value in enumerate(row, 1))])
        for row, label in zip(x, y, strict=True)
    )
    path.write_text("\n".join(lines) + "\n")
    return path


def write_run(directory, text=SVM_GRID, data=None, name="run", top_level_keys=""):
    """Write `data` as a LIBSVM file, and a run file in which `text` follows the `path` key of [data]."""
    directory.mkdir(exist_ok=True)
    write_libsvm(directory / "data", *(data or make_blobs()))
    path = directory / f"{name}.toml"
    path.write_text(f'{top_level_keys}\n[data]\npath = "data"\n{text}')
    return path


def run_batch(path):
    """Run the run file or pinned plan at `path` in this process, on one thread. Return its `Results`."""
    with open_pool() as pool:
        pool.set_limits(1, None)
        return run_plan(load_plan(path, save=True), pool)


def read_results_json(hpcval, path):
    return json.loads(hpcval("results", path, "--format", "json").stdout)


def get_candidate_values(results_json, field_name):
    return [candidate[field_name] for candidate in results_json["candidates"]]
