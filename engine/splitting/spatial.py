"""Spatial block cross-validation, with a buffer around the held-out blocks.

Under spatial autocorrelation a random split is optimistically biased (Roberts et al. 2017, Ecography 40).
`coordinates` has shape (row_count, 2); `block_size` and `buffer_width` are in the same unit.
"""

import math

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import Split

BLOCKS_PER_SIDE = 10
MIN_BLOCKS = 50
MIN_LOCATIONS_PER_BLOCK = 4
BUFFER_FRACTION = 0.2
MAX_SWEEPS = 10
RANGES_PER_BLOCK = 3
MIN_RANGE_BLOCKS = 25


def compute_default_block(coordinates: Array) -> tuple[float, float]:
    """Return the default `(block_size, buffer_width)`, which depend on `coordinates` only.

    The size starts at a tenth of the bounding box's longer side, and is halved until the rows occupy
    `MIN_BLOCKS` blocks or a block averages at most `MIN_LOCATIONS_PER_BLOCK` distinct locations.
    """
    block_size = float(np.ptp(coordinates, axis=0).max()) / BLOCKS_PER_SIDE
    if not block_size:
        return 1.0, BUFFER_FRACTION
    min_block_size = block_size * 1e-6
    while block_size > min_block_size:
        block_count = assign_blocks(coordinates, block_size).max() + 1
        if block_count >= MIN_BLOCKS:
            break
        if MIN_LOCATIONS_PER_BLOCK * block_count > assign_blocks(coordinates, min_block_size).max():
            break
        block_size /= 2
    block_size = _round_length(block_size, coordinates, 2)
    return block_size, _round_length(BUFFER_FRACTION * block_size, coordinates, 0)


def compute_block_from_range(coordinates: Array, autocorrelation_range: float) -> tuple[float, float]:
    """Return `(block_size, buffer_width)` with a buffer of the range, around blocks of several ranges.

    Smaller blocks would lose most training rows to the buffer. Both shrink until the rows occupy
    `MIN_RANGE_BLOCKS` blocks, or the blocks have the default size.
    """
    default_size, _ = compute_default_block(coordinates)
    buffer_width = autocorrelation_range
    while (block_size := RANGES_PER_BLOCK * buffer_width) > default_size:
        if (
            assign_blocks(coordinates, _round_length(block_size, coordinates, 2)).max() + 1
            >= MIN_RANGE_BLOCKS
        ):
            break
        buffer_width *= 0.9
    return _round_length(block_size or default_size, coordinates, 2), _round_length(
        buffer_width, coordinates, 0
    )


def _round_length(length: float, coordinates: Array, min_integer: int) -> float:
    """Round up to an integer if the coordinates are integers, and otherwise to two digits."""
    if (coordinates == np.round(coordinates)).all():
        return float(max(min_integer, math.ceil(length)))
    return float(f"{length:.2g}")


def assign_blocks(coordinates: Array, block_size: float) -> Array:
    """Return each row's block index. The grid is anchored at the origin, so all row subsets share it."""
    if np.ptp(coordinates, axis=0).max() > block_size * 2**26:
        raise InputError(
            f"block = {block_size:g} is too small for the extent of the coordinates; set a larger `block`"
        )
    grid_x, grid_y = np.floor(coordinates.T / block_size)
    block_ids = (grid_x - grid_x.min()) * (np.ptp(grid_y) + 1) + (grid_y - grid_y.min())
    block_indices: Array = np.unique(block_ids, return_inverse=True)[1].astype(np.int32)
    return block_indices


def split_block_kfold(
    coordinates: Array,
    y: Array | None,
    fold_count: int,
    block_size: float,
    buffer_width: float,
    seed: int,
    anchors: Array | None = None,
) -> list[Split]:
    """Partition the blocks into `fold_count` folds, stratified by the class indices `y` if given.

    `anchors` replace `coordinates` in assigning rows to blocks, so rows with one anchor stay together.
    """
    block_indices = _assign_enough_blocks(coordinates if anchors is None else anchors, block_size, fold_count)
    return split_unit_kfold(coordinates, y, fold_count, block_indices, buffer_width, seed)


def split_block_holdout(
    coordinates: Array,
    y: Array | None,
    fraction: float,
    block_size: float,
    buffer_width: float,
    seed: int,
    anchors: Array | None = None,
) -> Split:
    """Hold out whole blocks that contain about `fraction` of each class."""
    block_indices = _assign_enough_blocks(coordinates if anchors is None else anchors, block_size, 2)
    return split_unit_holdout(coordinates, y, fraction, block_indices, buffer_width, seed)


