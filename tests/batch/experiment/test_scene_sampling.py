"""The default sampling of a scene, against SciPy's connected components."""

import numpy as np
import pytest
from scipy import ndimage

from hpcval.batch.experiment.pinned_plans import open_plan, save_plan
from hpcval.batch.output.plan_summary import describe_validation_scheme, format_plan_summary
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.batch.experiment.split_fixtures import TEST_FRACTION, assert_never_separated, make_frame, pin_plan


def make_label_map(fields_per_side=5):
    """Return separate square fields of classes 1 and 2, and a single field of class 3."""
    classes = 1 + np.arange(fields_per_side**2).reshape(fields_per_side, -1) % 2
    classes[0, 0] = 3
    return np.kron(classes, np.pad(np.ones((9, 9), np.uint8), (0, 3))).astype(np.uint8)


def build_scene_plan(directory, label_map, tables=""):
    np.save(directory / "labels.npy", label_map)
    np.save(directory / "cube.npy", np.random.default_rng(0).normal(size=(*label_map.shape, 3)))
    path = directory / "run.toml"
    path.write_text(
        f'[data]\npath = "cube.npy"\nlabels = "labels.npy"\n{tables}\n[[model]]\nfamily = "constant"'
    )
    return load_plan(path, save=True)


def test_fields_stay_whole_by_default(tmp_path):
    label_map = make_label_map()
    plan = build_scene_plan(tmp_path, label_map, f"{TEST_FRACTION}[validation]\nfolds = 4\nnested = true")
    assert_never_separated(plan, ndimage.label(label_map)[0][label_map > 0])
    summary = format_plan_summary(open_plan(save_plan(plan), save=False))
    assert plan.group_kind == "field"
    assert "validation score is for new fields. The test score is for new fields" in summary
    assert "The test set lacks class '3'" in summary


def test_a_test_map_is_described_by_the_fields_that_it_shares(tmp_path):
    """The test map has the last row of fields, and 3 of the 9 pixel rows of those above them."""
    label_map = make_label_map()
    test_map = np.where(np.arange(len(label_map))[:, None] >= 42, label_map, 0)
    np.save(tmp_path / "test.npy", test_map)
    tables = '[test]\nlabels = "test.npy"\n[preprocess]\nwindow_statistics = "mean"'
    summary = format_plan_summary(build_scene_plan(tmp_path, label_map - test_map, tables))
    assert "The test score is for the same fields, not new ones: 25% of the test pixels" in summary
    assert "The test pixels have no buffer" in summary


@pytest.mark.parametrize(("key", "expected"), [("", 3), ("profile_components = 2", 2)])
def test_default_profile_suits_an_image_of_three_bands(tmp_path, key, expected):
    plan = build_scene_plan(tmp_path, make_label_map(3), f'[preprocess]\nprofile = "morphological"\n{key}')
    assert plan.candidates[0].preprocess["profile_components"] == expected


def test_random_points_are_not_described_as_new_fields(tmp_path):
    label_map = np.kron(1 + np.arange(100).reshape(10, 10) % 2, [[1, 0], [0, 0]]).astype(np.uint8)
    summary = format_plan_summary(build_scene_plan(tmp_path, label_map, '[validation]\nsampling = "random"'))
    assert "Folds are random pixels" in summary and "new fields" not in summary


def test_default_fold_count_is_limited_by_field_count(tmp_path):
    assert len(build_scene_plan(tmp_path, make_label_map(3)).splits) == 9


def test_blocks_apply_to_oversized_regions(tmp_path):
    plan = build_scene_plan(tmp_path, np.kron([[1, 2]], np.ones((60, 30))).astype(np.uint8))
    assert plan.group_kind == "block"
    assert "for the same fields" in format_plan_summary(plan)


@pytest.mark.parametrize(
    ("test", "validation", "expected"),
    [
        ("train_per_class = 20", "", None),
        ('fraction = 0.5\nsampling = "random"', "", None),
        ("fraction = 0.2\nblock = 6", "", "block"),
        ("train_per_class = 20", 'sampling = "blocks"', "block"),
    ],
)
def test_folds_follow_test_sampling_unless_set(tmp_path, test, validation, expected):
    plan = build_scene_plan(tmp_path, make_label_map(), f"[test]\n{test}\n[validation]\n{validation}")
    assert plan.group_kind == expected
    assert ("blocks" in describe_validation_scheme(plan)) == bool(expected)


def test_pixels_keep_their_side_when_fields_are_labelled_later(tmp_path):
    label_map = make_label_map(6)
    partial_map = np.where(np.arange(len(label_map))[:, None] < 48, label_map, 0)
    earlier, plan = (build_scene_plan(tmp_path, labels, TEST_FRACTION) for labels in (partial_map, label_map))
    earlier_pixels, pixels = (
        set(version.dataset.source_indices[version.test_split.row_indices]) for version in (earlier, plan)
    )
    assert pixels & set(earlier.dataset.source_indices) == earlier_pixels < pixels
    assert_never_separated(plan, ndimage.label(label_map)[0][label_map > 0])


def test_fields_need_a_scene(tmp_path):
    with pytest.raises(InputError, match="needs a scene with classes"):
        pin_plan(tmp_path, make_frame(), '[validation]\nsampling = "fields"', 'coordinates = ["a", "b"]')
