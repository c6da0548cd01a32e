"""Permutation importance and feature selection on one fold, by input column."""

from typing import NamedTuple

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.linear.basis import PolynomialBasis
from hpcval.engine.family import Family, Model
from hpcval.engine.patches import PatchMatrix, count_input_columns
from hpcval.engine.preprocessing import apply_preprocessing
from hpcval.engine.rows import Array, Arrays, Matrix, Rows
from hpcval.engine.scoring.metric import Metric, MetricInput
from hpcval.engine.settings import Params
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.splitting.unlabelled import take_training_rows
from hpcval.engine.statistics.column_replacement import build_column_replacer

MAX_VALIDATION_ROWS = 10_000
"""A larger fold is scored on a random sample."""
MIN_VALIDATION_PATCHES = 256
MAX_BATCH_VALUES = 2**22
"""The repeats are predicted together, as far as their features have at most this many values."""


class FoldImportance(NamedTuple):
    """Both arrays have shape (feature_count,)."""

    loss_increases: Array
    selected_mask: Array


def measure_fold_importance(
    family: Family,
    params: Params,
    preprocess: Params,
    metric: Metric,
    rows: Rows,
    splits: SplitTable,
    fold_index: int,
    repeat_count: int,
    seed: int,
    context: TaskContext,
) -> FoldImportance:
    """Fit on the fold's training rows, and score its validation rows with each column permuted in turn.

    A column is permuted among all of `rows`, since a small fold, or one of few groups, has little variation.
    """
    train = take_training_rows(rows, splits.get_training_indices(fold_index))
    feature_count, fitted, model = family.refit(train, preprocess, params, context)
    column_count = count_input_columns(rows.x)
    selected_mask = _find_selected_columns(family, params, model, fitted, feature_count, column_count)
    rng = np.random.default_rng([seed, fold_index])
    row_indices = np.sort(rng.permutation(splits.get_validation_indices(fold_index))[: _get_max_rows(rows.x)])
    validation, row_count = rows.take(row_indices), len(row_indices)

    def compute_losses(x: Matrix) -> Array:
        """`x` holds one or more versions of the validation rows, one after the other."""
        context.stop.check()
        with_scores = metric.required_output != "values"
        prediction = family.predict(model, params, apply_preprocessing(fitted, x), context, with_scores)
        y_pred, scores = prediction.values.reshape(-1, row_count), prediction.scores
        scores = None if scores is None else scores.reshape(*y_pred.shape, -1)
        inputs = MetricInput.from_rows(validation, slice(None), y_pred, scores, np.zeros(1, int))
        return metric.to_loss(metric.score_sums(metric.compute_sums(inputs))[:, 0])

    (baseline_loss,) = compute_losses(validation.x)
    donor_indices = np.array([rng.permutation(len(rows))[row_indices] for _ in range(repeat_count)])
    value_count = row_count * rows.x.shape[1] if isinstance(rows.x, PatchMatrix) else validation.x.size
    batch_size, increases = max(1, MAX_BATCH_VALUES // max(1, value_count)), np.zeros(column_count)
    for donors in np.split(donor_indices, range(batch_size, repeat_count, batch_size)):
        replace_column = build_column_replacer(rows.x, np.tile(row_indices, len(donors)), donors.ravel())
        for column_index in np.flatnonzero(selected_mask).tolist():
            increases[column_index] += (compute_losses(replace_column(column_index)) - baseline_loss).sum()
    return FoldImportance(np.where(np.isnan(baseline_loss), np.nan, increases / repeat_count), selected_mask)


def _get_max_rows(x: Matrix) -> int:
    """Permuted patches share no pixels, so they are limited by their number of values too."""
    if isinstance(x, PatchMatrix):
        return min(MAX_VALIDATION_ROWS, max(MIN_VALIDATION_PATCHES, MAX_BATCH_VALUES // x.shape[1]))
    return MAX_VALIDATION_ROWS


def _find_selected_columns(
    family: Family, params: Params, model: Model, fitted: Arrays, feature_count: int, column_count: int
) -> Array:
    """Return the mask of the input columns that pass `select` and, in a linear model, have a coefficient."""
    sources = fitted.get("source", np.arange(column_count))
    if "kept" in fitted:
        sources = sources[fitted["kept"]]
    if family.has_coefficients and "loadings" not in fitted:
        terms = PolynomialBasis.from_params(params, feature_count).list_terms()
        term_indices = np.flatnonzero(model.arrays["weights"].any(axis=0)).tolist()
        sources = sources[[index for term_index in term_indices for index, _ in terms[term_index]]]
    return np.isin(np.arange(column_count), sources)
