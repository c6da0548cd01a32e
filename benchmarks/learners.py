"""Boosting against LightGBM, forests against ranger, MLPs against GridSearchCV, and PCA against ARPACK.

Times are CPU seconds on one core. Each process reads a CSV file, scores the same candidates on the same
folds, and refits the best. PCA is timed within this process.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import LabelledData, generate_land_cover, load_reference_data
from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory, get_reference_path
from benchmarks.timing import (
    HPCVAL_COMMAND,
    measure_cpu_seconds,
    read_results,
    remove_store,
    time_interleaved,
)
from hpcval.engine.preprocessing.reduction import fit_pca

PYTHON_PEER_HEADER = """
import sys, warnings
import numpy as np
warnings.simplefilter("ignore")
table, folds = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1), np.loadtxt(sys.argv[2])
x, y, iteration_count = table[:, 1:], table[:, 0].astype(int), int(sys.argv[3])
"""
LIGHTGBM_SCRIPT = """
import lightgbm
common = {"objective": "binary", "num_threads": 1, "verbosity": -1}
grid = [common | {"num_leaves": leaves, "learning_rate": rate} for leaves in (15, 31) for rate in (0.05, 0.1)]
errors = np.zeros(len(grid))
for fold in np.unique(folds):
    mask = folds == fold
    dataset, x_validation = lightgbm.Dataset(x[~mask], y[~mask], params=common), x[mask]
    for index, params in enumerate(grid):
        booster = lightgbm.train(params, dataset, iteration_count, keep_training_booster=True)
        errors[index] += np.sum((booster.predict(x_validation, num_threads=1) > 0.5) != y[mask]) / len(y)
lightgbm.train(grid[errors.argmin()], lightgbm.Dataset(x, y), iteration_count, keep_training_booster=True)
print(*errors)
"""
BOOSTING_TOML = 'family = "boosting"\nleaves = [15, 31]\nrate = [0.05, 0.1]\nrounds = {}'
# scikit-learn divides alpha by the batch size.
SKLEARN_MLP_SCRIPT = """
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
stopping = {"max_iter": iteration_count, "n_iter_no_change": iteration_count}
network = MLPClassifier(learning_rate_init=0.003, batch_size=100, random_state=0, **stopping)
model = Pipeline([("scale", StandardScaler()), ("net", network)])
grid = {"net__hidden_layer_sizes": [(50, 50), (100, 100), (200, 200)], "net__alpha": [1e-3, 1e-1]}
print(*1 - GridSearchCV(model, grid, cv=PredefinedSplit(folds)).fit(x, y).cv_results_["mean_test_score"])
"""
MLP_TOML = """family = "mlp"
width = [50, 100, 200]
depth = 2
weight_decay = [1e-5, 1e-3]
rate = 0.003
batch = 100
epochs = {}"""


@dataclass(frozen=True)
class Workload:
    name: str
    data: LabelledData
    model_toml: str
    peer_name: str
    peer_command: Sequence[str | Path]
    """The data file, the fold file and `peer_arguments` are appended. It prints each candidate's error."""
    peer_arguments: Sequence[str]
    target: str
    fold_count: int = 5


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    """The quick set has fewer rounds, trees and epochs, so start-up weighs more in it."""
    repeat_count = 3 if full else 1
    yield compare_pca(*(4_000, 10_000) if full else (2_500, 5_000), repeat_count)
    for row_count in (5_000, 40_000):
        yield compare_workload(build_boosting_workload(row_count, 100 if full else 20), repeat_count)
    tree_counts = [50, 100, 200] if full else [15, 30]
    yield compare_workload(build_forest_workload([0], [6], tree_counts[-1:]), repeat_count)
    yield compare_workload(build_forest_workload([8, 12, 0], [3, 6, 12], tree_counts), repeat_count)
    yield compare_workload(build_mlp_workload(*(60, 10) if full else (25, 3)), repeat_count)


def build_boosting_workload(row_count: int, round_count: int) -> Workload:
    x, y = generate_land_cover(row_count)
    return Workload(
        f"Boosting, {row_count:,} x 30: 4 candidates, {round_count} rounds",
        (x[:, :30], y % 2),
        BOOSTING_TOML.format(round_count),
        "LightGBM loop",
        [sys.executable, "-c", PYTHON_PEER_HEADER + LIGHTGBM_SCRIPT],
        [str(round_count)],
        "0.95x",
    )


