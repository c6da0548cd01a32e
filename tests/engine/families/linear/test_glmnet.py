"""Regularisation paths, compared with glmnet's."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hpcval.engine.context import TaskContext
from hpcval.engine.splitting.folds import Fold
from tests.engine.families.linear.helpers import LINEAR, make_count_rows, make_linear_rows

R_SCRIPT = """
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
table <- as.matrix(read.table("rows.txt"))
x <- table[, -(1:2)]
fit <- glmnet(x, table[, 1], arguments[1], table[, 2], alpha = as.numeric(arguments[2]),
              lambda = scan("lambdas.txt"), standardize = FALSE, thresh = 1e-16, maxit = 1e7)
writeBin(as.vector(predict(fit, x, type = "response")), "predictions.bin")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "class_count", "l1_ratio"),
    [("gaussian", 0, 1), ("binomial", 2, 0.5), ("multinomial", 3, 0.5), ("poisson", 0, 1)],
)
def test_weighted_wide_path_equals_glmnet(family, class_count, l1_ratio, require, tmp_path):
    require(shutil.which("Rscript"), "Rscript with glmnet")
    make_rows = make_count_rows if family == "poisson" else make_linear_rows
    rows = make_rows(row_count=60, feature_count=150, class_count=class_count, is_weighted=True)
    lambdas, params = np.logspace(0, -1, 6), {"penalty": "elastic", "l1_ratio": l1_ratio, "loss": family}
    np.savetxt(tmp_path / "rows.txt", np.column_stack([rows.y, rows.weights, rows.x]))
    np.savetxt(tmp_path / "lambdas.txt", lambdas)
    (tmp_path / "fit.R").write_text(R_SCRIPT)
    subprocess.run(["Rscript", "fit.R", family, str(l1_ratio)], cwd=tmp_path, check=True)
    expected = np.fromfile(tmp_path / "predictions.bin").reshape(len(lambdas), -1, len(rows))
    candidates = [params | {"lambda": lambda_} for lambda_ in lambdas]
    result = LINEAR.score(Fold(rows, rows.x), candidates, TaskContext(), True)
    actual = result.scores.swapaxes(1, 2)[:, -expected.shape[1] :] if class_count else result.values[:, None]
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
