"""The training loop of one network, with a checkpoint after each epoch."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.early_stopping import compute_stopping_score, split_for_early_stopping
from hpcval.engine.families.common.networks.output_heads import OutputHeads, fit_target_scaling
from hpcval.engine.families.common.training_curve import (
    EpochMetrics,
    compute_epoch_metrics,
    has_diverged,
    is_recorded_epoch,
    sample_curve_rows,
)
from hpcval.engine.rows import Array, Arrays, Matrix, Rows, dense
from hpcval.engine.settings import Params

FLUSH_THRESHOLD = 1e-20
FLUSH_INTERVAL_STEPS = 128
"""Decaying values would become subnormal, which is slow, so those below the threshold are flushed to 0."""


class Learner(ABC):
    """One network and its optimiser."""

    @abstractmethod
    def copy_state(self) -> Arrays:
        """Return a copy of all that training changes. "vector" holds the flat parameters of the model."""

    @abstractmethod
    def load_state(self, state: Arrays) -> None:
        """Restore a result of `copy_state`, without keeping a reference to its arrays."""

    @abstractmethod
    def train_batch(self, x: Array, batch_indices: Array, step: int, rng: np.random.Generator) -> None:
        """Apply update `step`, from 1, on the training rows `batch_indices`, whose features are `x`."""

    @abstractmethod
    def compute_outputs(self, x: Matrix) -> Array:
        """Return the model's outputs, shape (row_count, output_count)."""


@dataclass(frozen=True)
class TrainingSetup:
    """The data that the members of an ensemble share."""

    train: Rows
    heads: OutputHeads
    train_sample: Rows
    """The training rows on which the training curve is computed."""
    validation_rows: Rows | None
    """With early stopping, the inner validation split; otherwise the fold's, used only for the curve."""
    uses_early_stopping: bool
    target_scaling: tuple[float, float]
    """The mean and standard deviation of a continuous target."""

    @classmethod
    def from_rows(cls, rows: Rows, params: Params, seed: int, validation_rows: Rows | None) -> TrainingSetup:
        train, inner_rows = split_for_early_stopping(replace(rows, x=rows.x.astype(np.float32)), params, seed)
        return cls(
            train=train,
            heads=OutputHeads.from_rows(train, params),
            train_sample=sample_curve_rows(train),
            validation_rows=inner_rows or (sample_curve_rows(validation_rows) if validation_rows else None),
            uses_early_stopping=bool(inner_rows),
            target_scaling=fit_target_scaling(train.y),
        )

    def evaluate_network(self, learner: Learner, rows: Rows) -> EpochMetrics:
        outputs = learner.compute_outputs(rows.x)
        if rows.classes:
            return compute_epoch_metrics(outputs[:, : len(rows.classes)], rows.y)
        mean, std = self.target_scaling
        return compute_epoch_metrics(mean + std * outputs[:, 0].astype(float), rows.y)


class TrainingResult(NamedTuple):
    parameters: Array
    converged: bool
    curve: Array
    best_epoch: int | None


