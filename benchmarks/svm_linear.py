"""The linear kernel on all of a9a, against LIBLINEAR."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from benchmarks.datasets import load_reference_data
from benchmarks.measurement import Measurement
from benchmarks.run_files import NO_SCALING
from benchmarks.svm_grid import FOLD_COUNT, SvmGrid
from benchmarks.timing import time_call

C_VALUES = [2.0**exponent for exponent in range(-5, 6, 2)]


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    """Neither side scales the binary features. Errors differ because LIBLINEAR penalises the intercept."""
    x, y = load_reference_data("a9a.xz")
    grid = SvmGrid("a9a", (x, y), "linear", c_values=C_VALUES, gamma_values=[1.0])
    seconds, results = grid.time_hpcval(NO_SCALING)
    splits = grid.build_splits()[: FOLD_COUNT if full else 2]
    estimator = LinearSVC(loss="hinge", max_iter=10**7, random_state=0)
    search = GridSearchCV(estimator, {"C": C_VALUES}, cv=splits, refit=False)
    peer_seconds, _ = time_call(lambda: search.fit(csr_matrix(x), y))
    errors = grid.get_fold_scores(results)[:, 0, : len(splits)].mean(axis=1)
    peer_errors = 1 - search.cv_results_["mean_test_score"]
    yield Measurement(
        "Linear kernel on a9a, 6 values of C",
        seconds,
        f"GridSearchCV on LinearSVC (from {len(splits)} of {FOLD_COUNT} folds)",
        peer_seconds * FOLD_COUNT / len(splits),
        "2x",
        f"errors within {np.abs(errors - peer_errors).max():.2%}",
    )
