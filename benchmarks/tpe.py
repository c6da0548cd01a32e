"""The CPU time in which TPE reaches the validation error of 100 trials of Optuna around `cross_val_score`.

Both sides search the same space on the same folds, on one thread. Imports are not timed.
"""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import optuna
import tomlkit
from lightgbm import LGBMClassifier
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from benchmarks.datasets import LabelledData, load_reference_data
from benchmarks.measurement import Measurement
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.planner.search_rounds import propose_next_round
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner import run
from hpcval.engine.errors import Cancelled

FOLD_COUNT = 5
TRIAL_COUNT = 100
TARGET_RATIO = 2
"""A search that is not done by then is stopped, and its time is given as infinite."""
SEEDS = range(5)
MAX_ROW_COUNT = 500
"""Without --full."""


class Search(NamedTuple):
    family_name: str
    bounds: dict[str, list[float]]
    """Log-uniform; integer bounds give integers."""
    build_estimator: Callable[[dict[str, Any]], Any]


def build_svc(params: dict[str, Any]) -> Any:
    return make_pipeline(MinMaxScaler((-1, 1)), SVC(**params))


def build_lightgbm(params: dict[str, Any]) -> Any:
    return LGBMClassifier(
        n_estimators=params["rounds"],
        learning_rate=params["rate"],
        num_leaves=params["leaves"],
        min_child_samples=params["leaf_size"],
        reg_lambda=params["lambda"],
        feature_fraction_bynode=params["features"],
        subsample=params["subsample"],
        subsample_freq=1,
        n_jobs=1,
        verbose=-1,
    )


BOOSTING_BOUNDS: dict[str, list[float]] = {
    "rounds": [10, 200],
    "rate": [0.01, 0.5],
    "leaves": [2, 32],
    "leaf_size": [2, 50],
    "lambda": [0.001, 10.0],
    "features": [0.1, 1.0],
    "subsample": [0.4, 1.0],
}
SEARCHES = (
    Search("svm", {"C": [0.01, 1000.0], "gamma": [1e-4, 10.0]}, build_svc),
    Search("boosting", BOOSTING_BOUNDS, build_lightgbm),
)


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for search in SEARCHES:
        for name in ("heart_scale", "breast_cancer", "svmguide3"):
            data = load_data(name, full)
            errors, seconds = zip(*(run_optuna(search, data, seed) for seed in SEEDS), strict=True)
            target_error, peer_seconds = float(np.median(errors)), float(np.median(seconds))
            times = sorted(
                time_hpcval(search, data, seed, target_error, peer_seconds / TARGET_RATIO) for seed in SEEDS
            )
            yield Measurement(
                f"TPE, {search.family_name}, {name}, {len(data[1]):,} rows: CPU time to {target_error:.2%}",
                float(np.median(times)),
                f"Optuna, {TRIAL_COUNT} trials",
                peer_seconds,
                f"{TARGET_RATIO}x",
                f"by seed: {', '.join(f'{value:.2f}' for value in times)} s",
            )


def load_data(name: str, full: bool) -> LabelledData:
    """Return shuffled rows in a number that gives equal folds, so that mean and pooled errors agree."""
    x, y = load_breast_cancer(return_X_y=True) if name == "breast_cancer" else load_reference_data(name)
    row_count = len(y) if full else min(len(y), MAX_ROW_COUNT)
    indices = np.random.default_rng(0).permutation(len(y))[: row_count - row_count % FOLD_COUNT]
    return x[indices], y[indices]


def run_optuna(search: Search, data: LabelledData, seed: int) -> tuple[float, float]:
    """Return the lowest validation error and the CPU seconds."""
    splitter = PredefinedSplit(np.arange(len(data[1])) % FOLD_COUNT)

    def compute_error(trial: optuna.Trial) -> float:
        params = {
            name: (trial.suggest_int if isinstance(low, int) else trial.suggest_float)(
                name, low, high, log=True
            )
            for name, (low, high) in search.bounds.items()
        }
        return float(1 - cross_val_score(search.build_estimator(params), *data, cv=splitter).mean())

    start_time = time.process_time()
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(compute_error, TRIAL_COUNT)
    return study.best_value, time.process_time() - start_time


def time_hpcval(
    search: Search, data: LabelledData, seed: int, target_error: float, timeout_seconds: float
) -> float:
    """Return the CPU seconds at the end of the first round that reaches `target_error`; infinity if none."""
    seconds = math.inf

    def propose_or_stop(results: Results) -> Plan:
        nonlocal seconds
        elapsed_seconds = time.process_time() - start_time
        if results.table.validation[results.selected_index] <= target_error + 1e-9:
            seconds = elapsed_seconds
        if seconds < math.inf or elapsed_seconds > timeout_seconds:
            raise Cancelled
        return propose_next_round(results)

    with tempfile.TemporaryDirectory() as directory, open_thread_pool(1, None) as pool:
        path = write_run(Path(directory), search, data, seed)
        start_time = time.process_time()
        with mock.patch.object(run, "propose_next_round", propose_or_stop), suppress(Cancelled):
            run.run_plan(load_plan(path, save=True), pool)
    return seconds


def write_run(directory: Path, search: Search, data: LabelledData, seed: int) -> Path:
    x, y = data
    np.savez(directory / "data.npz", x=x, y=y.astype(int))
    np.savetxt(directory / "folds.txt", np.arange(len(y)) % FOLD_COUNT, "%d")
    ranges = {name: {"log_uniform": bounds} for name, bounds in search.bounds.items()}
    document = {
        "seed": seed,
        "data": {"path": "data.npz", "target": "y"},
        "validation": {"scheme": "predefined", "file": "folds.txt", "duplicates": "ignore"},
        "model": [{"family": search.family_name, **ranges}],
        "search": {"method": "tpe", "candidates": 10 * TRIAL_COUNT},
    }
    (path := directory / "run.toml").write_text(tomlkit.dumps(document))
    return path
