"""An estimator that blocks partway through a run, so that tests can act at a known point."""

import os
import time
from pathlib import Path

import numpy as np

UNBLOCKED_FIT_COUNT = 4
fit_count = 0


class BlockingEstimator:
    """A nearest shrunken centroid classifier.

    After UNBLOCKED_FIT_COUNT fits, a process blocks while the file $BLOCK_FILE exists, and creates
    $BLOCK_FILE.<pid>.blocked. Each fit appends a line to $BLOCK_FILE.fits.
    """

    def __init__(self, shrink=0.0):
        self.shrink = shrink

    def get_params(self, deep=True):
        return {"shrink": self.shrink}

    def fit(self, x, y):
        global fit_count
        fit_count += 1
        if block_file := os.environ.get("BLOCK_FILE"):
            while fit_count > UNBLOCKED_FIT_COUNT and Path(block_file).exists():
                Path(f"{block_file}.{os.getpid()}.blocked").touch()
                time.sleep(0.05)
            with Path(f"{block_file}.fits").open("a") as log:
                log.write("fit\n")
        centroids = np.array([x[y == label].mean(axis=0) for label in np.unique(y)])
        self.centroids = np.sign(centroids) * np.maximum(np.abs(centroids) - self.shrink, 0)
        return self

    def predict(self, x):
        return np.linalg.norm(x[:, None] - self.centroids, axis=2).argmin(axis=1)
