"""Bagging of any family. All ensemble sizes in a grid are evaluated from one sequence of bags."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.bootstrap_samples import (
    OutOfBagAccumulator,
    draw_bag_seeds,
    draw_bootstrap_counts,
)
from hpcval.engine.families.common.early_stopping import collect_best_epochs, compute_median_epoch
from hpcval.engine.families.common.predictions import build_prediction
from hpcval.engine.families.common.wrapper import FamilyWrapper
from hpcval.engine.family import FoldPredictions, Model, Prediction, ProblemSize
from hpcval.engine.rows import Array, Arrays, Matrix, Rows, stack_rows
from hpcval.engine.settings import Params, Setting
from hpcval.engine.splitting.folds import Fold


class BaggedFamily(FamilyWrapper):
    """Average regression outputs or class probabilities; use majority voting if there are no probabilities.

    The model holds the arrays of bag i under the names "{i}.{name}".
    """

    has_coefficients = False
    has_training_curves = False
    setting = Setting(
        "bags",
        "integer",
        "Bagging: fit this many models on bootstrap samples of the training rows, and average them.",
        minimum=1,
        maximum=10**4,
        simpler="lower",
    )
    param_names = ("bags",)

    def random(self, params: Params) -> bool:
        return True

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        bag_count: int = max(params["bags"] for params in candidates)
        return bag_count * super().estimate_seconds(candidates, problem_size)

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        return 16 * problem_size.stored_value_count + super().estimate_memory_bytes(candidates, problem_size)

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        base_params, class_count = self.get_base_params(params), len(train.classes)
        seeds = draw_bag_seeds(context.seed, params["bags"])
        arrays = {"classes": np.array(class_count), "seeds": np.array(seeds)}
        out_of_bag, converged = OutOfBagAccumulator(train), True
        for bag_index, seed in enumerate(seeds):
            bag, oob_indices = _draw_bag(train, seed)
            bag_context = _make_bag_context(context, bag_index, seed)
            model = self.base_family.fit(bag, base_params, bag_context)
            arrays |= {f"{bag_index}.{name}": array for name, array in model.arrays.items()}
            converged &= model.converged
            if len(oob_indices):
                outputs = self._predict_outputs(
                    model, base_params, train.x[oob_indices], bag_context, class_count
                )
                out_of_bag.add_outputs(oob_indices, outputs)
        return Model(arrays, converged, out_of_bag.build_note())

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        seeds, class_count = model.arrays["seeds"].tolist(), int(model.arrays["classes"])
        base_params = self.get_base_params(params)
        output_sums = np.zeros((x.shape[0], max(1, class_count)))
        for bag_index, (bag_model, seed) in enumerate(zip(_split_into_bags(model), seeds, strict=True)):
            bag_context = _make_bag_context(context, bag_index, seed)
            output_sums += self._predict_outputs(bag_model, base_params, x, bag_context, class_count)
        return build_prediction(output_sums / len(seeds), class_count > 0, with_scores)

    def check_export(self, model: Model, params: Params, allows_training_rows: bool) -> str | None:
        check_bag = super().check_export
        clauses = [
            check_bag(bag_model, params, allows_training_rows) for bag_model in _split_into_bags(model)
        ]
        return next(filter(None, clauses), None)

    def score(
        self, fold: Fold, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        """Evaluate the base candidates on each bag, predicting the fold's rows and the out-of-bag rows."""
        base_candidates, is_classifier = self.list_base_candidates(candidates), bool(fold.train.classes)
        has_probabilities = [
            is_classifier and self.base_family.calibrated(params) for params in base_candidates
        ]
        accumulators = [_EnsembleAccumulator(fold.train, fold.x_predict.shape[0]) for _ in base_candidates]
        ensemble_sizes = {params["bags"] for params in candidates}
        results: dict[tuple[int, int], tuple[Model, Prediction]] = {}
        for bag_index, seed in enumerate(draw_bag_seeds(context.seed, max(ensemble_sizes))):
            bag, oob_indices = _draw_bag(fold.train, seed)
            bag_fold = Fold(bag, stack_rows(fold.x_predict, fold.train.x[oob_indices]), is_reused=False)
            bag_context = _make_bag_context(context, bag_index, seed)
            bag_result = self.base_family.score(
                bag_fold, base_candidates, bag_context, any(has_probabilities)
            )
            for base_index, accumulator in enumerate(accumulators):
                accumulator.add_bag(bag_result, base_index, has_probabilities[base_index], oob_indices)
                if (ensemble_size := bag_index + 1) in ensemble_sizes:
                    mean_outputs = accumulator.output_sums / ensemble_size
                    prediction = build_prediction(mean_outputs, is_classifier, with_scores)
                    results[base_index, ensemble_size] = accumulator.build_model(), prediction
        keys = [
            (base_candidates.index(self.get_base_params(params)), params["bags"]) for params in candidates
        ]
        models, predictions = zip(*(results[key] for key in keys), strict=True)
        return FoldPredictions.from_models(models, predictions)

    def _predict_outputs(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, class_count: int
    ) -> Array:
        has_probabilities = class_count > 0 and self.base_family.calibrated(params)
        prediction = self.base_family.predict(model, params, x, context, has_probabilities)
        return _convert_to_outputs(prediction, class_count)


