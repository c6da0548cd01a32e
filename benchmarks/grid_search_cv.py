"""hpcval.GridSearchCV against scikit-learn's, on a scaler and an SVC with grid.py's grid."""

from collections.abc import Iterator

import numpy as np
from sklearn import model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import hpcval
from benchmarks.datasets import load_reference_data
from benchmarks.measurement import Measurement
from benchmarks.svm_grid import FOLD_COUNT, STANDARD_C_VALUES, STANDARD_GAMMA_VALUES
from benchmarks.timing import time_call

GRID = {"svc__C": STANDARD_C_VALUES, "svc__gamma": STANDARD_GAMMA_VALUES}


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    """Unless `full`, the peer fits every ninth candidate on one fold, which covers each C and each gamma."""
    x, y = load_reference_data("satimage")
    pipeline = make_pipeline(MinMaxScaler((-1, 1)), SVC())
    splits = list(model_selection.StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0).split(x, y))
    search = hpcval.GridSearchCV(pipeline, GRID, cv=splits)
    seconds, _ = time_call(lambda: search.fit(x, y))
    sample, peer_splits = (slice(None), splits) if full else (slice(None, None, 9), splits[:1])
    candidates = search.cv_results_["params"]
    peer_grid = [{name: [value] for name, value in params.items()} for params in candidates[sample]]
    peer = model_selection.GridSearchCV(pipeline, peer_grid, cv=peer_splits, refit=False)
    peer_seconds, _ = time_call(lambda: peer.fit(x, y))
    score_names = [f"split{index}_test_score" for index in range(len(peer_splits))]
    differences = [search.cv_results_[name][sample] - peer.cv_results_[name] for name in score_names]
    fit_count, peer_fit_count = len(candidates) * FOLD_COUNT, len(peer_grid) * len(peer_splits)
    yield Measurement(
        "hpcval.GridSearchCV, scaler and SVC on satimage, 110 candidates",
        seconds,
        f"GridSearchCV (from {peer_fit_count} of {fit_count} fits)",
        peer_seconds * fit_count / peer_fit_count,
        "30x",
        f"accuracies within {np.abs(differences).max():.2%}",
    )
