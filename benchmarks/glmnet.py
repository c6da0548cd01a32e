"""Regularisation paths of linear models, against `cv.glmnet` and, for L2, scikit-learn's lbfgs.

All times are CPU seconds of whole processes on one core. Each process loads the data, scores the same lambdas
on the same folds, scales within each fold, and fits all rows. The peers stop at their default tolerances.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy.special import logsumexp

from benchmarks import linear
from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.timing import (
    HPCVAL_COMMAND,
    measure_cpu_seconds,
    read_results,
    remove_store,
    time_interleaved,
)
from hpcval.batch.planner.plan_builder import load_plan_for_browsing
from hpcval.engine.families.linear.coefficients import compute_coefficient_path
from hpcval.engine.preprocessing.scaling import compute_column_variances
from hpcval.engine.rows import Array, Rows


@dataclass(frozen=True)
class Workload:
    name: str
    generate_data: Callable[[], tuple[Any, Array]]
    l1_ratio: float
    """With an L1 part, the automatic path on 10 folds. For L2, the lambdas and folds of the lbfgs peer."""


def generate_factor_data(row_count: int, feature_count: int, class_count: int) -> tuple[Array, Array]:
    """Return features with five latent factors, of which 30 have a nonzero coefficient."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((row_count, feature_count))
    x += rng.standard_normal((row_count, 5)) @ rng.normal(0, 0.4, (5, feature_count))
    return x, linear.generate_target(x[:, :30], class_count, rng, informative_fraction=1)


def generate_heavy_tailed_data(row_count: int, feature_count: int) -> tuple[Array, Array]:
    """Return correlated features with Student's t distribution, and two classes."""
    rng = np.random.default_rng(0)
    x = rng.standard_t(3, (row_count, feature_count))
    x += rng.standard_t(3, (row_count, 5)) @ rng.normal(0, 0.5, (5, feature_count))
    return x, linear.generate_target(x, 2, rng, informative_fraction=0.3)


QUICK_WORKLOADS = [
    Workload("Lasso", partial(generate_factor_data, 500, 20_000, 0), 1),
    Workload("Elastic-net logistic", partial(generate_factor_data, 500, 20_000, 2), 0.5),
    Workload("L1 logistic", partial(generate_heavy_tailed_data, 5_000, 60), 1),
    Workload("L1 softmax of 4 classes", partial(generate_factor_data, 60, 2_000, 4), 1),
]
WORKLOADS = [
    *QUICK_WORKLOADS,
    Workload("L2 logistic", partial(linear.generate_dense_data, 100_000, 100, 2), 0),
    Workload("L2 softmax of 10 classes", partial(linear.generate_dense_data, 20_000, 300, 10), 0),
    Workload("Sparse L2 logistic", partial(linear.generate_sparse_data, 100_000, 900, 10, 2), 0),
    Workload(
        "Sparse L2 softmax of 5 classes", partial(linear.generate_sparse_data, 10_000, 30_000, 50, 5), 0
    ),
]


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    ratios = []
    for workload in WORKLOADS if full else QUICK_WORKLOADS:
        measurement = compare_with_peers(workload, 3 if full else 1)
        ratios.append(measurement.ratio)
        yield measurement
    mean_ratio = geometric_mean(ratios[: len(QUICK_WORKLOADS)])
    yield Measurement("Geometric mean of the four ratios with L1", mean_ratio, target="3x", unit="x")


def compare_with_peers(workload: Workload, round_count: int) -> Measurement:
    with create_temporary_directory() as directory:
        rows, lambdas = write_inputs(workload, directory)
        timers = [partial(time_hpcval, directory), partial(time_glmnet, workload, rows, directory)]
        if not workload.l1_ratio:
            timers.append(partial(time_lbfgs, directory))
        (seconds, _), *peer_runs = time_interleaved(round_count, timers)
        agreement = describe_agreement(workload, rows, lambdas, directory)
    (peer_seconds, peer_name), *slower_runs = sorted(peer_runs)
    agreement += "".join(f"; {name} takes {run_seconds:.3g} s" for run_seconds, name in slower_runs)
    name = f"{workload.name}, {len(lambdas)} lambdas, {rows.x.shape[0]:,} x {rows.x.shape[1]:,}"
    return Measurement(name, seconds, peer_name, peer_seconds, "2x", agreement)


