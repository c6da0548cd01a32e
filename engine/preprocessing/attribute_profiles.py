"""Extended attribute profiles (EAP, EMAP): spatial features from attribute filters of increasing threshold.

Each leading principal component of the image is filtered by removing the connected regions whose area or
standard deviation is below a threshold. An attribute profile filters bright regions on the max-tree and dark
regions on the min-tree (Dalla Mura et al. 2010). A self-dual attribute profile filters both at once, on the
tree of shapes (Cavallaro et al. 2017).
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from hpcval.engine.rows import Array, Arrays

LEVELS_PER_DEVIATION = 128
"""Grey levels per standard deviation. Quantisation makes the trees insensitive to rounding error."""


def fit_image_pca(strips: Iterable[Array]) -> Arrays:
    """Fit a whitening PCA in one pass over `strips`, each of shape (pixel_count, band_count)."""
    pixel_count, origin, sums, products = 0, None, 0.0, 0.0
    for strip in strips:
        pixels = strip[~np.isnan(strip).all(axis=1)].astype(np.float64)
        if not len(pixels):
            continue
        # Summing about an origin near the mean avoids cancellation. A missing band contributes zero.
        if origin is None:
            origin = np.nansum(pixels, axis=0) / np.maximum(1, (~np.isnan(pixels)).sum(axis=0))
        centred = np.nan_to_num(pixels - origin, copy=False)
        pixel_count += len(pixels)
        sums = sums + centred.sum(axis=0)
        products = products + centred.T @ centred
    shift = np.asarray(sums) / pixel_count
    variances, axes = np.linalg.eigh(products / pixel_count - np.outer(shift, shift))
    variances, axes = variances[::-1], axes[:, ::-1]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    scale = np.where(variances > 1e-12 * variances[0], 1 / np.sqrt(np.maximum(variances, 1e-300)), 0)
    return {"mean": origin + shift, "axes": axes * scale}


def quantise_component(fitted: Arrays, pixels: Array, component_index: int) -> Array:
    """Return the grey levels of one principal component, shape (pixel_count,); NaN for no-data pixels."""
    centred = pixels - fitted["mean"]
    missing_mask = np.isnan(centred)
    centred[missing_mask] = 0
    levels = np.round(centred @ fitted["axes"][:, component_index] * LEVELS_PER_DEVIATION)
    masked_levels: Array = np.where(missing_mask.all(axis=1), np.nan, levels)
    return masked_levels


def count_profile_planes(is_self_dual: bool, areas: Sequence[float], deviations: Sequence[float]) -> int:
    """Return the number of planes that `compute_attribute_profile` yields."""
    tree_count = 1 if is_self_dual else 2
    return 1 + tree_count * (len(areas) + len(deviations))


def compute_attribute_profile(
    image: Array, is_self_dual: bool, areas: Sequence[float], deviations: Sequence[float]
) -> Iterator[Array]:
    """Yield `image`, of shape (height, width), then for each tree one filtered image per threshold in
    `areas` and one per threshold in `deviations`."""
    import higra

    yield image
    for tree, levels, filled_image in _build_component_trees(image, is_self_dual):
        area, sums, squares = (
            higra.accumulate_sequential(tree, filled_image.ravel() ** power, higra.Accumulators.sum)
            for power in range(3)
        )
        deviation = np.sqrt(np.maximum(squares / area - (sums / area) ** 2, 0)) / LEVELS_PER_DEVIATION
        contrasts = levels - levels[tree.parents()]
        for attribute, thresholds in ((area, areas), (deviation, deviations)):
            for threshold in thresholds:
                # The subtractive rule: descendants of a removed node are shifted by its contrast.
                retained = np.where(attribute < threshold, 0.0, contrasts)
                retained[tree.root()] = levels[tree.root()]
                filtered = higra.propagate_sequential_and_accumulate(tree, retained, higra.Accumulators.sum)
                yield filtered[: tree.num_leaves()].reshape(image.shape)


def _build_component_trees(image: Array, is_self_dual: bool) -> Iterator[tuple[Any, Array, Array]]:
    """Yield `(tree, node_levels, filled_image)`, with no-data pixels set to the tree's background level."""
    import higra

    valid_values = image[~np.isnan(image)] if not np.isnan(image).all() else np.zeros(1)
    if is_self_dual:
        filled_image = np.nan_to_num(image, nan=np.median(valid_values))
        tree, levels = higra.component_tree_tree_of_shapes_image2d(filled_image)
        yield tree, levels, filled_image
        return
    graph = higra.get_4_adjacency_implicit_graph(image.shape)
    for build_tree, background in (
        (higra.component_tree_max_tree, valid_values.min()),
        (higra.component_tree_min_tree, valid_values.max()),
    ):
        filled_image = np.nan_to_num(image, nan=background)
        tree, levels = build_tree(graph, filled_image)
        yield tree, levels, filled_image
