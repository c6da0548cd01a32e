"""The `block` and `buffer` that follow from the range of autocorrelation and from the models' windows."""

from typing import Any

import numpy as np

from hpcval.batch.config.errors import attach_config_key
from hpcval.batch.config.run_file import Run
from hpcval.batch.config.sections import SamplingSection
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.scenes.image_features import get_window_side
from hpcval.batch.experiment.row_metadata import BlockGeometry, RowMetadata
from hpcval.batch.experiment.split_defaults import SplitDefaults, apply_split_defaults
from hpcval.engine.errors import InputError
from hpcval.engine.ranges import Range
from hpcval.engine.rows import Array, dense
from hpcval.engine.search.space import ParameterGrid
from hpcval.engine.splitting.fields import limit_buffer
from hpcval.engine.splitting.spatial import compute_block_from_range
from hpcval.engine.splitting.variogram import MAX_FEATURE_COUNT, estimate_range


def get_neighbourhood_radius(run: Run) -> int:
    """Return the largest distance in pixels from which a candidate's features of a pixel are read."""
    sides = [
        get_window_side({"window_statistics": statistics, "window": side})
        for space in run.search_spaces
        for statistics in list_setting_values(space.preprocess, "window_statistics")
        for side in list_setting_values(space.preprocess, "window")
    ]
    for space in run.search_spaces:
        if space.family.accepts_patches:
            sides += list_setting_values(space.model, "patch")
    return max(sides, default=1) // 2


def list_setting_values(grid: ParameterGrid, name: str) -> list[Any]:
    """Return the specified values of a setting, the bounds of its range, or else its default, if any."""
    defaults = [setting.default for setting in grid.settings if setting.name == name and setting.default]
    values = grid.specified_values.get(name, defaults)
    return [*values[0].list_spaced_values(2)] if values and isinstance(values[0], Range) else values


def add_spatial_defaults(
    run: Run, dataset: Dataset, metadata: RowMetadata, defaults: SplitDefaults
) -> tuple[SplitDefaults, list[str]]:
    """Return `defaults` with numbers for "auto" and a buffer that covers the windows, and notes on them.

    "auto" in one of [test] and [validation] is also the default of the other.
    """
    config = apply_split_defaults(run, defaults).config
    sections: dict[str, SamplingSection] = {"validation": config.validation}
    if config.test and config.test.is_drawn:
        sections["test"] = config.test
    radius = get_neighbourhood_radius(run) if dataset.schema.is_scene else 0
    has_auto_block = any(section.block == "auto" for section in sections.values())
    measured: BlockGeometry | None = None
    notes: list[str] = []
    new_defaults = dict(defaults)
    unbuffered_names = ["test"] if config.test and not config.test.is_drawn else []
    for name, section in sorted(
        sections.items(), key=lambda item: "auto" not in (item[1].block, item[1].buffer)
    ):
        with attach_config_key(run.path, name):
            spatial_unit = metadata.resolve_spatial_sampling(section)
            if measured is None and "auto" in (section.block, section.buffer):
                field_indices = metadata.field_indices if spatial_unit == "field" else None
                measured = _measure_geometry(dataset, field_indices, notes)
            if not spatial_unit:
                unbuffered_names.append(name)
                continue
            values: dict[str, Any] = {}
            if measured and has_auto_block and spatial_unit == "block" and section.block in (None, "auto"):
                values["block"] = measured[0]
            if isinstance(section.buffer, float | int):
                _check_buffer(section.buffer, radius)
            elif measured or radius > metadata.default_blocks[1]:
                values["buffer"] = float(max(radius, measured[1] if measured else 0))
            if values:
                new_defaults[name] = {**defaults.get(name, {}), **values}
    if radius and unbuffered_names:
        side, roles = 2 * radius + 1, " and ".join(sorted(unbuffered_names, reverse=True))
        notes.append(
            f"The {roles} pixels have no buffer, so windows of {side} x {side} pixels around training pixels "
            "may contain them, though not their labels."
        )
    return new_defaults, notes


def _check_buffer(buffer_width: float, radius: int) -> None:
    if buffer_width < radius:
        raise InputError(
            f"buffer = {buffer_width:g} lets the window of {2 * radius + 1} pixels around a training pixel "
            f"contain held-out pixels; set buffer = {radius} or more, or remove it"
        )


def _measure_geometry(dataset: Dataset, field_indices: Array | None, notes: list[str]) -> BlockGeometry:
    """With `field_indices`, the buffer surrounds those fields instead of blocks."""
    coordinates, schema = dataset.coordinates, dataset.schema
    assert coordinates is not None
    numeric_indices = np.flatnonzero(np.array(schema.level_counts or [0] * schema.feature_count) == 0)
    x = dense(dataset.rows.x[:, numeric_indices[:: len(numeric_indices) // MAX_FEATURE_COUNT + 1]])
    if not x.size or (distance := estimate_range(coordinates, x)) is None:
        raise InputError(
            '"auto" needs numeric features at more locations to measure the spatial autocorrelation; give '
            "`block` and `buffer` as numbers, or remove them"
        )
    block_size, buffer_width = compute_block_from_range(coordinates, distance)
    if field_indices is not None:
        buffer_width = limit_buffer(coordinates, field_indices, distance)
    unit = "pixels" if schema.is_scene else "coordinate units"
    if not distance:
        notes.append("The variograms of the features show no spatial autocorrelation: its range is 0.")
        return block_size, buffer_width
    length = f"{float(f'{distance:.3g}'):g} {unit}"
    note = f"The range of spatial autocorrelation is {length} (the median over the features' variograms)."
    if buffer_width < 0.9 * distance:
        note += (
            f" The area allows a buffer of only {buffer_width:g}, so held-out rows remain correlated with "
            "training rows."
        )
    notes.append(note)
    return block_size, buffer_width
