"""PCA by Lanczos iteration, on the scatter matrix and on the data, compared with a full SVD."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from hpcval.engine.preprocessing import reduction


@pytest.fixture(params=["scatter", "data"], autouse=True)
def lower_size_limits(request, monkeypatch):
    monkeypatch.setattr(reduction, "MAX_FULL_SPECTRUM_SIZE", 0)
    if request.param == "data":
        monkeypatch.setattr(reduction, "MAX_SCATTER_SIZE_PER_COMPONENT", 0)


@pytest.mark.parametrize("shape", [(110, 200), (200, 110)])
@pytest.mark.parametrize("to_matrix", [np.array, csr_array])
@pytest.mark.parametrize(("rank", "scale"), [(110, 1), (110, 1e-20), (3, 1), (0, 1)])
def test_loadings_equal_the_svd_and_are_reproducible(shape, to_matrix, rank, scale):
    rng = np.random.default_rng(0)
    x = scale * rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    loadings = reduction.fit_pca(to_matrix(x), 5)["loadings"]
    right_vectors = np.linalg.svd(x - x.mean(axis=0))[2][:5]
    np.testing.assert_allclose(np.abs(right_vectors @ loadings), np.diag(np.arange(5) < rank), atol=1e-9)
    np.testing.assert_array_equal(reduction.fit_pca(to_matrix(x), 5)["loadings"], loadings)


def test_repeated_eigenvalues_are_all_found():
    x = np.vstack([np.diag(np.r_[5, 5, 5, 5, np.linspace(4, 1, 116)])] * 2) * np.repeat([1, -1], 120)[:, None]
    np.testing.assert_allclose(np.linalg.norm(x @ reduction.fit_pca(x, 4)["loadings"], axis=0), 50**0.5)
