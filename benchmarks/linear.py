"""Regularisation paths of linear models, against scikit-learn's fastest solvers.

Each peer runs as a separate process, `python -m benchmarks.linear PEER L1_RATIO FILE`, which loads the same
file, scores the same folds and refits the best lambda. The fastest peer is the one reported. Peers stop at
their default tolerance, 1e-4, and hpcval at 1e-6 or less. Their errors also differ because liblinear
penalises the intercept, and because a lasso may divide a weight among identical features arbitrarily.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.timing import (
    time_batch,
    time_command,
    time_interleaved,
)

ROW_COUNT = 200_000
FEATURE_COUNT = 300
FOLD_COUNT = 10
LAMBDAS = np.logspace(0.5, -3.5, 100)
WARM_START_FOLD_COUNT = 3
WARM_START_LAMBDAS = np.logspace(-1, -3.5, 20)
WARM_START_SOLVERS = ("ElasticNet", "liblinear", "lbfgs", "newton-cd-gram")
SINGLE_THREAD_PREFIX = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"]

Array = NDArray[np.float64]


def generate_regression_data() -> tuple[Array, Array]:
    """Return correlated features of unequal scales, a third of which are informative."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROW_COUNT, FEATURE_COUNT))
    x += rng.standard_normal((ROW_COUNT, 10)) @ rng.normal(0, 0.3, (10, FEATURE_COUNT))
    y = x @ (rng.standard_normal(FEATURE_COUNT) * (rng.random(FEATURE_COUNT) < 1 / 3)) + rng.normal(
        0, 5, ROW_COUNT
    )
    return x * rng.uniform(0.1, 10, FEATURE_COUNT), y


def generate_sparse_data(
    row_count: int, feature_count: int, words_per_row: int, class_count: int
) -> tuple[Any, Array]:
    """Return sparse rows of Zipf-distributed words, a tenth of which are informative."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    coordinates = (
        np.arange(row_count).repeat(words_per_row),
        (feature_count ** rng.random(row_count * words_per_row)).astype(int) - 1,
    )
    x = csr_array(
        (rng.uniform(0.5, 1.5, row_count * words_per_row), coordinates), shape=(row_count, feature_count)
    )
    return x, generate_target(x, class_count, rng)


def generate_dense_data(row_count: int, feature_count: int, class_count: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((row_count, feature_count))
    x += rng.normal(0, 0.4, (row_count, 5)) @ rng.normal(size=(5, feature_count))
    return x, generate_target(x, class_count, rng)


def generate_target(
    x: Any, class_count: int, rng: np.random.Generator, informative_fraction: float = 0.1
) -> Any:
    """Return class labels, or a continuous target if `class_count` is 0."""
    coef = rng.normal(size=(x.shape[1], class_count or 1))
    margins = x @ (coef * (rng.random((x.shape[1], 1)) < informative_fraction))
    margins = (margins - margins.mean(axis=0)) / margins.std() + rng.normal(0, 0.5, margins.shape)
    return margins.argmax(axis=1) if class_count else margins[:, 0]


def cross_validate_elastic_net_cv(x: Array, y: Array, l1_ratio: float) -> Array:
    """Return each lambda's MSE from ElasticNetCV. It cannot scale within a fold, so `x` is scaled once."""
    from sklearn.linear_model import ElasticNetCV
    from sklearn.model_selection import KFold
    from sklearn.preprocessing import StandardScaler

    splitter = KFold(FOLD_COUNT, shuffle=True, random_state=0)
    search = ElasticNetCV(l1_ratio=l1_ratio, alphas=LAMBDAS, cv=splitter, precompute=True, copy_X=False)
    return search.fit(StandardScaler(copy=False).fit_transform(x), y).mse_path_.mean(axis=1)


def cross_validate_enet_path(x: Array, y: Array, l1_ratio: float) -> Array:
    """Return each lambda's MSE, with one Gram matrix and one call of `enet_path` per fold."""
    from sklearn.linear_model import enet_path
    from sklearn.model_selection import KFold
    from sklearn.preprocessing import StandardScaler

    def fit_path(x: Array, y: Array, lambdas: Array) -> Callable[[Array], Array]:
        scaler = StandardScaler(copy=False)
        x, y_centred = scaler.fit_transform(x), y - y.mean()
        precomputed = {"precompute": x.T @ x, "Xy": y_centred @ x, "check_input": False}
        weights = enet_path(x, y_centred, l1_ratio=l1_ratio, alphas=lambdas, **precomputed)[1]
        return lambda x_predict: scaler.transform(x_predict) @ weights + y.mean()

    squared_errors = np.zeros(len(LAMBDAS))
    for train_indices, validation_indices in KFold(FOLD_COUNT, shuffle=True, random_state=0).split(x):
        squared_errors += (
            (
                fit_path(x[train_indices], y[train_indices], LAMBDAS)(x[validation_indices])
                - y[validation_indices, None]
            )
            ** 2
        ).sum(axis=0)
    fit_path(x, y, LAMBDAS[[squared_errors.argmin()]])
    return squared_errors / len(y)