def write_inputs(workload: Workload, directory: Path) -> tuple[Rows, Array]:
    """Write the run file and its data, and for R the same rows, lambdas and folds as raw doubles."""
    data_path = linear.save_data(directory, *workload.generate_data())
    fold_count = 10 if workload.l1_ratio else linear.WARM_START_FOLD_COUNT
    lambda_toml = '"auto"' if workload.l1_ratio else linear.WARM_START_LAMBDAS.tolist()
    (directory / "run.toml").write_text(
        f'[data]\npath = "{data_path.name}"\n[validation]\nfolds = {fold_count}\n[[model]]\n'
        f'family = "linear"\npenalty = "elastic"\nl1_ratio = {workload.l1_ratio}\nlambda = {lambda_toml}\n'
    )
    plan = load_plan_for_browsing(directory / "run.toml")
    rows = plan.training_data.get_rows(plan.candidates[0].preprocess)
    lambdas, fold_ids = np.array([item.params["lambda"] for item in plan.candidates]), np.zeros(len(rows))
    for fold_index in range(fold_count):
        fold_ids[plan.splits.get_validation_indices(fold_index)] = fold_index + 1
    arrays: dict[str, Any] = {"x": rows.x.T, "y": rows.y, "lambdas": lambdas, "folds": fold_ids}
    if not isinstance(rows.x, np.ndarray):
        columns = rows.x.tocsc()
        arrays |= {"x": columns.data, "indices": columns.indices, "indptr": columns.indptr}
    for name, array in arrays.items():
        np.ascontiguousarray(array, float).tofile(directory / f"{name}.bin")
    return rows, lambdas


def time_hpcval(directory: Path) -> tuple[float, str]:
    remove_store(directory / "run.toml")
    return measure_cpu_seconds([*HPCVAL_COMMAND, "batch", directory / "run.toml"])[0], "hpcval"


def time_glmnet(workload: Workload, rows: Rows, directory: Path) -> tuple[float, str]:
    family = {0: "gaussian", 2: "binomial"}.get(len(rows.classes), "multinomial")
    script = Path(__file__).with_suffix(".R")
    return measure_cpu_seconds(["Rscript", script, directory, family, str(workload.l1_ratio)])[0], "cv.glmnet"


def time_lbfgs(directory: Path) -> tuple[float, str]:
    command = [sys.executable, "-m", "benchmarks.linear", "lbfgs", "0", str(next(directory.glob("rows.*")))]
    return measure_cpu_seconds([*linear.SINGLE_THREAD_PREFIX, *command])[0], "scikit-learn lbfgs"


def describe_agreement(workload: Workload, rows: Rows, lambdas: Array, directory: Path) -> str:
    """Compare the validation errors, and the objectives of the two paths on all rows."""
    errors = np.array([item["validation"] for item in read_results(directory / "run.toml")["candidates"]])
    peer_errors = np.fromfile(directory / "errors.bin")
    params = {"penalty": "elastic", "l1_ratio": workload.l1_ratio}
    path = compute_coefficient_path(
        rows, {"scale": "standard"}, params, lambdas.tolist(), [""] * rows.x.shape[1]
    )
    coef = np.array([solution.original.values for solution in path if solution.original])
    records, peer_coef = np.fromfile(directory / "coefficients.bin").reshape(-1, 4), np.zeros(coef.shape)
    output_indices, term_indices, lambda_indices = records[:, :3].T.astype(int) - 1
    peer_coef[lambda_indices, term_indices, output_indices] = records[:, 3]
    objectives, peer_objectives = (
        _compute_objectives(rows, values, lambdas, workload.l1_ratio) for values in (coef, peer_coef)
    )
    objective_gaps = peer_objectives / objectives - 1
    return (
        f"minimum errors {errors.min():.4f} and {peer_errors.min():.4f}, all within "
        f"{abs(errors - peer_errors).max():.1e}; glmnet's objective is {objective_gaps.min():+.0e} to "
        f"{objective_gaps.max():+.0e} relative to hpcval's"
    )


def _compute_objectives(rows: Rows, coef: Array, lambdas: Array, l1_ratio: float) -> Array:
    """`coef` is in original units, with shape (lambda_count, 1 + feature_count, output_count)."""
    losses = []
    for values in coef:
        outputs = rows.x @ values[1:] + values[0]
        if len(rows.classes) == 2:
            outputs = np.hstack([np.zeros_like(outputs), outputs])
        if rows.classes:
            losses.append(np.mean(logsumexp(outputs, axis=1) - outputs[np.arange(len(rows)), rows.y]))
        else:
            losses.append(np.mean((outputs[:, 0] - rows.y) ** 2) / 2)
    scaled = coef[:, 1:] * np.sqrt(compute_column_variances(rows.x))[:, None]
    penalties = (l1_ratio * abs(scaled) + (1 - l1_ratio) * scaled**2 / 2).sum(axis=(1, 2))
    return np.asarray(losses + lambdas * penalties)