class _EnsembleAccumulator:
    """The running totals of one base candidate over the bags evaluated so far."""

    def __init__(self, train: Rows, prediction_count: int) -> None:
        self.class_count = len(train.classes)
        self.out_of_bag = OutOfBagAccumulator(train)
        self.output_sums = np.zeros((prediction_count, max(1, self.class_count)))
        self.converged = True
        self.best_epochs: list[int] = []

    def add_bag(
        self, bag_result: FoldPredictions, base_index: int, has_probabilities: bool, oob_indices: Array
    ) -> None:
        """Add candidate `base_index` of `bag_result`, whose last predictions are those of `oob_indices`."""
        scores = bag_result.scores
        probabilities = scores[base_index] if scores is not None and has_probabilities else None
        outputs = _convert_to_outputs(
            Prediction(bag_result.values[base_index], probabilities), self.class_count
        )
        prediction_count = len(self.output_sums)
        self.output_sums += outputs[:prediction_count]
        self.out_of_bag.add_outputs(oob_indices, outputs[prediction_count:])
        self.converged &= bool(bag_result.converged[base_index, 0])
        self.best_epochs += collect_best_epochs([bag_result.notes.get((base_index, 0), {})])

    def build_model(self) -> Model:
        """Return a model without arrays, which carries the convergence flag and the note."""
        note = self.out_of_bag.build_note()
        if self.best_epochs:
            note["best_epoch"] = compute_median_epoch(self.best_epochs)
        return Model({}, self.converged, note)


def _make_bag_context(context: TaskContext, bag_index: int, seed: int) -> TaskContext:
    """Check for cancellation, and return a context with the bag's seed and checkpoint prefix."""
    context.stop.check()
    return replace(context.with_prefix(f"bag{bag_index}"), seed=seed)


def _split_into_bags(model: Model) -> list[Model]:
    arrays_by_bag: list[Arrays] = [{} for _ in model.arrays["seeds"]]
    for name in model.arrays.keys() - {"seeds", "classes"}:
        prefix, _, base_name = name.partition(".")
        arrays_by_bag[int(prefix)][base_name] = model.arrays[name]
    return [Model(arrays) for arrays in arrays_by_bag]


def _draw_bag(train: Rows, seed: int) -> tuple[Rows, Array]:
    """Return a bootstrap sample and the out-of-bag indices.

    The copies of a row form a group, so that an inner split keeps them on one side.
    """
    counts = draw_bootstrap_counts(train, seed)
    grouped = replace(train, groups=np.arange(len(train))) if train.groups is None else train
    return grouped.take(np.repeat(np.arange(len(train)), counts)), np.flatnonzero(counts == 0)


def _convert_to_outputs(prediction: Prediction, class_count: int) -> Array:
    """Return probabilities, one-hot votes or regression outputs, shape (row_count, output_count)."""
    if not class_count:
        return prediction.values[:, None]
    if prediction.scores is not None:
        return prediction.scores
    votes: Array = prediction.values[:, None] == np.arange(class_count)
    return votes.astype(float)
