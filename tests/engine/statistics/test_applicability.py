import numpy as np
import pytest
from matplotlib.cbook import boxplot_stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist

from hpcval.engine.context import TaskContext, WorkerGroup
from hpcval.engine.errors import InputError
from hpcval.engine.patches import PatchMatrix
from hpcval.engine.splitting.split_table import Split, SplitTable
from hpcval.engine.statistics.applicability import AreaOfApplicability, compute_feature_weights

ROW_COUNT = 120
SPLITS = SplitTable.from_splits(
    ROW_COUNT,
    [Split(np.arange(start, start + 35), np.arange(start + 35, start + 40)) for start in (0, 40, 80)],
)


@pytest.mark.parametrize("feature_count", [4, 45], ids=["tree", "matrix product"])
def test_index_and_threshold_follow_the_definition(feature_count):
    rng = np.random.default_rng(0)
    x, new_x = (1000 + rng.standard_t(3, (count, feature_count)) for count in (ROW_COUNT, 5000))
    weights, new_x[0, 1] = np.append(0, rng.random(feature_count - 1)), np.nan
    points, new_points = (
        weights * np.nan_to_num(rows - x.mean(axis=0)) / x.std(axis=0) for rows in (x, new_x)
    )
    mean_distance = pdist(points).mean()
    fold_distances = [
        cdist(points[SPLITS.get_validation_indices(index)], points[SPLITS.get_training_indices(index)]).min(1)
        for index in range(3)
    ]
    area = AreaOfApplicability.fit(x, weights, SPLITS)
    dissimilarity = area.compute_dissimilarity(new_x, TaskContext())
    assert_allclose(dissimilarity, cdist(new_points, points).min(axis=1) / mean_distance)
    assert_allclose(
        area.threshold, boxplot_stats(np.concatenate(fold_distances))[0]["whishi"] / mean_distance
    )
    assert_array_equal(
        dissimilarity, area.compute_dissimilarity(new_x, TaskContext(worker_group=WorkerGroup(2)))
    )


def test_patches_are_compared_by_centre_mean_and_deviation():
    rng, weights = np.random.default_rng(0), np.array([1, 0, 3])
    x, new_x = (PatchMatrix.from_padded_image(rng.normal(9, [1, 2, 5], (12, 14, 3)), 3) for _ in range(2))
    new_x.pixels[20] = np.nan
    centres = x.toarray().reshape(-1, 9, 3)[:, 4]

    def summarize_patches(patches):
        values = (
            weights * np.nan_to_num(patches.toarray().reshape(-1, 9, 3) - centres.mean(0)) / centres.std(0)
        )
        return np.hstack([values[:, 4], values.mean(axis=1), values.std(axis=1)])

    points, new_points = summarize_patches(x), summarize_patches(new_x)
    dissimilarity = AreaOfApplicability.fit(x, weights, SPLITS).compute_dissimilarity(new_x, TaskContext())
    assert_allclose(dissimilarity, cdist(new_points, points).min(axis=1) / pdist(points).mean())


def test_a_band_is_permuted_as_a_whole_patch():
    """The model reads a corner's band 1, and a gradient of band 2 that all patches share."""
    image = np.random.default_rng(0).normal(size=(30, 30, 3))
    image[..., 2] = np.arange(30)

    def predict(patches):
        values = patches.toarray().reshape(-1, 9, 3)
        return values[:, 0, 1] + values[:, 1, 2] - values[:, 0, 2]

    weights = compute_feature_weights(PatchMatrix.from_padded_image(image, 3), predict)
    assert_allclose(weights, [0, np.sqrt(2), 0], rtol=0.15, atol=1e-9)


def test_only_a_shift_in_a_feature_that_the_model_uses_leaves_the_area():
    x = np.random.default_rng(0).normal(size=(ROW_COUNT, 3)) * [1, 10, 1]
    weights = compute_feature_weights(x, lambda rows: rows @ [2, 0.1, 0])
    assert_allclose(weights / weights[1], [2, 1, 0], rtol=0.25)
    area = AreaOfApplicability.fit(x, weights, SPLITS)
    dissimilarity = area.compute_dissimilarity(np.array([[0, 0, 50], [8, 0, 0]]), TaskContext())
    assert list(dissimilarity <= area.threshold) == [True, False]
    with pytest.raises(InputError, match="depend on no feature"):
        AreaOfApplicability.fit(x, np.zeros(3), SPLITS)