class Trainer:
    """`state` is the complete checkpoint. Its arrays are replaced, never modified in place.

    Its keys "vector" and "best" hold the current and the best parameters. The result after each requested
    epoch count n is kept under "vector{n}", "curve{n}" and "best_epoch{n}".
    """

    def __init__(
        self, setup: TrainingSetup, learner: Learner, params: Params, context: TaskContext, member_index: int
    ) -> None:
        self.setup, self.learner, self.params = setup, learner, params
        self.context, self.member_index = context, member_index
        self.checkpoint_name = f"member{member_index}"
        self.state = context.checkpoint.load(self.checkpoint_name) or self._build_initial_state()
        learner.load_state(self.state)

    def train_network(self, epoch_counts: Collection[int]) -> dict[int, TrainingResult]:
        """Train once, and return the result of training for each of `epoch_counts`."""
        while (epoch := int(self.state["epoch"]) + 1) <= max(epoch_counts) and not self._should_stop():
            self.state = self.state | self._run_epoch(epoch)
            self.state |= self._evaluate_epoch(epoch)
            if epoch in epoch_counts:
                self.state |= {f"{name}{epoch}": array for name, array in self._take_snapshot().items()}
            self.context.checkpoint.save(self.checkpoint_name, self.state.copy)
        return {epoch_count: self._build_result(epoch_count) for epoch_count in epoch_counts}

    def _build_initial_state(self) -> Arrays:
        state = self.learner.copy_state()
        return state | {
            "epoch": np.array(0),
            "curve": np.array([self._compute_curve_point(0)]),
            "best": state["vector"],
            "best_epoch": np.array(0),
            "best_score": np.array(np.inf),
        }

    def _should_stop(self) -> bool:
        epochs_since_best = self.state["epoch"] - self.state["best_epoch"]
        if self.setup.uses_early_stopping and epochs_since_best >= self.params["patience"]:
            return True
        return not np.isfinite(self.state["vector"]).all()

    def _run_epoch(self, epoch: int) -> Arrays:
        """Return the state updates. Each epoch seeds its own generator, so none has to be checkpointed."""
        rng = np.random.default_rng([self.context.seed, self.member_index, epoch])
        x, batch_size = self.setup.train.x, self.params["batch"]
        order = rng.permutation(x.shape[0])
        batch_starts = range(0, len(order), batch_size)
        for step, start in enumerate(batch_starts, (epoch - 1) * len(batch_starts) + 1):
            self.context.stop.check()
            batch_indices = order[start : start + batch_size]
            self.learner.train_batch(dense(x[batch_indices]), batch_indices, step, rng)
        return self.learner.copy_state() | {"epoch": np.array(epoch)}

    def _evaluate_epoch(self, epoch: int) -> Arrays:
        """Return the state updates for the training curve and for early stopping."""
        updates: Arrays = {}
        if is_recorded_epoch(epoch):
            updates["curve"] = np.vstack([self.state["curve"], self._compute_curve_point(epoch)])
        if self.setup.uses_early_stopping and self.setup.validation_rows:
            metrics = self.setup.evaluate_network(self.learner, self.setup.validation_rows)
            score = compute_stopping_score(metrics, self.params["stop_on"])
            if score < self.state["best_score"]:
                updates["best"] = self.state["vector"]
                updates["best_epoch"] = np.array(epoch)
                updates["best_score"] = np.array(score)
        return updates

    def _compute_curve_point(self, epoch: int) -> list[float]:
        point: list[float] = [epoch]
        for rows in (self.setup.train_sample, self.setup.validation_rows):
            if rows:
                point += self.setup.evaluate_network(self.learner, rows)
        return point

    def _take_snapshot(self) -> Arrays:
        """Return the result if training ended at the current epoch."""
        epoch, curve = int(self.state["epoch"]), self.state["curve"]
        return {
            "vector": self.state["best" if self.setup.uses_early_stopping else "vector"],
            "curve": curve
            if is_recorded_epoch(epoch)
            else np.vstack([curve, self._compute_curve_point(epoch)]),
            "best_epoch": self.state["best_epoch"],
        }

    def _build_result(self, epoch_count: int) -> TrainingResult:
        """Return the result for `epoch_count`. A diverged network gets all-zero parameters."""
        if epoch_count <= self.state["epoch"]:
            snapshot = {
                name: self.state[f"{name}{epoch_count}"] for name in ("vector", "curve", "best_epoch")
            }
        else:
            snapshot = self._take_snapshot()
        parameters, curve = snapshot["vector"], snapshot["curve"]
        converged = bool(np.isfinite(parameters).all()) and not has_diverged(curve)
        best_epoch = int(snapshot["best_epoch"]) if self.setup.uses_early_stopping else None
        return TrainingResult(
            parameters if converged else np.zeros_like(parameters), converged, curve, best_epoch
        )
