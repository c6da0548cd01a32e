"""Bootstrap samples and the out-of-bag error."""

import numpy as np

from hpcval.engine.rows import Array, Rows


def draw_bag_seeds(seed: int, bag_count: int) -> list[int]:
    """Return the seeds that scikit-learn gives a forest's trees. A larger `bag_count` extends the list."""
    rng = np.random.RandomState(seed)
    return [int(rng.randint(np.iinfo(np.int32).max)) for _ in range(bag_count)]


def draw_bootstrap_counts(rows: Rows, seed: int) -> Array:
    """Return how often each row occurs in a bootstrap sample, shape (row_count,).

    Whole groups are drawn, so that no group is both in-bag and out-of-bag.
    """
    if rows.groups is None:
        return _draw_counts(len(rows), seed)
    unique_groups, group_indices = np.unique(rows.groups, return_inverse=True)
    counts: Array = _draw_counts(len(unique_groups), seed)[group_indices]
    return counts


def _draw_counts(size: int, seed: int) -> Array:
    return np.bincount(np.random.RandomState(seed).randint(0, size, size), minlength=size)


class OutOfBagAccumulator:
    """For each training row, the summed outputs of the models for which it was out-of-bag."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.output_sums = np.zeros((len(rows), max(1, len(rows.classes))))
        self.model_counts = np.zeros(len(rows), int)

    def add_outputs(self, oob_indices: Array, outputs: Array) -> None:
        """Add one model's `outputs`, shape (len(oob_indices), output_count)."""
        self.output_sums[oob_indices] += outputs
        self.model_counts[oob_indices] += 1

    def build_note(self) -> dict[str, float]:
        """Return the error rate or mean squared error over the rows that were out-of-bag at least once."""
        oob_mask = self.model_counts > 0
        if not oob_mask.any():
            return {}
        output_sums, y_true = self.output_sums[oob_mask], self.rows.y[oob_mask]
        if self.rows.classes:
            errors = output_sums.argmax(axis=1) != y_true
        else:
            errors = (output_sums[:, 0] / self.model_counts[oob_mask] - y_true) ** 2
        return {"out_of_bag": float(errors.mean())}
