"""A linear regression problem with known theory, for the tests of studies."""

import numpy as np

LINEAR_TABLE = '[[model]]\nfamily = "linear"\n'


def make_linear_data(row_count, feature_count, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, feature_count))
    return {"x": x, "y": x.sum(axis=1) / np.sqrt(feature_count) + noise * rng.normal(size=row_count)}
