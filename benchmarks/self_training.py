"""Self-trained grids against scikit-learn's `SelfTrainingClassifier` under `GridSearchCV`.

Both take five rounds, on one thread and the same folds. The peer's pseudo-labels are permanent, and are
ranked across classes, so the errors are close but not equal.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC

import hpcval
from benchmarks.measurement import Measurement
from hpcval.engine.families.common.self_training import ROUND_COUNT

LABELLED_COUNT, TEST_COUNT, FEATURE_COUNT, CLASS_COUNT = 100, 5_000, 50, 4
LAMBDAS = np.geomspace(1e-3, 1, 6)
SVM_GRID = {"C": [1, 10], "gamma": [0.003, 0.01]}


class UncalibratedSVC(SVC):
    """Gives the peer the `predict_proba` that it requires, without the five extra fits of a calibration."""

    def predict_proba(self, x: Any) -> Any:
        return softmax(self.decision_function(x), axis=1)


def compare_grids(
    name: str, unlabelled_count: int, model: dict[str, Any], estimator: Any, peer_grid: dict[str, Any]
) -> Measurement:
    end = LABELLED_COUNT + unlabelled_count
    y = np.arange(end + TEST_COUNT) % CLASS_COUNT
    x = np.random.default_rng(0).normal(size=(len(y), FEATURE_COUNT))
    x += 3 * np.eye(CLASS_COUNT, FEATURE_COUNT)[y]
    x_labelled, y_labelled = x[:LABELLED_COUNT], y[:LABELLED_COUNT]
    folds = list(StratifiedKFold(5).split(x_labelled, y_labelled))
    options: dict[str, Any] = {"cv": folds, "preprocess": {"scale": "none"}, "resources": {"threads": 1}}
    # hpcval imports on first use, and the peer's imports are not timed either.
    hpcval.validate(x_labelled, y_labelled, model, **options)

    start_time = time.process_time()
    outcome = hpcval.validate(
        x_labelled, y_labelled, model | {"self_training": True}, x_unlabelled=x[LABELLED_COUNT:end], **options
    )
    seconds, start_time = time.process_time() - start_time, time.process_time()

    peer = SelfTrainingClassifier(
        estimator, criterion="k_best", k_best=unlabelled_count // ROUND_COUNT, max_iter=ROUND_COUNT
    )
    peer_folds = [(np.r_[train, LABELLED_COUNT:end], validation) for train, validation in folds]
    grid = {f"estimator__{key}": values for key, values in peer_grid.items()}
    search = GridSearchCV(peer, grid, cv=peer_folds)
    search.fit(x[:end], np.r_[y_labelled, np.full(unlabelled_count, -1)])
    peer_seconds = time.process_time() - start_time

    error, peer_error = (np.mean(result.predict(x[end:]) != y[end:]) for result in (outcome, search))
    return Measurement(
        f"Self-trained {name}, {LABELLED_COUNT} + {unlabelled_count:,} rows, 5 folds",
        seconds,
        "SelfTrainingClassifier",
        peer_seconds,
        agreement=f"test errors {error:.2%} and {peer_error:.2%}",
    )


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    yield compare_grids(
        f"logistic, {len(LAMBDAS)} lambdas",
        10_000,
        {"family": "linear", "lambda": LAMBDAS},
        LogisticRegression(),
        {"alpha": LAMBDAS * (LABELLED_COUNT + 10_000)},
    )
    yield compare_grids(
        "RBF SVM, 2 x 2 grid", 2_000, {"family": "svm"} | SVM_GRID, UncalibratedSVC(), SVM_GRID
    )
