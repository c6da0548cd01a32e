import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from hpcval.engine.errors import InputError
from hpcval.engine.splitting import fields, spatial
from hpcval.engine.splitting.split_table import SplitTable


def extract_pixels(label_map):
    """Return the coordinates, class indices and field indices of the nonzero pixels."""
    coordinates, y = np.argwhere(label_map).astype(float), label_map[label_map > 0] - 1
    return coordinates, y, fields.assign_fields(coordinates, y)


def build_parcel_map(parcel_labels, side=12, margin=1):
    return np.kron(parcel_labels, np.pad(np.ones((side, side), int), (0, margin)))


@pytest.mark.parametrize("shape", [(1, 30), (30, 1), (40, 37)])
@pytest.mark.parametrize("class_count", [1, 2, 5])
def test_fields_equal_scipy_connected_components(shape, class_count):
    rng = np.random.default_rng(class_count)
    label_map = rng.integers(class_count + 1, size=shape)
    expected = np.zeros(shape, int)
    for label in range(1, class_count + 1):
        components, _ = ndimage.label(label_map == label, np.ones((3, 3)))
        expected += np.where(components, components + expected.max(), 0)
    coordinates, y, _ = extract_pixels(label_map)
    order = rng.permutation(len(y))
    actual = fields.assign_fields(coordinates[order] - 7, y[order])
    pairs = np.unique([actual, expected[label_map > 0][order]], axis=1)
    assert pairs.shape[1] == actual.max() + 1 == expected.max()


def test_folds_keep_fields_whole_balance_classes_and_apply_the_buffer():
    coordinates, y, field_indices = extract_pixels(build_parcel_map(np.arange(30).reshape(6, 5) % 3 + 1, 6))
    folds = fields.split_field_kfold(coordinates, y, 5, field_indices, 2, seed=0)
    assert sorted(np.concatenate([fold.validation_indices for fold in folds])) == list(range(len(y)))
    folds.append(fields.split_field_holdout(coordinates, y, 0.2, 3 * field_indices, 2, seed=0))
    table = SplitTable.from_splits(len(y), folds)
    for fold_index in range(len(table)):
        training, validation = table.get_training_indices(fold_index), folds[fold_index].validation_indices
        assert fields.count_pixels_in_trained_fields(field_indices, training, validation) == 0
        assert np.bincount(y[validation]).tolist() == [72, 72, 72]
        assert cdist(coordinates[training], coordinates[validation], "chebyshev").min() == 3


def test_coin_flip_labels_score_at_chance_where_blocks_are_optimistic():
    field_errors, block_errors = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        coordinates, y, field_indices = extract_pixels(build_parcel_map(rng.integers(1, 3, (6, 6))))
        x = rng.normal(size=(36, 4))[field_indices] + rng.normal(0, 0.05, (len(y), 4))
        block_size, buffer_width = spatial.compute_default_block(coordinates)
        assert fields.can_hold_out_fields(coordinates, y, field_indices, buffer_width)
        for errors, folds in [
            (field_errors, fields.split_field_kfold(coordinates, y, 5, field_indices, buffer_width, seed)),
            (block_errors, spatial.split_block_kfold(coordinates, y, 5, block_size, buffer_width, seed)),
        ]:
            table = SplitTable.from_splits(len(y), folds)
            for fold_index, fold in enumerate(folds):
                training, validation = table.get_training_indices(fold_index), fold.validation_indices
                model = KNeighborsClassifier(1).fit(x[training], y[training])
                errors.append(1 - model.score(x[validation], y[validation]))
    assert np.mean(field_errors) == pytest.approx(0.5, abs=0.07)
    assert np.mean(block_errors) < 0.2


@pytest.mark.parametrize(
    "label_map",
    [
        build_parcel_map(np.array([[1, 2], [2, 1]])),
        build_parcel_map(np.arange(1, 17).reshape(4, 4)),
        build_parcel_map(np.random.default_rng(0).integers(2, 4, (8, 8)), 5, 5).clip(1),
        np.random.default_rng(0).integers(1, 5, (60, 60)),
        build_parcel_map(np.random.default_rng(0).integers(1, 4, (20, 20)), 1, 4),
    ],
    ids=["few fields", "one field per class", "connected background", "interleaved", "point samples"],
)
def test_unsuitable_regions_are_not_held_out(label_map):
    coordinates, y, field_indices = extract_pixels(label_map)
    assert not fields.can_hold_out_fields(coordinates, y, field_indices, 2)


def test_more_folds_than_fields_are_refused():
    coordinates, y, field_indices = extract_pixels(build_parcel_map(np.array([[1, 2], [2, 1]])))
    with pytest.raises(InputError, match="at least 5 fields for 5 parts, and there are 4"):
        fields.split_field_kfold(coordinates, y, 5, field_indices, 0, seed=0)
