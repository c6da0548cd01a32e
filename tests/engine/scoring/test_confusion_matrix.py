"""Scores derived from the confusion matrix against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix


def test_confusion_matrix_scores_match_sklearn():
    y_true, y_pred = np.random.default_rng(0).integers(4, size=(2, 300))
    y_pred = np.where(np.arange(300) % 3, y_true, y_pred)
    matrix = ConfusionMatrix("abcd", metrics.confusion_matrix(y_true, y_pred))
    expected = metrics.precision_recall_fscore_support(y_true, y_pred, average=None)
    np.testing.assert_allclose([matrix.precision, matrix.recall, matrix.f1, matrix.support], expected)
    assert matrix.overall_accuracy == pytest.approx(metrics.accuracy_score(y_true, y_pred))
    assert matrix.average_accuracy == pytest.approx(metrics.balanced_accuracy_score(y_true, y_pred))
    assert matrix.kappa == pytest.approx(metrics.cohen_kappa_score(y_true, y_pred))
