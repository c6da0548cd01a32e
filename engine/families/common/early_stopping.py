"""Early stopping on an inner validation split. A boosting round counts as an epoch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpcval.engine.families.common.hyperparameters import drop_params
from hpcval.engine.families.common.training_curve import EpochMetrics
from hpcval.engine.rows import Rows
from hpcval.engine.settings import Params, Setting

_WITH_EARLY_STOPPING: Mapping[str, tuple[Any, ...]] = {"early_stopping": (True,)}
SETTINGS = (
    Setting(
        "early_stopping",
        "flag",
        "Hold out part of the training rows, and keep the epoch or round that scores best on them.",
    ),
    Setting(
        "patience",
        "integer",
        "The number of epochs or rounds without improvement after which training stops.",
        20,
        minimum=1,
        maximum=10**9,
        only=_WITH_EARLY_STOPPING,
    ),
    Setting(
        "inner_fraction",
        "real",
        "The fraction of the training rows that is held out for early stopping.",
        0.15,
        above=0,
        maximum=0.5,
        only=_WITH_EARLY_STOPPING,
    ),
    Setting(
        "stop_on",
        "choice",
        "The metric that early stopping monitors; ties in the error are broken by the loss.",
        "error",
        ("error", "loss"),
        only=_WITH_EARLY_STOPPING,
    ),
)


def split_for_early_stopping(rows: Rows, params: Params, seed: int) -> tuple[Rows, Rows | None]:
    """Return `(train, inner_validation)`, split by whole groups, or else stratified by class.

    `inner_validation` is None without early stopping, and if there is only one row or group.
    """
    unit_labels = np.arange(len(rows)) if rows.groups is None else rows.groups
    unit_indices = np.unique(unit_labels, return_inverse=True)[1]
    unit_count = int(unit_indices.max()) + 1
    if not params.get("early_stopping") or unit_count < 2:
        return rows, None
    order = np.random.default_rng(seed).permutation(unit_count)
    if rows.classes and rows.groups is None:
        order = order[np.argsort(rows.y[order], kind="stable")]
    validation_count = max(1, round(params["inner_fraction"] * unit_count))
    positions = ((np.arange(validation_count) + 0.5) * unit_count / validation_count).astype(int)
    validation_mask = np.isin(unit_indices, order[positions])
    return rows.take(np.flatnonzero(~validation_mask)), rows.take(np.flatnonzero(validation_mask))


def compute_stopping_score(metrics: EpochMetrics, stop_on: str) -> float:
    """Return the value that early stopping minimises.

    The error rate of a small sample plateaus while the loss still falls, so the loss breaks its ties.
    """
    return metrics.loss if stop_on == "loss" else metrics.error + 1e-9 * metrics.loss


def collect_best_epochs(notes: Sequence[dict[str, Any]]) -> list[int]:
    return [note["best_epoch"] for note in notes if "best_epoch" in note]


def compute_median_epoch(epochs: Sequence[int]) -> int:
    return round(float(np.median(epochs)))


def derive_refit_params(
    params: Params, notes: Sequence[dict[str, Any]], length_name: str, *dropped_names: str
) -> Params:
    """Replace early stopping by a fixed training length, so that the refit uses all rows.

    The hyperparameter `length_name` becomes the median of the best epochs in the folds' `notes`, and
    `dropped_names` are removed. `params` is returned unchanged if no fold used early stopping.
    """
    best_epochs = collect_best_epochs(notes)
    if not best_epochs:
        return params
    remaining_params = drop_params(params, *dropped_names, *(setting.name for setting in SETTINGS))
    return remaining_params | {length_name: max(1, compute_median_epoch(best_epochs))}