def cross_validate_warm_started(solver: str, x: Any, y: Array, l1_ratio: float) -> Array:
    """Return each lambda's mean loss, with one fit per fold and lambda, warm-started if `solver` can."""
    from sklearn.linear_model import ElasticNet, LogisticRegression
    from sklearn.model_selection import KFold, StratifiedKFold
    from sklearn.preprocessing import StandardScaler

    is_regression = solver == "ElasticNet"

    def predict_path(x: Any, y: Array, x_predict: Any, lambdas: Array) -> Iterator[Array]:
        scaler = StandardScaler(with_mean=isinstance(x, np.ndarray))
        x, x_predict = scaler.fit_transform(x), scaler.transform(x_predict)
        model = ElasticNet() if is_regression else LogisticRegression(solver=solver, max_iter=1000)
        for penalty_strength in lambdas:
            alpha = penalty_strength if is_regression else len(y) * penalty_strength
            yield (
                model.set_params(alpha=alpha, l1_ratio=l1_ratio, warm_start=True).fit(x, y).predict(x_predict)
            )

    losses = np.zeros(len(WARM_START_LAMBDAS))
    splitter = (KFold if is_regression else StratifiedKFold)(
        WARM_START_FOLD_COUNT, shuffle=True, random_state=0
    )
    for train_indices, validation_indices in splitter.split(x, y):
        residuals = (
            np.array(
                [*predict_path(x[train_indices], y[train_indices], x[validation_indices], WARM_START_LAMBDAS)]
            )
            - y[validation_indices]
        )
        losses += (residuals**2 if is_regression else residuals != 0).sum(axis=1)
    next(predict_path(x, y, x[:1], WARM_START_LAMBDAS[[losses.argmin()]]))
    return losses / len(y)


PEERS: dict[str, Callable[[Any, Array, float], Array]] = {
    "ElasticNetCV": cross_validate_elastic_net_cv,
    "enet_path": cross_validate_enet_path,
    **{name: partial(cross_validate_warm_started, name) for name in WARM_START_SOLVERS},
}


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    with create_temporary_directory() as directory:
        data_path = save_data(directory, *generate_regression_data())
        # The times of these two peers are within 10% of each other.
        peer_names = ["enet_path", "ElasticNetCV"] if full else ["enet_path"]
        for name, l1_ratio in (("Ridge", 0), ("Lasso", 1)):
            workload = f"{name}, 100 lambdas, 10 folds, 200,000 x 300"
            measurement = _compare_with_fastest_peer(
                workload, data_path, l1_ratio, LAMBDAS, FOLD_COUNT, peer_names, 5 if full else 1
            )
            yield replace(measurement, target="2x")
        shapes = [(3_000, 8_000), (12_000, 32_000)]
        cases = [
            *[
                ("Sparse lasso", partial(generate_sparse_data, *size, 40, 0), 1, ["ElasticNet"])
                for size in shapes
            ],
            *[
                ("Sparse L1 logistic", partial(generate_sparse_data, *size, 40, 2), 1, ["liblinear"])
                for size in shapes
            ],
            ("L1 logistic", partial(generate_dense_data, 50_000, 100, 2), 1, ["liblinear", "newton-cd-gram"]),
        ]
        for name, generate_data, l1_ratio, peer_names in cases if full else ():
            x, y = generate_data()
            workload = f"{name}, 20 lambdas, 3 folds, {x.shape[0]:,} x {x.shape[1]:,}"
            yield _compare_with_fastest_peer(
                workload,
                save_data(directory, x, y),
                l1_ratio,
                WARM_START_LAMBDAS,
                WARM_START_FOLD_COUNT,
                peer_names,
            )


def _compare_with_fastest_peer(
    workload: str,
    data_path: Path,
    l1_ratio: int,
    lambdas: Array,
    fold_count: int,
    peer_names: list[str],
    round_count: int = 1,
) -> Measurement:
    run_file = data_path.with_name("run.toml")
    run_file.write_text(
        f'[data]\npath = "{data_path.name}"\n[validation]\nfolds = {fold_count}\n'
        '[[model]]\nfamily = "linear"\n'
        f'penalty = "{"l1" if l1_ratio else "l2"}"\nlambda = {lambdas.tolist()}\n'
    )
    command = [*SINGLE_THREAD_PREFIX, sys.executable, "-m", "benchmarks.linear"]
    peer_timers: list[Any] = [
        partial(time_command, [*command, peer_name, str(l1_ratio), data_path]) for peer_name in peer_names
    ]
    (seconds, results), *peer_runs = time_interleaved(
        round_count, [partial(time_batch, run_file), *peer_timers]
    )
    (peer_seconds, peer_stdout), peer_name = min(zip(peer_runs, peer_names, strict=True))
    errors = np.array([candidate["validation"] for candidate in results["candidates"]])
    peer_errors = np.array(json.loads(peer_stdout))
    agreement = (
        f"minimum {results['metric']} {errors.min():.4f} and {peer_errors.min():.4f}; "
        f"all within {abs(peer_errors / errors - 1).max():.1e}"
    )
    return Measurement(workload, seconds, f"scikit-learn {peer_name}", peer_seconds, agreement=agreement)


def save_data(directory: Path, x: Any, y: Array) -> Path:
    from sklearn.datasets import dump_svmlight_file

    if isinstance(x, np.ndarray):
        np.savez(data_path := directory / "rows.npz", x=x, y=y)
    else:
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        dump_svmlight_file(x, y, str(data_path := directory / "rows.txt"), zero_based=False)
    return data_path


def _load_data(data_path: str) -> tuple[Any, Array]:
    if data_path.endswith(".npz"):
        arrays = np.load(data_path)
        return arrays["x"], arrays["y"]
    from sklearn.datasets import load_svmlight_file

    x, y = load_svmlight_file(data_path)
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    return x, y


if __name__ == "__main__":
    peer_name, l1_ratio, data_path = sys.argv[1:]
    print(json.dumps(PEERS[peer_name](*_load_data(data_path), float(l1_ratio)).tolist()))
