"""Spatial block cross-validation."""

import numpy as np
import pytest

from hpcval.engine.errors import InputError
from hpcval.engine.splitting.spatial import (
    assign_blocks,
    compute_default_block,
    split_block_holdout,
    split_block_kfold,
)


def make_spatial_data(seed):
    """Return uniform random coordinates, and classes that are constant on Voronoi cells."""
    rng = np.random.default_rng(seed)
    coordinates, centres = rng.uniform(-50, 50, (900, 2)), rng.uniform(-50, 50, (24, 2))
    return coordinates, np.linalg.norm(coordinates[:, None] - centres, axis=2).argmin(axis=1) % 4


@pytest.mark.parametrize("seed", range(4))
def test_blocks_are_not_divided_and_the_buffer_is_exact(seed):
    coordinates, y = make_spatial_data(seed)
    folds = split_block_kfold(coordinates, y, 5, 10, 2.5, seed)
    assert sorted(np.concatenate([fold.validation_indices for fold in folds])) == list(range(len(y)))
    block_indices = assign_blocks(coordinates, 10)
    for split in [*folds, split_block_holdout(coordinates, None, 0.3, 10, 2.5, seed)]:
        other_indices = np.setdiff1d(np.arange(len(y)), split.validation_indices)
        assert not set(block_indices[split.validation_indices]) & set(block_indices[other_indices])
        offsets = coordinates[other_indices, None] - coordinates[split.validation_indices]
        distances = np.abs(offsets).max(axis=2).min(axis=1)
        assert split.unused_indices.tolist() == other_indices[distances <= 2.5].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_block_splits_are_stratified(seed):
    coordinates, y = make_spatial_data(seed)
    for fold in split_block_kfold(coordinates, y, 5, 10, 0, seed):
        assert np.bincount(y[fold.validation_indices]) / np.bincount(y) == pytest.approx(0.2, abs=0.05)
    holdout = split_block_holdout(coordinates, y, 0.3, 10, 0, seed)
    assert np.bincount(y[holdout.validation_indices]) / np.bincount(y) == pytest.approx(0.3, abs=0.05)


def test_seed_determines_the_folds():
    coordinates, y = make_spatial_data(0)
    first, same_seed, other_seed = (
        split_block_kfold(coordinates, y, 5, 10, 1, seed)[0].validation_indices.tolist() for seed in (1, 1, 2)
    )
    assert first == same_seed != other_seed


def test_training_and_validation_sets_are_never_empty():
    coordinates = np.repeat([[0.0, 0], [0, 10], [0, 20]], [100, 1, 1], axis=0)
    folds = split_block_kfold(coordinates, None, 3, 5, 1, 0)
    assert sorted(len(fold.validation_indices) for fold in folds) == [1, 1, 100]
    for fraction in (0.001, 0.999):
        holdout = split_block_holdout(coordinates, None, fraction, 5, 1, 0)
        assert 0 < len(holdout.validation_indices) < len(coordinates)
    with pytest.raises(InputError, match=r"too few for 4 parts.*smaller `block`"):
        split_block_kfold(coordinates, None, 4, 5, 1, 0)
    with pytest.raises(InputError, match="smaller `buffer`"):
        split_block_kfold(coordinates, None, 3, 5, 100, 0)


def test_default_block_size_and_buffer_width():
    assert compute_default_block(np.argwhere(np.ones((145, 145))).astype(float)) == (15, 3)
    assert compute_default_block(np.argwhere(np.ones((8, 8))).astype(float)) == (2, 1)
    assert min(compute_default_block(np.zeros((5, 2)))) > 0
    site = make_spatial_data(0)[0] / 1000
    distant_sites = np.vstack([site, site + 40])
    block_size, buffer_width = compute_default_block(distant_sites)
    assert assign_blocks(distant_sites, block_size).max() >= 40
    assert 0 < buffer_width < block_size
