"""Proposals for wider continuous ranges and default search spaces."""

import numpy as np
import pytest

from hpcval.batch.analysis.range_edges import propose_wider_space
from tests.runs import run_batch, write_run

X = np.random.default_rng(0).normal(size=(60, 1)).round(3)
SVR = '[validation]\nfolds = 3\n[[model]]\nfamily = "svm"\nepsilon = 0.01\n'
RANDOM_SEARCH = '\n[search]\nmethod = "random"\ncandidates = 40'


@pytest.mark.parametrize(
    ("text", "expected_lines"),
    [
        ("tune = true\ngamma = 5e-5", ["C = [0.125, 0.5, 2.0, 8.0, 32.0, 128.0, 512.0, 2048.0, 23200.0]"]),
        ("C = { log_uniform = [1e-4, 1.0] }" + RANDOM_SEARCH, ["C = { log_uniform = [0.0001, 10.0] }"]),
        ("C = { log_uniform = [1.0, 1.01] }" + RANDOM_SEARCH, []),
    ],
    ids=["default path", "range", "range without effect"],
)
def test_edge_counts_only_if_the_interior_is_worse(tmp_path, text, expected_lines):
    results = run_batch(write_run(tmp_path, SVR + text, (X, X[:, 0])))
    changes = propose_wider_space(results, results.selected_index)
    assert [change.toml_line for change in changes] == expected_lines
