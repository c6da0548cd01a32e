"""Fit the candidates of one basis and loss on one training set, and predict from fitted models.

A model holds "weights", shape (output_count, term_count), and "intercepts", shape (output_count,). A
classifier also holds "present", a mask of the classes in its training rows.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.linear.basis import PolynomialBasis
from hpcval.engine.families.linear.l1_solver import PathSolutions
from hpcval.engine.families.linear.losses import (
    LogisticLoss,
    PoissonLoss,
    SoftmaxLoss,
    build_loss,
    is_poisson,
)
from hpcval.engine.families.linear.overflow import clip_magnitude
from hpcval.engine.families.linear.path_solver import PathSolver
from hpcval.engine.families.linear.penalty import group_into_paths
from hpcval.engine.family import FoldPredictions, Model, Prediction
from hpcval.engine.rows import Array, Matrix, Rows
from hpcval.engine.settings import Params

MAX_BATCH_VALUES = 2**19
"""Models are applied together while their coefficients and their outputs have at most this many values."""


def fit_candidates(
    train: Rows,
    candidates: Sequence[Params],
    cancellation: CancellationToken,
    initial_model: Model | None = None,
) -> Iterator[tuple[int, Model]]:
    """Yield `(candidate_index, model)` in path order. All models of a wide path may not fit in memory.

    `initial_model` may serve as the solver's starting point.
    """
    if train.weights is not None and not train.weights.all():
        train = train.take(np.flatnonzero(train.weights))
    basis = PolynomialBasis.from_params(candidates[0], train.x.shape[1])
    loss, initial_coef = build_loss(train, candidates[0]), None
    if initial_model and len(initial_model.arrays["intercepts"]) == len(loss.targets):
        initial_coef = np.column_stack([initial_model.arrays["intercepts"], initial_model.arrays["weights"]])
    solver = PathSolver(basis.expand_features(train.x), loss, cancellation, initial_coef)
    return iter_models(solver.solve_path, train, candidates)


def iter_models(
    solve_path: Callable[[Array, float, Array], PathSolutions], train: Rows, candidates: Sequence[Params]
) -> Iterator[tuple[int, Model]]:
    """Yield `(candidate_index, model)` from a function with the signature of `PathSolver.solve_path`."""
    basis = PolynomialBasis.from_params(candidates[0], train.x.shape[1])
    class_arrays = {"present": train.compute_class_sizes() > 0} if train.classes else {}
    for penalty, candidate_indices, lambdas in group_into_paths(candidates):
        solutions = solve_path(lambdas, penalty.l1_ratio, penalty.compute_factors(basis))
        for candidate_index, (coef, intercepts, converged) in zip(candidate_indices, solutions, strict=True):
            arrays = {"weights": coef, "intercepts": intercepts}
            yield candidate_index, Model(arrays | class_arrays, bool(converged))


def predict_candidates(
    models: Iterator[tuple[int, Model]], candidates: Sequence[Params], design: Matrix, with_scores: bool
) -> FoldPredictions:
    """Apply the result of `fit_candidates` to the design matrix of one fold's rows to predict."""
    first_item = next(models)
    arrays, shape = first_item[1].arrays, (len(candidates), design.shape[0])
    is_classifier = "present" in arrays
    result = FoldPredictions(
        np.empty(shape, np.int32 if is_classifier else float),
        np.empty((len(candidates), 1), bool),
        np.empty((*shape, len(arrays["present"]))) if is_classifier and with_scores else None,
    )
    batch_size = max(1, MAX_BATCH_VALUES // (len(arrays["intercepts"]) * max(1, *design.shape)))
    models = chain([first_item], models)
    while batch := dict(islice(models, batch_size)):
        indices, prediction = (
            [*batch],
            predict_from_design([*batch.values()], candidates[0], design, with_scores),
        )
        result.values[indices] = prediction.values
        result.converged[indices, 0] = [model.converged for model in batch.values()]
        if result.scores is not None:
            result.scores[indices] = prediction.scores
    return result


def predict_from_design(
    models: Sequence[Model], params: Params, design: Matrix, with_scores: bool
) -> Prediction:
    """Predict from `design`, shape (row_count, term_count). The result has a leading axis for `models`."""
    coef, intercepts = (
        np.concatenate([model.arrays[name] for model in models]) for name in ("weights", "intercepts")
    )
    if isinstance(design, np.ndarray):
        term_indices = np.flatnonzero((coef != 0).any(axis=0))
        if len(term_indices) < coef.shape[1] // 4:
            coef, design = coef.take(term_indices, axis=1), design.take(term_indices, axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        outputs = clip_magnitude(coef @ design.T + intercepts[:, None])
    if (present_mask := models[0].arrays.get("present")) is None:
        return Prediction(PoissonLoss.compute_means(outputs) if is_poisson(params) else outputs)
    present_classes = np.flatnonzero(present_mask).astype(np.int32)
    if is_binary := len(present_classes) == 2:
        y_pred = np.where(outputs > 0, present_classes[1], present_classes[0])
    else:
        outputs = outputs.reshape(len(models), len(present_classes), design.shape[0]).swapaxes(0, 1)
        y_pred = present_classes[outputs.argmax(axis=0)]
    if not with_scores:
        return Prediction(y_pred)
    means = (
        LogisticLoss.compute_means(np.stack([-outputs, outputs]))
        if is_binary
        else SoftmaxLoss.compute_means(outputs)
    )
    probabilities = np.zeros((len(present_mask), *y_pred.shape))
    probabilities[present_classes] = means
    return Prediction(y_pred, np.moveaxis(probabilities, 0, -1))
