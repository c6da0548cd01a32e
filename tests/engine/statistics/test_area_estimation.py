import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import binomtest

from hpcval.engine.statistics.area_estimation import estimate_class_areas


def test_worked_example_of_olofsson_2014():
    """Section 5 of the paper, whose matrix has the mapped class in its rows. A pixel is 0.09 ha."""
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]).T
    estimate = estimate_class_areas(counts, 0.09 * np.array([200_000, 150_000, 3_200_000, 6_450_000]))
    assert_allclose(estimate.areas, [21_158, 11_686, 285_770, 581_386], atol=0.5)
    assert_allclose((estimate.high - estimate.low) / 2, [6_158, 3_756, 15_510, 16_282], atol=1)


def test_intervals_cover_the_true_areas_where_pixel_counts_do_not():
    rng, mapped_areas = np.random.default_rng(0), np.array([100.0, 300, 600])
    true_fractions = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.1, 0.05, 0.85]])
    true_areas = mapped_areas @ true_fractions
    for draw_sample_sizes in (lambda: [150] * 3, lambda: rng.multinomial(500, mapped_areas / 1000)):
        estimates = [
            estimate_class_areas(rng.multinomial(draw_sample_sizes(), true_fractions).T, mapped_areas)
            for _ in range(1000)
        ]
        areas, _, low, high = np.moveaxis(estimates, 1, 0)
        assert_allclose(areas.mean(axis=0), true_areas, rtol=0.01)
        assert_allclose(((low <= true_areas) & (true_areas <= high)).mean(axis=0), 0.95, atol=0.025)


def test_unsampled_stratum_widens_every_interval():
    counts = np.array([[10, 0, 0], [0, 10, 1], [0, 0, 0]])
    estimate = estimate_class_areas(counts, np.array([50.0, 40, 10]), np.array([1, 0, 0]))
    limit = binomtest(0, 10).proportion_ci().high
    assert_allclose(estimate.areas, [51, 40, 10])
    assert_allclose(estimate.low, [51 - 50 * limit, 40 - 40 * limit, 0])
    assert_allclose(estimate.high, [61 + 40 * limit, 50 + 50 * limit, 10 + 50 * limit])


def test_intervals_cover_the_areas_of_a_map_whose_errors_the_sample_often_lacks():
    rng, mapped_areas = np.random.default_rng(0), np.array([100.0, 900])
    true_fractions = np.array([[0.99, 0.01], [0.005, 0.995]])
    samples = [rng.multinomial([20, 180], true_fractions).T for _ in range(500)]
    _, _, low, high = np.moveaxis([estimate_class_areas(counts, mapped_areas) for counts in samples], 1, 0)
    true_areas = mapped_areas @ true_fractions
    assert ((low <= true_areas) & (true_areas <= high)).mean() > 0.95
