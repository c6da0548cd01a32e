"""Seeded synthetic problems, and helpers that train on them."""

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.rows import Rows
from hpcval.engine.splitting.folds import Fold

KERNELS = ("linear", "polynomial", "rbf", "sigmoid")
FORMULATIONS = ("c-svc", "nu-svc", "one-class", "epsilon-svr", "nu-svr")


def make_params(formulation="c-svc", **overrides):
    defaults = {
        "kernel": "rbf",
        "formulation": {"nu-svc": "nu", "nu-svr": "nu", "one-class": "one-class"}.get(formulation, "c"),
        "C": 1.0,
        "nu": 0.4,
        "epsilon": 0.1,
        "tolerance": 1e-3,
    }
    return defaults | overrides


def make_labelled_rows(x, labels, weights=None):
    classes, y = np.unique(labels, return_inverse=True)
    return Rows(x, y.astype(np.int32), tuple(f"{label:g}" for label in classes), weights=weights)


def make_problem(
    formulation="c-svc", row_count=200, feature_count=5, class_count=2, seed=0, with_weights=False
):
    rng = np.random.default_rng(seed)
    y = rng.permutation(row_count) % class_count
    class_means = rng.normal(size=(class_count, feature_count)) * 2 / feature_count**0.5
    x = (class_means[y] + rng.normal(size=(row_count, feature_count))) / 2
    weights = rng.uniform(0.5, 2, row_count) if with_weights else None
    if formulation.endswith("svr"):
        return Rows(x, np.sin(2 * x[:, 0]) + x[:, -1] + 0.2 * rng.normal(size=row_count), weights=weights)
    return make_labelled_rows(x, y, weights)


def make_fold(rows, validation_count=50):
    return Fold(rows.take(np.arange(validation_count, len(rows))), rows.x[:validation_count])


def fit_svm_model(rows, params):
    model = SvmFamily().fit(rows, params, TaskContext())
    assert model.converged
    return SvmModel.from_arrays(model.arrays)


def fit_and_predict(train, params, x, with_scores=False):
    family = SvmFamily()
    return family.predict(family.fit(train, params, TaskContext()), params, x, TaskContext(), with_scores)
