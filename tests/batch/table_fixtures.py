"""Small synthetic tables, and a fixture that evaluates a run file on one in the test process."""

import numpy as np
import pytest

from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.run import run_plan


@pytest.fixture
def write_table_run(tmp_path):
    """Return a function that writes `columns` as a CSV file with target "y", and a run file for it."""

    def write_run(columns, sections, name="run", data_keys="", top_level_keys=""):
        quoted_columns = [
            ['"' + str(cell).replace('"', '""') + '"' for cell in (title, *values)]
            for title, values in columns.items()
        ]
        csv_lines = map(",".join, zip(*quoted_columns, strict=True))
        (tmp_path / f"{name}.csv").write_text("\n".join(csv_lines) + "\n")
        path = tmp_path / f"{name}.toml"
        path.write_text(
            f'{top_level_keys}\n[data]\npath = "{name}.csv"\ntarget = "y"\n{data_keys}\n{sections}'
        )
        return path

    return write_run


@pytest.fixture
def evaluate_table(write_table_run):
    """Return a function that takes the arguments of `write_table_run`, and evaluates that run."""

    def evaluate_run(*args, **kwargs) -> Results:
        path = write_table_run(*args, **kwargs)
        with open_pool() as pool:
            pool.set_limits(1, None)
            return run_plan(load_plan(path, save=True), pool)

    return evaluate_run


@pytest.fixture
def binary_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 150)).round(4)
    y = np.where(x[0] + x[1] + 0.6 * rng.normal(size=150) > 0, "yes", "no")
    return {"a": x[0], "b": x[1], "c": x[2], "y": y}


@pytest.fixture
def regression_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 100)).round(4)
    return {"a": x[0], "b": x[1], "c": x[2], "y": (3 + 2 * x[0] - x[1] + rng.normal(size=100)).round(4)}
