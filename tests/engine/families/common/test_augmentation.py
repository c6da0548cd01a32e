import numpy as np
import pytest

from hpcval.engine.families.common.networks.augmentation import augment_batch


def test_signals_shift_circularly_by_every_allowed_offset():
    augmented = augment_batch(np.tile(np.arange(9.0), (200, 1)), {"shift": 2}, np.random.default_rng(0))
    expected = {tuple(np.roll(np.arange(9.0), offset)) for offset in range(-2, 3)}
    assert {tuple(row) for row in augmented} == expected


def test_images_shift_and_flip_with_their_channels():
    image = np.arange(40.0).reshape(4, 5, 2)
    params = {"shift": 1, "flip": True, "image": [4, 5, 2], "edges": "repeat"}
    augmented = augment_batch(np.tile(image.ravel(), (400, 1)), params, np.random.default_rng(0))
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge")
    windows = [padded[i : i + 4, j : j + 5] for i in range(3) for j in range(3)]
    expected = {tuple(window[:, ::step].ravel()) for window in windows for step in (1, -1)}
    assert {tuple(row) for row in augmented} == expected


def test_zoom_changes_the_slope_of_a_ramp():
    augmented = augment_batch(
        np.tile(np.arange(-10.0, 11), (300, 1)), {"zoom": 0.2}, np.random.default_rng(0)
    )
    slopes = augmented[:, 11]
    np.testing.assert_allclose(augmented[:, 6:15], np.outer(slopes, np.arange(-4, 5)), atol=1e-12)
    assert [min(1 / slopes), max(1 / slopes)] == pytest.approx([0.8, 1.2], abs=0.01)
