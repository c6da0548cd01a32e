"""Attribute profiles against their definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.decomposition import PCA

from hpcval.engine.preprocessing.attribute_profiles import (
    LEVELS_PER_DEVIATION,
    compute_attribute_profile,
    fit_image_pca,
    quantise_component,
)


def compute_reference_opening(image, criterion):
    """Threshold decomposition: add one level to a pixel for each enclosing region that meets `criterion`."""
    result = np.full_like(image, image.min())
    for level in range(int(image.min()) + 1, int(image.max()) + 1):
        regions, region_count = ndimage.label(image >= level)
        for region in range(1, region_count + 1):
            result[regions == region] += criterion(image[regions == region])
    return result


@pytest.mark.parametrize("seed", range(3))
def test_attribute_profile_matches_threshold_decomposition(seed):
    image = np.random.default_rng(seed).integers(0, 7, (12, 15)).astype(float)
    criteria = [
        lambda region: len(region) >= 3,
        lambda region: len(region) >= 20,
        lambda region: region.std() >= 0.77,
    ]
    openings = [compute_reference_opening(image, criterion) for criterion in criteria]
    closings = [-compute_reference_opening(-image, criterion) for criterion in criteria]
    actual = list(compute_attribute_profile(image, False, [3, 20], [0.77 / LEVELS_PER_DEVIATION]))
    assert_array_equal(actual, [image, *openings, *closings])


def test_self_dual_profile_filters_bright_and_dark_regions_symmetrically():
    image = np.zeros((12, 12))
    image[2:9, 2:9], image[3, 3], image[5:7, 5:7] = 5, 9, 1
    planes = list(compute_attribute_profile(image, True, [2, 5], []))
    _, area_2_plane, area_5_plane = planes
    assert_array_equal(area_2_plane, np.minimum(image, 5))
    assert_array_equal(area_5_plane, np.where(image > 0, 5.0, 0))
    assert_array_equal(list(compute_attribute_profile(-image, True, [2, 5], [])), -np.array(planes))


def test_no_data_pixels_belong_to_no_region():
    image = np.full((6, 6), 5.0)
    image[:, 3:], image[2, 2], image[4, 2] = np.nan, 9, 1
    _, opening, closing = compute_attribute_profile(image, False, [3], [])
    assert (opening[2, 2], opening[4, 2], closing[2, 2], closing[4, 2]) == (5, 1, 9, 5)


def test_image_pca_matches_sklearn():
    rng = np.random.default_rng(0)
    pixels = 1e6 + rng.normal(size=(500, 5)) @ rng.normal(size=(5, 5))
    fitted = fit_image_pca([np.full((3, 5), np.nan), *np.array_split(pixels, 7)])
    expected = PCA(3, whiten=True, svd_solver="full").fit_transform(pixels) * np.sqrt(500 / 499)
    levels = np.column_stack([quantise_component(fitted, pixels, index) for index in range(3)])
    assert_allclose(levels, expected * LEVELS_PER_DEVIATION, atol=0.501)
