"""The unlabelled rows of a plan: those that are independent of its test set, tied to its training rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.errors import attach_config_key
from hpcval.batch.config.sections import SamplingSection
from hpcval.batch.data.catalog import save_unlabelled
from hpcval.batch.data.dataset import Dataset, hash_array
from hpcval.batch.data.features import build_feature_rows
from hpcval.batch.data.loading import load_unlabelled
from hpcval.batch.data.scenes.unlabelled_pixels import locate_test_pixels
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.experiment.spatial_defaults import get_neighbourhood_radius
from hpcval.batch.experiment.training_data import UnlabelledData
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix, PairedValues, UnlabelledRows, stack_rows
from hpcval.engine.settings import Params
from hpcval.engine.splitting.spatial import assign_blocks, compute_buffer_mask
from hpcval.engine.statistics.duplicates import hash_rows
from hpcval.engine.statistics.near_duplicates import find_near_pairs

type UnlabelledBuilder = Callable[[Dataset], Dataset | None]
"""Maps the training dataset to unlabelled rows that are in memory, if there are any."""


def add_unlabelled_rows(plan: Plan, save: bool, build_unlabelled: UnlabelledBuilder | None = None) -> Plan:
    """Return `plan` with its unlabelled rows, if one of its models is self-trained."""
    run = plan.run
    if (model_index := run.self_training_model_index) is None or not plan.dataset.rows.classes:
        return plan
    with attach_config_key(run.path, "data"):
        if build_unlabelled is None:
            unlabelled = load_unlabelled(run, plan.dataset, save)
        elif (unlabelled := build_unlabelled(plan.dataset)) and save:
            save_unlabelled(unlabelled, plan.dataset, run.store)
    with attach_config_key(run.path, "model", model_index, "self_training"):
        if unlabelled is None or not len(unlabelled.rows):
            raise InputError(_describe_missing_rows(plan, build_unlabelled is not None))
        return attach_unlabelled_rows(plan, unlabelled, _select_usable_rows(plan, unlabelled), save)


def _describe_missing_rows(plan: Plan, is_in_memory: bool) -> str:
    if plan.dataset.schema.is_scene:
        return "needs unlabelled pixels with data, and the scene has none; remove it"
    if is_in_memory:
        hint = "give `x_unlabelled`, or None as the target of some rows"
    elif plan.run.config.data.name:
        hint = "an imported dataset holds only labelled rows, so set `unlabelled_path` under [data]"
    else:
        hint = "leave the target of some rows empty, or set `unlabelled_path` under [data]"
    return f"needs unlabelled rows, and there are none; {hint}"


def _select_usable_rows(plan: Plan, unlabelled: Dataset) -> Array:
    """Return the indices of the rows of `unlabelled` that a model may learn from, or raise InputError."""
    x, is_scene = unlabelled.rows.x, plan.dataset.schema.is_scene
    excluded_mask = _find_test_dependent_rows(plan, unlabelled)
    if not is_scene:  # Equal pixels are separate observations.
        excluded_mask |= _find_duplicates(plan, x)
    if isinstance(x, np.ndarray):
        excluded_mask |= np.isnan(x).all(axis=1)
    if excluded_mask.all():
        raise InputError(
            f"can use none of the {len(excluded_mask):,} unlabelled rows, since each is empty, duplicates a "
            "labelled row, or lies in the test set's groups, period or buffer; give other rows, or remove it"
        )
    return np.flatnonzero(~excluded_mask)


def attach_unlabelled_rows(plan: Plan, unlabelled: Dataset, row_indices: Array, save: bool) -> Plan:
    """Return `plan` with the `row_indices` of `unlabelled` in its training data."""
    metadata, section, store = plan.row_metadata, plan.run.config.validation, plan.run.store
    rows = UnlabelledRows(unlabelled.rows.x, _assign_groups(plan, unlabelled))
    if buffer_width := _get_buffer_width(plan, section):
        assert metadata.coordinates is not None
        coordinates = PairedValues(metadata.coordinates, _require_coordinates(unlabelled))
        rows = replace(rows, coordinates=coordinates, buffer_width=buffer_width)
    if section.scheme == "forward":
        rows = replace(rows, times=_pair_times(plan, unlabelled))
    rows = rows.take(row_indices, np.arange(len(metadata)))

    def extract_features(preprocess: Params) -> Matrix:
        return build_feature_rows(unlabelled, preprocess, store, save=save).x[row_indices]

    attributes = [rows.groups, *(pair and pair.unlabelled for pair in (rows.coordinates, rows.times))]
    pixel_indices = unlabelled.source_indices[row_indices] if unlabelled.image_key else None
    key = hash_values(hash_array(hash_rows(rows.x)), pixel_indices, rows.buffer_width, *attributes)
    data = UnlabelledData(key, rows, extract_features, unlabelled.key, row_indices, unlabelled.notes)
    return replace(plan, training_data=replace(plan.training_data, unlabelled=data))


def _find_duplicates(plan: Plan, x: Matrix) -> Array:
    """Return whether each row of `x` equals or nearly equals a labelled row, of the test set or not."""
    labelled, test_split = plan.dataset.rows.x, plan.test_split
    if test_split and test_split.dataset is not plan.dataset:
        labelled = stack_rows(labelled, test_split.dataset.rows.x[:, : labelled.shape[1]])
    stacked, labelled_count = stack_rows(labelled, x), labelled.shape[0]
    # Indices of first occurrences are below `labelled_count` for the copies of labelled rows.
    _, first_indices, ids = np.unique(hash_rows(stacked), return_index=True, return_inverse=True)
    labelled_mask = np.arange(stacked.shape[0]) < labelled_count
    pairs = find_near_pairs(stacked, np.sort(first_indices))
    labelled_mask[pairs[(pairs < labelled_count).any(axis=1)]] = True
    duplicate_mask: Array = labelled_mask[first_indices][ids[labelled_count:]]
    return duplicate_mask


def _find_test_dependent_rows(plan: Plan, unlabelled: Dataset) -> Array:
    """Return whether each row lies in a group, a block, the buffer or the period of the test set."""
    test_split, section, validation = plan.test_split, plan.run.config.test, plan.run.config.validation
    mask = np.zeros(len(unlabelled.rows), bool)
    if test_split is None or section is None:
        return mask
    if (groups := plan.dataset.rows.groups) is not None and unlabelled.rows.groups is not None:
        mask |= np.isin(unlabelled.rows.groups, np.delete(groups, plan.non_test_indices))
        mask |= unlabelled.rows.groups < 0  # The groups of a test file.
    if validation.scheme == "forward":
        times = _pair_times(plan, unlabelled)
        mask |= times.unlabelled > times.labelled.max()
    test, test_indices = test_split.dataset, test_split.row_indices
    sampling = section if section.is_drawn else validation
    buffer_width = _get_buffer_width(plan, sampling)
    if test.image_key:
        test_coordinates, overlap_mask = locate_test_pixels(test, test_indices, unlabelled)
        mask |= overlap_mask
    elif test.coordinates is not None:
        test_coordinates = test.coordinates[test_indices]
    else:
        return mask
    if buffer_width and len(test_coordinates):
        mask |= compute_buffer_mask(_require_coordinates(unlabelled), test_coordinates, buffer_width)
    if section.is_drawn and plan.row_metadata.resolve_spatial_sampling(section) == "block":
        blocks = _pair_blocks(plan, section, test_coordinates, unlabelled)
        mask |= np.isin(blocks.unlabelled, blocks.labelled)
    return mask


def _assign_groups(plan: Plan, unlabelled: Dataset) -> Array | None:
    """Return ids that continue those of the training rows: of groups, of blocks, or else one per row."""
    training_ids, metadata = plan.training_data.rows.groups, plan.row_metadata
    if training_ids is None:
        return None
    if metadata.groups is not None and unlabelled.rows.groups is not None:
        units = PairedValues(metadata.groups, unlabelled.rows.groups)
    elif plan.group_kind == "block" and metadata.coordinates is not None:
        anchors = metadata.coordinates if metadata.block_anchors is None else metadata.block_anchors
        units = _pair_blocks(plan, plan.run.config.validation, anchors, unlabelled)
    else:
        return int(training_ids.max()) + 1 + np.arange(len(unlabelled.rows))
    unit_indices = np.unique(np.concatenate(units), return_inverse=True)[1]
    id_by_unit = int(training_ids.max()) + 1 + np.arange(unit_indices.max() + 1)
    id_by_unit[unit_indices[: len(training_ids)]] = training_ids
    ids: Array = id_by_unit[unit_indices[len(training_ids) :]]
    return ids


def _get_buffer_width(plan: Plan, section: SamplingSection) -> float:
    """Under any sampling, no window or patch of an unlabelled pixel may contain a held-out pixel."""
    metadata = plan.row_metadata
    width = float(metadata.resolve_geometry(section)[1]) if metadata.resolve_spatial_sampling(section) else 0
    return max(width, float(get_neighbourhood_radius(plan.run))) if plan.dataset.schema.is_scene else width


def _pair_blocks(
    plan: Plan, section: SamplingSection, coordinates: Array, unlabelled: Dataset
) -> PairedValues:
    block_size, _ = plan.row_metadata.resolve_geometry(section)
    blocks = assign_blocks(np.concatenate([coordinates, _require_coordinates(unlabelled)]), block_size)
    return PairedValues(blocks[: len(coordinates)], blocks[len(coordinates) :])


def _require_coordinates(unlabelled: Dataset) -> Array:
    if unlabelled.coordinates is None or np.isnan(unlabelled.coordinates).any():
        raise InputError(
            "needs the position of every unlabelled row, to keep it away from held-out rows; add the "
            "`coordinates` columns to the unlabelled rows"
        )
    return unlabelled.coordinates


def _pair_times(plan: Plan, unlabelled: Dataset) -> PairedValues:
    """Without a `time` column, the time is the position in the data file."""
    if (labelled_times := plan.row_metadata.times) is None:
        labelled_times = plan.dataset.source_indices[plan.non_test_indices]
        times: Array | None = np.where(unlabelled.source_indices < 0, np.nan, unlabelled.source_indices)
    else:
        times = unlabelled.times
    if times is None or np.isnan(times).any():
        raise InputError(
            'needs the time of every unlabelled row under scheme = "forward"; set `time` under [data] to a '
            "column that the unlabelled rows have too"
        )
    return PairedValues(labelled_times, times)
