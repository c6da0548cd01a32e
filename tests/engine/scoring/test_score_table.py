"""Metrics against scikit-learn, and the score table's pooling, standard errors and selection rules."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn import metrics

from hpcval.engine.rows import Rows
from hpcval.engine.scoring.baseline import build_baseline_scorer
from hpcval.engine.scoring.metrics import METRICS, get_metric
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.splitting.splitters import (
    split_holdout,
    split_kfold,
    split_leave_one_out,
    split_predefined,
)
from tests.engine.scoring.noisy_predictions import make_noisy_predictions, make_targets

REFERENCE_METRICS = {
    "error": lambda y_true, y_pred, _: 1 - metrics.accuracy_score(y_true, y_pred),
    "balanced-error": lambda y_true, y_pred, _: 1 - metrics.balanced_accuracy_score(y_true, y_pred),
    "kappa": lambda y_true, y_pred, _: metrics.cohen_kappa_score(y_true, y_pred),
    "macro-f1": lambda y_true, y_pred, _: metrics.f1_score(y_true, y_pred, average="macro"),
    "auc": lambda y_true, _, scores: metrics.roc_auc_score(y_true, scores, multi_class="ovr"),
    "log-loss": lambda y_true, _, scores: metrics.log_loss(y_true, scores),
    "accuracy": lambda y_true, y_pred, _: metrics.accuracy_score(y_true, y_pred),
    "balanced-accuracy": lambda y_true, y_pred, _: metrics.balanced_accuracy_score(y_true, y_pred),
    "mcc": lambda y_true, y_pred, _: metrics.matthews_corrcoef(y_true, y_pred),
    "brier": lambda y_true, _, scores: metrics.brier_score_loss(y_true, scores),
    "f1": lambda y_true, y_pred, _: metrics.f1_score(y_true, y_pred),
    "sensitivity": lambda y_true, y_pred, _: metrics.recall_score(y_true, y_pred),
    "specificity": lambda y_true, y_pred, _: metrics.recall_score(y_true, y_pred, pos_label=0),
    "average-precision": lambda y_true, _, scores: metrics.average_precision_score(y_true, scores[:, 1]),
    "poisson-deviance": lambda y_true, y_pred, _: metrics.mean_poisson_deviance(y_true, y_pred),
    "mse": lambda y_true, y_pred, _: metrics.mean_squared_error(y_true, y_pred),
    "rmse": lambda y_true, y_pred, _: metrics.root_mean_squared_error(y_true, y_pred),
    "mae": lambda y_true, y_pred, _: metrics.mean_absolute_error(y_true, y_pred),
    "r2": lambda y_true, y_pred, _: metrics.r2_score(y_true, y_pred),
}


def compute_reference_score(metric_name, predictions, y, fold_indices, is_validation=True):
    splits = predictions.splits
    positions = splits.get_positions(fold_indices)
    positions = positions[splits.validation_mask[positions] == is_validation]
    scores = None if predictions.scores is None else predictions.scores[0, positions]
    y_true = y[splits.prediction_indices[positions]]
    return REFERENCE_METRICS[metric_name](y_true, predictions.values[0, positions], scores)


@pytest.mark.parametrize("metric_name", METRICS)
def test_repeated_kfold_scores_match_sklearn(metric_name):
    y, class_count = make_targets(metric_name, 123)
    splits = SplitTable.from_splits(123, split_kfold(123, 4, 2, 0, y if class_count else None))
    rows, predictions = make_noisy_predictions(splits, y, class_count, [0.8, 0.3])
    table = FoldScorer(METRICS[metric_name], predictions, rows).build_table()
    fold_scores = [compute_reference_score(metric_name, predictions, y, [index]) for index in range(8)]
    assert table.fold_scores[0] == pytest.approx(fold_scores, rel=1e-6)
    repeats = [[0, 1, 2, 3], [4, 5, 6, 7]]
    if METRICS[metric_name].is_mean:
        variances = np.reshape(fold_scores, (2, 4)).var(axis=1, ddof=1) / 4
    else:  # The jackknife variance of the pooled score.
        subsets = [subset for folds in repeats for subset in map(list, combinations(folds, 3))]
        replicates = [compute_reference_score(metric_name, predictions, y, subset) for subset in subsets]
        variances = 3 * np.reshape(replicates, (2, 4)).var(axis=1)
    assert table.se[0] == pytest.approx(np.sqrt(variances.mean()), rel=1e-5)
    pooled_folds = [[index] for index in range(8)] if METRICS[metric_name].is_per_fold else repeats
    for actual, is_validation in ((table.validation, True), (table.train, False)):
        pooled_scores = [
            compute_reference_score(metric_name, predictions, y, fold_indices, is_validation)
            for fold_indices in pooled_folds
        ]
        assert actual[0] == pytest.approx(np.mean(pooled_scores), rel=1e-6)
    assert table.select_candidate("best", int) == 1


@pytest.mark.parametrize("metric_name", METRICS)
def test_integer_weights_equal_repeated_rows(metric_name):
    y, class_count = make_targets(metric_name, 120)
    splits = SplitTable.from_splits(120, split_holdout(120, 0.5, 1, 0))
    rows, predictions = make_noisy_predictions(splits, y, class_count, [0.8])
    weights = np.random.default_rng(0).integers(4, size=120)
    rows = replace(rows, weights=weights.astype(float))
    positions = np.flatnonzero(splits.validation_mask)
    positions = positions.repeat(weights[splits.prediction_indices[positions]])
    y_true, scores = y[splits.prediction_indices[positions]], predictions.scores
    expected = REFERENCE_METRICS[metric_name](
        y_true, predictions.values[0, positions], None if scores is None else scores[0, positions]
    )
    table = FoldScorer(METRICS[metric_name], predictions, rows).build_table()
    assert table.validation[0] == pytest.approx(expected, rel=1e-6)


def test_baseline_predicts_the_weighted_mean_and_the_heaviest_class():
    y, weights = np.arange(40) % 4 // 3, np.where(np.arange(40) % 4 == 3, 9.0, 1.0)
    splits, x = SplitTable.from_splits(40, split_predefined(np.arange(40) // 20)), np.zeros((40, 1))
    for metric_name, rows, expected in (
        ("error", Rows(x, y, ("a", "b"), weights=weights), 0.25),
        ("mse", Rows(x, y.astype(float), weights=weights), 0.25 * 0.75),
    ):
        table = build_baseline_scorer(METRICS[metric_name], splits, rows).build_table()
        assert table.validation[0] == pytest.approx(expected)


@pytest.mark.parametrize("metric_name", ["mse", "r2"])
@pytest.mark.parametrize("folds", [split_kfold(200, 5, 8, 0), split_holdout(200, 0.2, 40, 0)])
def test_standard_error_under_repeats_matches_the_sampling_deviation(metric_name, folds):
    splits, rng = SplitTable.from_splits(200, folds), np.random.default_rng(0)
    predictions = OutOfFoldPredictions.allocate(splits, 1, 0, False)
    predictions.done_mask[:], tables = True, []
    for y_pred, noise in rng.normal(size=(200, 2, 200)):
        predictions.values[0] = y_pred[splits.prediction_indices]
        rows = Rows(np.zeros((200, 1)), y_pred + noise)
        tables.append(FoldScorer(METRICS[metric_name], predictions, rows).build_table())
    expected = np.std([table.validation for table in tables])
    assert np.mean([table.se for table in tables]) == pytest.approx(expected, rel=0.15)


def test_r2_under_leave_one_out_is_pooled():
    y, _ = make_targets("r2", 40)
    rows, predictions = make_noisy_predictions(
        SplitTable.from_splits(40, split_leave_one_out(40)), y, 0, [0.5]
    )
    table = FoldScorer(METRICS["r2"], predictions, rows).build_table()
    assert table.validation[0] == pytest.approx(
        compute_reference_score("r2", predictions, y, list(range(40)))
    )
    assert 0 < table.se[0] < 0.3


@pytest.mark.parametrize("folds", [split_leave_one_out(90), split_holdout(90, 0.5, 1, 0)])
def test_leave_one_out_and_holdout_use_the_standard_error_over_rows(folds):
    y, _ = make_targets("mse", 90)
    splits = SplitTable.from_splits(90, folds)
    rows, predictions = make_noisy_predictions(splits, y, 0, [0.5])
    losses = (predictions.values[0] - y[splits.prediction_indices])[splits.validation_mask] ** 2
    table = FoldScorer(METRICS["mse"], predictions, rows).build_table()
    assert table.se[0] == pytest.approx(losses.std(ddof=1) / len(losses) ** 0.5)


def test_auc_skips_single_class_folds():
    y = np.array([0, 1] * 20 + [0] * 10)
    splits = SplitTable.from_splits(50, split_predefined(np.arange(50) // 20))
    rows, predictions = make_noisy_predictions(splits, y, 2, [1.0])
    masks = [splits.validation_mask & (splits.prediction_fold_indices == index) for index in (0, 1)]
    fold_aucs = [
        metrics.roc_auc_score(y[splits.prediction_indices[mask]], predictions.scores[0, mask, 1])
        for mask in masks
    ]
    table = FoldScorer(METRICS["auc"], predictions, rows).build_table()
    assert table.validation[0] == pytest.approx(np.mean(fold_aucs))
    assert np.isnan(table.fold_scores[0, 2])


def test_holdout_auc_standard_error_matches_its_sampling_deviation():
    y = np.arange(400) % 4 // 3
    splits = SplitTable.from_splits(400, split_holdout(400, 0.5, 1, 0, y))
    rows, predictions = make_noisy_predictions(splits, y, 2, [1.0] * 300)
    table = FoldScorer(METRICS["auc"], predictions, rows).build_table()
    assert table.se.mean() == pytest.approx(table.validation.std(), rel=0.15)


def test_selection_breaks_ties_by_complexity_and_skips_ineligible_candidates():
    y = np.zeros(40)
    splits = SplitTable.from_splits(40, split_predefined(np.arange(40) // 10))
    rows, predictions = make_noisy_predictions(splits, y, 0, [0] * 6)
    fold_errors = [[3, 3, 3, 3], [1.2] * 4, [0.5, 1.5, 0.5, 1.5], [1.5, 0.5, 1.5, 0.5], [0] * 4, [0] * 4]
    predictions.values[:] = np.array(fold_errors)[:, splits.prediction_fold_indices]
    predictions.converged[4, 2] = predictions.done_mask[5, 3] = False
    table = FoldScorer(METRICS["mae"], predictions, rows).build_table()
    assert table.select_candidate("best", int) == 2
    assert table.select_candidate("best", lambda index: -index) == 3
    assert table.select_candidate("one-se", int) == 1


def test_metric_lookup_ignores_case_and_separators():
    assert get_metric("Log_Loss") is get_metric("log loss") is METRICS["log-loss"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric_name", ["mse", "rmse", "mae", "r2"])
def test_overflowing_score_is_nan(metric_name):
    y_true = np.array([-1e308, 1e308])
    assert np.isnan(METRICS[metric_name].score_predictions(Rows(np.zeros((len(y_true), 0)), y_true), -y_true))
