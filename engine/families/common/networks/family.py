"""The base class of the neural families."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.early_stopping import compute_median_epoch, derive_refit_params
from hpcval.engine.families.common.networks.training import Learner, Trainer, TrainingResult, TrainingSetup
from hpcval.engine.families.common.predictions import apply_softmax, build_prediction
from hpcval.engine.families.common.staged import StagedFamily
from hpcval.engine.families.common.training_curve import build_curve_note
from hpcval.engine.family import Model, Prediction
from hpcval.engine.rows import Array, Arrays, Matrix, Rows
from hpcval.engine.settings import Params


class NetworkFamily(StagedFamily):
    """Candidates that differ only in training length or ensemble size share one fit.

    The model holds the architecture arrays, "vectors" (a row of parameters per ensemble member), and either
    "seen" (a mask of the training rows' classes) or "scale" (the target's mean and deviation).
    """

    has_training_curves = True
    stage_names = ("epochs", "steps", "ensemble")

    @abstractmethod
    def build_learner(
        self, setup: TrainingSetup, params: Params, context: TaskContext, member_index: int
    ) -> Learner:
        """Return the untrained ensemble member `member_index`."""

    @abstractmethod
    def build_architecture_arrays(self, setup: TrainingSetup, params: Params, context: TaskContext) -> Arrays:
        """Return the model arrays that `compute_member_outputs` needs to rebuild a network."""

    @abstractmethod
    def compute_member_outputs(
        self, arrays: Arrays, parameters: Array, params: Params, x: Matrix, context: TaskContext
    ) -> Array:
        """Return the float64 outputs of the member with `parameters`, shape (row_count, output_count)."""

    def get_refit_params(self, params: Params, notes: Sequence[dict[str, Any]]) -> Params:
        return derive_refit_params(params, notes, "epochs", "steps")

    def fit_stages(
        self, train: Rows, candidates: Sequence[Params], context: TaskContext, validation_rows: Rows | None
    ) -> list[Model]:
        shared_params = candidates[0]
        with np.errstate(all="ignore"):
            setup = TrainingSetup.from_rows(train, shared_params, context.seed, validation_rows)
        steps_per_epoch = math.ceil(len(setup.train) / shared_params["batch"])
        stages = [
            (get_ensemble_size(params), params.get("epochs") or math.ceil(params["steps"] / steps_per_epoch))
            for params in candidates
        ]

        def train_member(member_index: int) -> dict[int, TrainingResult]:
            epoch_counts = {
                epoch_count for ensemble_size, epoch_count in stages if member_index < ensemble_size
            }
            with np.errstate(all="ignore"):  # Divergence is detected from the result.
                learner = self.build_learner(setup, shared_params, context, member_index)
                trainer = Trainer(setup, learner, shared_params, context, member_index)
                return trainer.train_network(epoch_counts)

        shared_arrays = self.build_architecture_arrays(setup, shared_params, context)
        if setup.train.classes:
            shared_arrays["seen"] = setup.train.compute_class_sizes() > 0
        else:
            shared_arrays["scale"] = np.array(setup.target_scaling)
        members = context.worker_group.map(train_member, range(max(map(get_ensemble_size, candidates))))
        return [
            _build_model([member[epoch_count] for member in members[:ensemble_size]], shared_arrays)
            for ensemble_size, epoch_count in stages
        ]

    def predict_stages(
        self, models: Sequence[Model], params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> list[Prediction]:
        predictions = []
        for model in models:
            outputs = [
                self._predict_member(model.arrays, parameters, params, x, context)
                for parameters in model.arrays["vectors"]
            ]
            predictions.append(
                build_prediction(np.mean(outputs, axis=0), "seen" in model.arrays, with_scores)
            )
        return predictions

    def _predict_member(
        self, arrays: Arrays, parameters: Array, params: Params, x: Matrix, context: TaskContext
    ) -> Array:
        """Return probabilities, shape (row_count, class_count), or targets, shape (row_count, 1)."""
        context.stop.check()
        with np.errstate(all="ignore"):
            outputs = np.nan_to_num(self.compute_member_outputs(arrays, parameters, params, x, context))
            if "seen" in arrays:
                class_mask = arrays["seen"]
                return apply_softmax(np.where(class_mask, outputs[:, : len(class_mask)], -np.inf))
            mean, std = arrays["scale"]
            y_pred: Array = np.nan_to_num(mean + std * outputs[:, :1])
            return y_pred


def get_ensemble_size(params: Params) -> int:
    return int(params.get("ensemble", 1))


def _build_model(members: Sequence[TrainingResult], shared_arrays: Arrays) -> Model:
    """Build an ensemble's model. Its note has the first member's curve and the median best epoch."""
    best_epochs = [member.best_epoch for member in members if member.best_epoch is not None]
    return Model(
        shared_arrays | {"vectors": np.stack([member.parameters for member in members])},
        all(member.converged for member in members),
        build_curve_note(members[0].curve, compute_median_epoch(best_epochs) if best_epochs else None),
    )
