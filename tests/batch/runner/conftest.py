"""Fixtures for the tests of the runner."""

import pytest

from hpcval.batch.runner import evaluation
from hpcval.batch.runner.tasks import build_task


@pytest.fixture
def evaluation_counts(monkeypatch):
    """The number of evaluations in each task that the runner has built."""
    counts = []

    def build_counted_task(spec, batch):
        counts.append(len(batch.candidate_indices) * len(batch.fold_indices))
        return build_task(spec, batch)

    monkeypatch.setattr(evaluation, "build_task", build_counted_task)
    return counts
