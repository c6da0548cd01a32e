"""Cross-validation that holds out whole fields: the 8-connected regions of pixels of one class.

The pixels of a field share soil, sowing date and illumination, so a model can recognise a field that it was
trained on without having learned its class. `coordinates` holds each pixel's integer row and column, shape
(row_count, 2); `y` holds class indices, and `field_indices` the result of `assign_fields` or a subset of it.
"""

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.splitting import spatial
from hpcval.engine.splitting.split_table import Split

MIN_FIELDS = 8
MIN_MEAN_FIELD_PIXELS = 2
MAX_FIELD_FRACTION_OF_SCENE = 1 / 4
MAX_FIELD_FRACTION_OF_CLASS = 3 / 4
"""A field is oversized if it exceeds either fraction of the labelled pixels."""
MAX_OVERSIZED_FRACTION = 1 / 3
MAX_BUFFERED_FRACTION = 2 / 3
TRIAL_FOLD_COUNT = 5
TRIAL_SAMPLE_PIXELS = 2_000


def assign_fields(coordinates: Array, y: Array) -> Array:
    """Return each pixel's field index. Memory is linear in `row_count`, whatever the scene's extent."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # One key per pixel, ordered by class, row and column. The padding keeps rows and classes apart.
    rows, columns = (coordinates - coordinates.min(axis=0)).astype(np.int64).T
    row_stride = columns.max() + 2
    keys = (y.astype(np.int64) * (rows.max() + 2) + rows) * row_stride + columns
    order = np.argsort(keys, kind="stable")
    keys = keys[order]

    # The graph's nodes are horizontal runs. A run touches a contiguous range of the next row's runs.
    start_mask = np.diff(keys, prepend=-2) > 1
    first_keys, last_keys = keys[start_mask], keys[np.roll(start_mask, -1)]
    range_starts = np.searchsorted(last_keys, first_keys + row_stride - 1)
    degrees = np.searchsorted(first_keys, last_keys + row_stride + 1, side="right") - range_starts
    sources = np.repeat(np.arange(len(degrees)), degrees)
    targets = np.arange(len(sources)) + np.repeat(range_starts - (np.cumsum(degrees) - degrees), degrees)
    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(len(degrees), len(degrees)))
    _, run_field_indices = connected_components(graph, directed=False)

    field_indices = np.empty(len(keys), np.int32)
    field_indices[order] = run_field_indices[np.cumsum(start_mask) - 1]
    return field_indices


def can_hold_out_fields(coordinates: Array, y: Array, field_indices: Array, buffer_width: float) -> bool:
    """Return whether splits of whole fields leave representative training sets. If not, blocks apply.

    They do not if the fields are few or are point samples, if much of the scene lies in oversized fields, or
    if the fields are so interleaved that the buffer removes most of the training pixels.
    """
    field_sizes = np.bincount(field_indices)
    if not MIN_FIELDS <= len(field_sizes) <= len(y) / MIN_MEAN_FIELD_PIXELS:
        return False
    field_classes = np.empty(len(field_sizes), int)
    field_classes[field_indices] = y
    class_sizes = np.bincount(y)[field_classes]
    dominant_mask = field_sizes > MAX_FIELD_FRACTION_OF_CLASS * class_sizes
    oversized_mask = dominant_mask | (field_sizes > MAX_FIELD_FRACTION_OF_SCENE * len(y))
    divisible_class_count = len(np.setdiff1d(field_classes, field_classes[dominant_mask]))
    if divisible_class_count < 2 or field_sizes[oversized_mask].sum() > MAX_OVERSIZED_FRACTION * len(y):
        return False
    return _estimate_buffered_fraction(coordinates, field_indices, buffer_width) <= MAX_BUFFERED_FRACTION


def can_hold_out_polygons(coordinates: Array, polygon_indices: Array, buffer_width: float) -> bool:
    """Like `can_hold_out_fields`. Blocks keep polygons whole too, so they are no remedy for large ones."""
    polygon_count = int(polygon_indices.max()) + 1
    if polygon_count > len(polygon_indices) / MIN_MEAN_FIELD_PIXELS:
        return False
    return (
        polygon_count < spatial.MIN_BLOCKS
        or _estimate_buffered_fraction(coordinates, polygon_indices, buffer_width) <= MAX_BUFFERED_FRACTION
    )


def limit_buffer(coordinates: Array, field_indices: Array, buffer_width: float) -> float:
    """Return the largest width up to `buffer_width` that leaves half of a fold's training pixels."""
    width = float(np.ceil(buffer_width))
    while (
        width and field_indices.any() and _estimate_buffered_fraction(coordinates, field_indices, width) > 0.5
    ):
        width = float(np.floor(0.8 * width))
    return width


def compute_centroids(coordinates: Array, field_indices: Array) -> Array:
    """Return the centroid of each pixel's field, shape (row_count, 2)."""
    sums = np.column_stack([np.bincount(field_indices, axis) for axis in coordinates.T])
    centroids: Array = sums / np.bincount(field_indices).clip(min=1)[:, None]
    return centroids[field_indices]


def split_field_kfold(
    coordinates: Array, y: Array | None, fold_count: int, field_indices: Array, buffer_width: float, seed: int
) -> list[Split]:
    """Partition the fields into `fold_count` folds, stratified by `y` if given."""
    field_indices = _renumber_fields(field_indices, fold_count)
    return spatial.split_unit_kfold(coordinates, y, fold_count, field_indices, buffer_width, seed)


def split_field_holdout(
    coordinates: Array, y: Array | None, fraction: float, field_indices: Array, buffer_width: float, seed: int
) -> Split:
    """Hold out whole fields that contain about `fraction` of each class."""
    field_indices = _renumber_fields(field_indices, 2)
    return spatial.split_unit_holdout(coordinates, y, fraction, field_indices, buffer_width, seed)


def count_pixels_in_trained_fields(
    field_indices: Array, training_indices: Array, held_out_indices: Array
) -> int:
    """Return how many held-out pixels lie in a field that also has a training pixel."""
    return int(np.isin(field_indices[held_out_indices], field_indices[training_indices]).sum())


def _renumber_fields(field_indices: Array, part_count: int) -> Array:
    field_ids, dense_indices = np.unique(field_indices, return_inverse=True)
    if len(field_ids) < part_count:
        raise InputError(
            f'sampling = "fields" needs at least {part_count} fields for {part_count} parts, and there are '
            f'{len(field_ids)}; use fewer `folds`, or sampling = "blocks"'
        )
    return dense_indices


def _estimate_buffered_fraction(coordinates: Array, field_indices: Array, buffer_width: float) -> float:
    """Return the fraction of a sample of training pixels that the buffer removes in one trial fold."""
    rng = np.random.default_rng(0)
    held_out_mask = (rng.permutation(field_indices.max() + 1) % TRIAL_FOLD_COUNT == 0)[field_indices]
    sample_indices = rng.choice(np.flatnonzero(~held_out_mask), TRIAL_SAMPLE_PIXELS)
    sample, held_out = coordinates[sample_indices], coordinates[held_out_mask]
    return float(spatial.compute_buffer_mask(sample, held_out, buffer_width).mean())
