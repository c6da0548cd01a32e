"""Patches that are cut on demand, against slices of the padded image."""

import numpy as np

from hpcval.engine.patches import PatchMatrix, get_centre_pixels
from hpcval.engine.preprocessing import apply_preprocessing, fit_preprocessing
from hpcval.engine.rows import Rows, stack_rows

IMAGE = np.random.default_rng(0).normal(size=(9, 11, 3))
PIXELS = IMAGE.reshape(-1, 3)
PADDED = np.pad(IMAGE, ((2, 2), (2, 2), (0, 0)), constant_values=np.nan)
EXPECTED = np.array([PADDED[row : row + 5, column : column + 5].ravel() for row, column in np.ndindex(9, 11)])


def cut_patches(centre_indices):
    return PatchMatrix.from_centres(np.array(centre_indices), (9, 11), 5, PIXELS.__getitem__)


def test_patches_equal_slices_of_the_image():
    np.testing.assert_array_equal(PatchMatrix.from_padded_image(PADDED, 5).toarray(), EXPECTED)
    patches = stack_rows(cut_patches([0, 10, 11, 50])[1:], cut_patches([98]))
    np.testing.assert_array_equal(patches.toarray(), EXPECTED[[10, 11, 50, 98]])
    np.testing.assert_array_equal(get_centre_pixels(patches), PIXELS[[10, 11, 50, 98]])


def test_overlapping_patches_share_their_pixels():
    assert len(cut_patches([49, 50]).pixels) == 5 * 6


def test_preprocessing_is_fitted_on_the_training_centres_alone():
    params, indices = {"scale": "standard", "reduce": "pca", "components": 2}, np.arange(0, 99, 7)
    fitted, train = fit_preprocessing(Rows(cut_patches(range(99)), np.zeros(99)).take(indices), params)
    np.testing.assert_equal(fitted, fit_preprocessing(Rows(PIXELS[indices], np.zeros(15)), params)[0])
    expected = apply_preprocessing(fitted, EXPECTED[indices].reshape(-1, 3)).reshape(15, -1)
    np.testing.assert_allclose(train.x.toarray(), expected)
