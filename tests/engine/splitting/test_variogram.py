import numpy as np
import pytest
from scipy.signal import fftconvolve

from hpcval.engine.splitting.spatial import assign_blocks, compute_block_from_range
from hpcval.engine.splitting.variogram import estimate_range


def simulate_field(side, practical_range, feature_count, seed):
    """Return a Gaussian random field with the covariance exp(-3 (lag / practical_range)^2)."""
    offsets = np.arange(-practical_range, practical_range + 1)
    weights = np.exp(-6 * (offsets / practical_range) ** 2)
    kernel = np.outer(weights, weights)[..., None]
    noise = np.random.default_rng(seed).normal(size=(side + 2 * practical_range,) * 2 + (feature_count,))
    return fftconvolve(noise, kernel / np.linalg.norm(kernel), "valid", axes=(0, 1))


@pytest.mark.parametrize(("practical_range", "nugget"), [(6, 0), (20, 0), (20, 0.7)])
def test_range_of_a_gaussian_field_is_recovered(practical_range, nugget):
    rng = np.random.default_rng(1)
    rows, columns = np.divmod(rng.choice(200**2, 3000, replace=False), 200)
    x = simulate_field(200, practical_range, 5, 0)[rows, columns] + rng.normal(0, nugget, (3000, 5))
    x[::10, 0] = np.nan
    assert estimate_range(30.0 * np.column_stack([rows, columns]), x) == pytest.approx(
        30 * practical_range, rel=0.2
    )


def test_range_of_an_exponential_field_is_recovered():
    rng = np.random.default_rng(0)
    coordinates = rng.uniform(0, 100, (900, 2))
    covariance = np.exp(-3 * np.linalg.norm(coordinates[:, None] - coordinates, axis=2) / 15)
    x = np.linalg.cholesky(covariance) @ rng.normal(size=(900, 9))
    assert estimate_range(coordinates, x) == pytest.approx(15, rel=0.25)


def test_noise_has_no_range_and_few_rows_have_no_estimate():
    rng = np.random.default_rng(0)
    coordinates, x = rng.uniform(size=(1000, 2)), rng.normal(size=(1000, 12))
    assert estimate_range(coordinates, x) == 0
    assert estimate_range(coordinates[:8], x[:8]) is None


def test_blocks_span_three_ranges_unless_too_few_remain():
    coordinates = np.argwhere(np.ones((100, 100))).astype(float)
    assert compute_block_from_range(coordinates, 5) == (15, 5)
    block_size, buffer_width = compute_block_from_range(coordinates, 60)
    assert assign_blocks(coordinates, block_size).max() + 1 >= 25
    assert 6 < buffer_width < block_size
