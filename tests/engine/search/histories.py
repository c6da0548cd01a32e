"""Synthetic search histories."""

from hpcval.engine.scoring.metrics import METRICS
from hpcval.engine.search.space import SearchPoint
from hpcval.engine.search.strategy import SearchHistory
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.splitting.splitters import split_kfold
from tests.engine.scoring.noisy_predictions import make_noisy_predictions, make_targets


def make_history(noise_levels):
    """Return a 10-fold regression history in which every evaluation is stored."""
    y, _ = make_targets("mse", 1000)
    splits = SplitTable.from_splits(1000, split_kfold(1000, 10, 1, 0))
    rows, predictions = make_noisy_predictions(splits, y, 0, noise_levels)
    points = [SearchPoint({"noise": noise_level}, {}) for noise_level in noise_levels]
    return SearchHistory(METRICS["mse"], rows, points, predictions)
