"""Peak resident memory against the budget, for each family on 100,000 rows and a large grid."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.run_files import format_run_file
from benchmarks.timing import HPCVAL_COMMAND, measure_time_and_memory

ROW_COUNT = 100_000
FEATURE_COUNT = 10
BUDGET_MEGABYTES = 400
REGRESSION = 'task = "regression"\n[validation]\nfolds = 2\n'
CLASSIFICATION = 'task = "classification"\n[validation]\nfolds = 2\n[select]\nmetric = "auc"\n'
CASES = {
    "linear, 1,000 lambdas": (
        'task = "regression"',
        'family = "linear"\nlambda = { linear = [0.001, 1, 0.001] }',
    ),
    "linear, 100 lambdas, AUC": (CLASSIFICATION, 'family = "linear"\nlambda = { linear = [0.01, 1, 0.01] }'),
    "svm, 100 C, AUC": (CLASSIFICATION, 'family = "svm"\ngamma = 0.1\nC = { linear = [100, 199, 1] }'),
    "constant": (REGRESSION, 'family = "constant"'),
    "mlp, 100 rates": (
        REGRESSION,
        'family = "mlp"\nwidth = 4\nepochs = 1\nbatch = 2000\nrate = { linear = [0.001, 0.1, 0.001] }',
    ),
    "tree, 100 penalties": (
        REGRESSION,
        'family = "tree"\ndepth = 1\npruning = { linear = [0.001, 0.1, 0.001] }',
    ),
    "forest, 100 sizes": (
        REGRESSION,
        'family = "forest"\ndepth = 2\nfeatures = 1\ntrees = { linear = [1, 100, 1] }',
    ),
    "boosting, 200 sizes": (REGRESSION, 'family = "boosting"\nleaves = 2\nrounds = { linear = [1, 200, 1] }'),
    "sklearn, 100 alphas": (
        REGRESSION,
        'family = "sklearn"\nestimator = "sklearn.linear_model.Ridge"\nalpha = { linear = [1, 100, 1] }',
    ),
}
"""The rest of [data] with other sections, and the model. Cheap fits leave the predictions as large."""


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    for case_index, name in enumerate(CASES):
        yield from measure_case(name, ("check", "batch", "results") if full or not case_index else ("batch",))


def measure_case(name: str, commands: tuple[str, ...]) -> Iterator[Measurement]:
    sections, model_toml = CASES[name]
    with create_temporary_directory() as directory:
        data_path = _write_data(directory, sections == CLASSIFICATION)
        sections += f'\n[resources]\nthreads = 2\nmemory = "{BUDGET_MEGABYTES}MB"'
        run_file = directory / "run.toml"
        run_file.write_text(format_run_file(data_path, sections, model_toml))
        for command in commands:
            peak_megabytes = 1000 * measure_time_and_memory([*HPCVAL_COMMAND, command, run_file])[1]
            verdict = "within the budget" if peak_megabytes <= BUDGET_MEGABYTES else "BUDGET EXCEEDED"
            yield Measurement(
                f"`{command}`, {name}", peak_megabytes, "budget", BUDGET_MEGABYTES, "1x", verdict, "MB"
            )


def _write_data(directory: Path, is_classification: bool) -> Path:
    """The classes are far apart, so that an SVM has few support vectors."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROW_COUNT, FEATURE_COUNT))
    y = x.sum(axis=1) + rng.normal(size=ROW_COUNT)
    if is_classification:
        y = rng.integers(2, size=ROW_COUNT)
        x += 5 * y[:, None]
    np.savez(directory / "data.npz", x=x, y=y)
    return directory / "data.npz"