def build_forest_workload(depths: list[int], feature_counts: list[int], tree_counts: list[int]) -> Workload:
    """A depth of 0 is unlimited, as in ranger."""
    x, y = load_reference_data("satimage")
    fractions = [(count + 0.5) / x.shape[1] for count in feature_counts]
    depth_values = [depth or "none" for depth in depths]
    is_grid = len(depths) > 1
    grid_text = f"{len(depths)} depths x {len(feature_counts)} feature counts x " if is_grid else ""
    return Workload(
        f"Forest on satimage: {grid_text}{', '.join(map(str, tree_counts))} trees",
        (x, y),
        f'family = "forest"\ndepth = {depth_values}\nfeatures = {fractions}\ntrees = {tree_counts}',
        "ranger",
        ["Rscript", Path(__file__).with_name("ranger.R")],
        [",".join(map(str, values)) for values in (depths, feature_counts, tree_counts)],
        "2x" if is_grid else "1x",
    )


def build_mlp_workload(epoch_count: int, fold_count: int) -> Workload:
    digits = np.load(get_reference_path("mnist1d.npz"))
    return Workload(
        f"MLPs on MNIST-1D: 3 widths x 2 weight decays, {epoch_count} epochs",
        (digits["x"], digits["y"]),
        MLP_TOML.format(epoch_count),
        "GridSearchCV",
        [sys.executable, "-c", PYTHON_PEER_HEADER + SKLEARN_MLP_SCRIPT],
        [str(epoch_count)],
        "2x",
        fold_count,
    )


def compare_workload(workload: Workload, repeat_count: int) -> Measurement:
    with create_temporary_directory() as directory:
        data_path, fold_path, run_file = (directory / name for name in ("data.csv", "folds.txt", "run.toml"))
        x, y = workload.data
        header = ",".join(["y", *(f"x{column_index}" for column_index in range(x.shape[1]))])
        np.savetxt(data_path, np.column_stack([y, x]), "%.8g", ",", header=header, comments="")
        np.savetxt(fold_path, np.random.default_rng(0).permutation(len(y)) % workload.fold_count, "%d")
        run_file.write_text(
            '[data]\npath = "data.csv"\ntarget = "y"\ntask = "classification"\n'
            f'[validation]\nscheme = "predefined"\nfile = "folds.txt"\n[[model]]\n{workload.model_toml}\n'
        )

        def time_hpcval() -> tuple[float, str]:
            remove_store(run_file)
            return measure_cpu_seconds([*HPCVAL_COMMAND, "batch", run_file])

        peer_command = [*workload.peer_command, data_path, fold_path, *workload.peer_arguments]
        (seconds, _), (peer_seconds, stdout) = time_interleaved(
            repeat_count, [time_hpcval, lambda: measure_cpu_seconds(peer_command)]
        )
        errors = [candidate["validation"] for candidate in read_results(run_file)["candidates"]]
    peer_errors = list(map(float, stdout.split()))
    agreement = (
        f"minimum error {min(errors):.2%} and {min(peer_errors):.2%}; "
        f"mean over the grid {np.mean(errors):.2%} and {np.mean(peer_errors):.2%}"
    )
    name = f"{workload.name}, {workload.fold_count} folds"
    return Measurement(name, seconds, workload.peer_name, peer_seconds, workload.target, agreement, "CPU s")


def compare_pca(row_count: int, feature_count: int, repeat_count: int) -> Measurement:
    from sklearn.decomposition import PCA

    rng = np.random.default_rng(0)
    factors = rng.normal(size=(row_count, 30)) * 0.9 ** np.arange(30)
    x = factors @ rng.normal(size=(30, feature_count)) + rng.normal(size=(row_count, feature_count))

    def time_fit(fit: Callable[[], Any]) -> tuple[float, Any]:
        start_time = time.process_time()
        loadings = fit()
        return time.process_time() - start_time, loadings

    peer = PCA(10, svd_solver="arpack", random_state=0)
    (seconds, loadings), (peer_seconds, peer_loadings) = time_interleaved(
        repeat_count,
        [
            lambda: time_fit(lambda: fit_pca(x, 10)["loadings"]),
            lambda: time_fit(lambda: peer.fit(x).components_.T),
        ],
    )
    agreement = f"loadings within {np.abs(loadings - peer_loadings).max():.0e}"
    name = f"PCA, {row_count:,} x {feature_count:,}, 10 components"
    return Measurement(name, seconds, "scikit-learn with ARPACK", peer_seconds, "1x", agreement, "CPU s")