def split_unit_kfold(
    coordinates: Array, y: Array | None, fold_count: int, unit_indices: Array, buffer_width: float, seed: int
) -> list[Split]:
    """Partition spatial units, such as blocks or fields, into folds. `unit_indices` counts from 0 densely."""
    fold_indices = _partition_units(unit_indices, y, np.full(fold_count, 1 / fold_count), seed)
    return [
        _build_buffered_split(coordinates, fold_indices == fold_index, buffer_width)
        for fold_index in range(fold_count)
    ]


def split_unit_holdout(
    coordinates: Array, y: Array | None, fraction: float, unit_indices: Array, buffer_width: float, seed: int
) -> Split:
    """Hold out whole spatial units that contain about `fraction` of each class."""
    part_indices = _partition_units(unit_indices, y, np.array([fraction, 1 - fraction]), seed)
    return _build_buffered_split(coordinates, part_indices == 0, buffer_width)


def compute_buffer_mask(coordinates: Array, held_out_coordinates: Array, buffer_width: float) -> Array:
    """Return whether each of `coordinates` is within Chebyshev distance `buffer_width` of a held-out row."""
    if not buffer_width:
        return np.zeros(len(coordinates), bool)
    from scipy.spatial import KDTree

    tree = KDTree(held_out_coordinates, balanced_tree=False)
    distances, _ = tree.query(coordinates, p=np.inf, distance_upper_bound=buffer_width * (1 + 1e-9))
    buffer_mask: Array = np.isfinite(distances)
    return buffer_mask


def _assign_enough_blocks(coordinates: Array, block_size: float, part_count: int) -> Array:
    block_indices = assign_blocks(coordinates, block_size)
    if (block_count := int(block_indices.max()) + 1) < part_count:
        raise InputError(
            f"block = {block_size:g} gives a block count of {block_count}, too few for {part_count} "
            'parts; set a smaller `block`, or sampling = "random"'
        )
    return block_indices


def _partition_units(unit_indices: Array, y: Array | None, fractions: Array, seed: int) -> Array:
    """Return each row's part index. Units are assigned at random, then moved greedily to minimise

        sum over parts p and classes c of (fraction of c in p - fractions[p])^2,

    where the set of all rows is an additional class, weighted as much as the others combined.
    """
    unit_count = int(unit_indices.max()) + 1
    class_indices = np.zeros(len(unit_indices), int) if y is None else np.unique(y, return_inverse=True)[1]
    class_counts = np.zeros((unit_count, class_indices.max() + 1))
    np.add.at(class_counts, (unit_indices, class_indices), 1)
    overall_fractions = class_counts.sum(axis=1) / len(unit_indices) * math.sqrt(class_counts.shape[1])
    unit_fractions = np.column_stack([class_counts / class_counts.sum(axis=0), overall_fractions])

    order = np.random.default_rng(seed).permutation(unit_count)
    assignment = np.empty(unit_count, int)
    quantiles = (np.arange(unit_count) + 0.5) / unit_count
    assignment[order] = np.searchsorted(np.cumsum(fractions)[:-1], quantiles)
    assignment[order[0]], assignment[order[-1]] = 0, len(fractions) - 1
    excess = -np.outer(fractions, unit_fractions.sum(axis=0))
    np.add.at(excess, assignment, unit_fractions)
    part_sizes = np.bincount(assignment)
    for _ in range(MAX_SWEEPS):
        previous_assignment = assignment.copy()
        for unit_index in order:
            source, contribution = assignment[unit_index], unit_fractions[unit_index]
            excess[source] -= contribution
            # Adding contribution c to part p increases the objective by 2 excess[p] . c + c . c.
            increase = excess @ contribution
            should_move = part_sizes[source] > 1 and increase.min() < increase[source] - 1e-12
            destination = increase.argmin() if should_move else source
            excess[destination] += contribution
            part_sizes[source] -= 1
            part_sizes[destination] += 1
            assignment[unit_index] = destination
        if (assignment == previous_assignment).all():
            break
    part_indices: Array = assignment[unit_indices]
    return part_indices


def _build_buffered_split(coordinates: Array, validation_mask: Array, buffer_width: float) -> Split:
    """Exclude from training the rows within Chebyshev distance `buffer_width` of a validation row."""
    validation_indices = np.flatnonzero(validation_mask).astype(np.int32)
    other_indices = np.flatnonzero(~validation_mask).astype(np.int32)
    buffer_mask = compute_buffer_mask(
        coordinates[other_indices], coordinates[validation_indices], buffer_width
    )
    if buffer_mask.all():
        raise InputError(f"buffer = {buffer_width:g} leaves no training rows; set a smaller `buffer`")
    return Split(validation_indices, other_indices[buffer_mask])
