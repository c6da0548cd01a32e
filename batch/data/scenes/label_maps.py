"""The values of a ground-truth map: which mean no label, and which class each of the others is."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.scenes.fill_values import find_fill_value
from hpcval.batch.data.scenes.strips import Raster
from hpcval.batch.data.schema import Schema
from hpcval.batch.data.tables.table import normalize_name
from hpcval.batch.data.tables.targets import are_numeric_labels
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.text import format_count

_UNLABELLED_NAME = re.compile(
    r"un(classified|label+ed|defined|known|assigned)|background|no[ _-]?(data|label|class)|none",
    re.IGNORECASE,
)


def read_labels(
    label_map: Raster, section: DataSection, notes: list[str], has_class_zero: bool = False
) -> tuple[Array, Array]:
    """Return the flat indices of the labelled pixels, and their labels.

    `has_class_zero` is set for a test map if 0 is a class of the training map.
    """
    values = replace(label_map, calibration=()).read_image().ravel()
    values = values.astype(np.uint8) if values.dtype == bool else values
    missing_mask = np.isnan(values)
    unlabelled_values = section.unlabelled
    if unlabelled_values is None:
        unlabelled_values = _infer_unlabelled_values(values, label_map, section, has_class_zero)
    marked_mask = np.zeros(len(values), bool)
    for value in unlabelled_values:  # np.isin would allocate 8 bytes or more for each pixel.
        marked_mask |= values == value
    pixel_indices = np.flatnonzero(~missing_mask & ~marked_mask)
    if unlabelled_count := len(values) - len(pixel_indices):
        causes = {f"marked {', '.join(map(str, unlabelled_values))}": marked_mask, "no data": missing_mask}
        counts = {cause: mask.sum() for cause, mask in causes.items() if mask.any()}
        details = [cause if len(counts) == 1 else f"{count:,} {cause}" for cause, count in counts.items()]
        notes.append(f"{unlabelled_count:,} of {len(values):,} pixels are unlabelled ({'; '.join(details)})")
    return pixel_indices, label_map.calibrate(values[pixel_indices])


def match_classes(
    labels: Array, class_names: Mapping[str, str], source: str, schema: Schema, notes: list[str]
) -> tuple[Array, Schema]:
    """Recode a test map's `labels` to the values that the training map gives to the classes of those names.

    `class_names` are those that the test map declares. A class that the training map lacks gets an unused
    value, which the returned schema names.
    """
    if not schema.labels or not class_names:
        return labels, schema
    values, value_indices = np.unique(labels, return_inverse=True)
    names = {f"{value:.0f}": class_names.get(f"{value:.0f}", "") for value in values}
    if not are_numeric_labels(schema.labels):  # The training labels are a text attribute.
        return np.array([name or value for value, name in names.items()], object)[value_indices], schema
    if not (label_by_name := _index_training_classes(schema, names, source)):
        return labels, schema
    name_by_label = dict(zip(schema.labels, schema.classes, strict=True))
    unused_value = max(float(label) for label in (*schema.labels, *label_by_name.values(), *values)) + 1
    new_values = values.astype(np.float64)
    for index, name in enumerate(names.values()):
        if name:
            new_values[index] = float(label_by_name.get(normalize_name(name), unused_value + index))
            name_by_label.setdefault(f"{new_values[index]:.0f}", name)
    if (new_values != values).any():
        notes.append("classes are matched by name, since the test map numbers them differently")
    section = schema.section.model_copy(update={"class_names": name_by_label})
    return new_values[value_indices], replace(schema, section=section)


def _index_training_classes(schema: Schema, test_names: Mapping[str, str], source: str) -> dict[str, str]:
    """Return the training label of each normalised class name; empty if classes are matched by value."""
    requested = _invert_names(test_names)
    configured = _invert_names(dict(zip(schema.labels, schema.classes, strict=True)))
    declared = _invert_names(schema.scene_metadata.class_names if schema.scene_metadata else {})
    if requested.keys() & declared.keys():
        return declared
    if declared and requested and not requested.keys() <= configured.keys():
        raise InputError(
            f"{source}: none of the class names, such as {min(requested)!r}, is among the training "
            f"map's, {', '.join(list(declared)[:20])}; give the classes the same names in both maps"
        )
    # Names from the run file may be the user's own, so they only count if they contradict the numbering.
    is_renumbered = any(configured.get(name, label) != label for name, label in requested.items())
    return configured if is_renumbered else {}


def _invert_names(name_by_label: Mapping[str, str]) -> dict[str, str]:
    return {normalize_name(name): label for label, name in name_by_label.items() if name}


def _infer_unlabelled_values(
    values: Array, label_map: Raster, section: DataSection, has_class_zero: bool
) -> list[int]:
    """Return [0] or []. Raise an InputError if the map does not show which is meant."""
    source, missing_mask = label_map.source, np.isnan(values)
    present = values[~missing_mask]
    has_no_data = bool(missing_mask.any() or label_map.no_data_values)
    is_continuous = section.task == "regression" or bool((label_map.calibrate(present) % 1).any())
    if not is_continuous and len(negative := present[present < 0]):
        raise InputError(
            f"{source}: the map holds {negative[0]:g}, so 0 may be a class; set `unlabelled` to the values "
            f"that mean no label, such as [{negative[0]:g}] or [{negative[0]:g}, 0]"
        )
    nonzero = present[present != 0].reshape(-1, 1, 1)
    if (fill_value := find_fill_value(nonzero, np.isnan(nonzero), (255,))) is not None:
        raise InputError(
            f"{source}: the map holds {fill_value:g}, far from its other values; set `unlabelled` to the "
            f"values that mean no label, such as [{fill_value:.0f}], [{fill_value:.0f}, 0] or [0]"
        )
    if is_continuous:
        return [] if has_no_data else [0]
    zero_count, zero_name = len(present) - len(nonzero), label_map.class_names.get("0")
    if not zero_count or (zero_name and _UNLABELLED_NAME.fullmatch(zero_name)):
        return [0]
    if not (has_no_data or zero_name or has_class_zero):
        return [0]
    # Sparse labels on a background of 0 may still have no data outside the sensor's footprint.
    is_zero_plausible = zero_name or has_class_zero or (missing_mask.any() and zero_count < len(nonzero))
    if has_no_data and is_zero_plausible:
        return []
    raise InputError(
        f"{source}: 0, the value of {format_count(zero_count, 'pixel')}, may be a class or mean no label; "
        "set `unlabelled` = [] if it is a class, or `unlabelled` = [0] if not"
    )
