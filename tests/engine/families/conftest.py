import numpy as np
import pytest

from hpcval.engine.rows import Rows


@pytest.fixture(scope="session")
def make_rows():
    """Return a factory of seeded rows with a noisy nonlinear target; `class_count=0` gives regression."""

    def make_rows(class_count=3, row_count=120, feature_count=6, seed=0, sample_weight=None, groups=None):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(row_count, feature_count))
        signal = x[:, 0] + x[:, 1] ** 2 / 2 + 0.3 * rng.normal(size=row_count)
        if class_count:
            y = np.digitize(signal, np.quantile(signal, np.arange(1, class_count) / class_count)).astype(
                np.int32
            )
        else:
            y = 10 + 3 * signal
        return Rows(x, y, tuple("abcdefgh"[:class_count]), weights=sample_weight, groups=groups)

    return make_rows


@pytest.fixture(scope="session")
def resolve_params():
    """Return a function that fills in a family's default hyperparameters, as the planner does."""

    def resolve_params(family, rows, **params):
        for setting in family.settings:
            if setting.default is not None and setting.is_applicable(params | {"task": rows.task}):
                params.setdefault(setting.name, setting.default)
        (resolved,) = family.resolve_params(params, rows, lambda: rows)
        return resolved

    return resolve_params
