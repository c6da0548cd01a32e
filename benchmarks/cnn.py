"""A CNN grid against skorch under GridSearchCV, with equal initial weights, optimiser, batches and folds."""

import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.learners import PYTHON_PEER_HEADER, Workload, compare_workload
from benchmarks.measurement import Measurement
from benchmarks.paths import get_reference_path

LEARNING_RATES, EPOCH_COUNTS = [0.003, 0.01], [2, 4, 6, 8, 10, 12]
MODEL_TOML = f"""family = "cnn"
preprocess = {{ scale = "none" }}
channels = 16
depth = 2
pooling = "max"
rate = {LEARNING_RATES}
averaging = 0
epochs = {EPOCH_COUNTS}"""
SKORCH_SCRIPT = f"""
import torch
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from skorch import NeuralNetClassifier
from torch import nn

class Network(nn.Sequential):
    def __init__(self):
        torch.manual_seed(int(np.random.default_rng([0, 0, 0]).integers(2**63)))  # hpcval's initial weights
        first, second = nn.Conv1d(1, 16, 5, 1, 2), nn.Conv1d(16, 16, 5, 2, 2)
        nn.init.kaiming_normal_(first.weight)
        nn.init.kaiming_normal_(second.weight)
        super().__init__(
            first, nn.ReLU(), second, nn.ReLU(),
            nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(16, 10),
        )
        nn.init.zeros_(self[-1].weight)

class Loader(torch.utils.data.DataLoader):
    def __init__(self, dataset, batch_size):
        super().__init__(dataset, batch_size, sampler=list(range(len(dataset))))
        self.epoch = 0

    def __iter__(self):
        self.epoch += 1  # hpcval's order of rows
        self.sampler[:] = np.random.default_rng([0, 0, self.epoch]).permutation(len(self.dataset)).tolist()
        return super().__iter__()

torch.set_num_threads(1)
network = NeuralNetClassifier(
    Network, criterion=nn.CrossEntropyLoss, optimizer=torch.optim.Adam, batch_size=64,
    iterator_train=Loader, train_split=None, callbacks="disable", verbose=0,
)
grid = {{"lr": {LEARNING_RATES}, "max_epochs": {EPOCH_COUNTS}}}
search = GridSearchCV(network, grid, cv=PredefinedSplit(folds)).fit(x[:, None].astype(np.float32), y)
print(*1 - search.cv_results_["mean_test_score"])
"""


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    digits = np.load(get_reference_path("mnist1d.npz"))
    workload = Workload(
        f"CNNs on MNIST-1D: {len(LEARNING_RATES)} learning rates x {len(EPOCH_COUNTS)} epoch counts",
        (digits["x"], digits["y"]),
        MODEL_TOML,
        "skorch under GridSearchCV",
        [sys.executable, "-c", PYTHON_PEER_HEADER + SKORCH_SCRIPT],
        [str(max(EPOCH_COUNTS))],
        "2x",
        5 if full else 2,
    )
    yield compare_workload(workload, 3 if full else 1)
