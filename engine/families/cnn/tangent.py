"""Tangent propagation (Simard et al. 1991): a penalty on the outputs' derivative along transformations."""

import numpy as np
import torch

from hpcval.engine.rows import Array
from hpcval.engine.settings import Params


def compute_tangent_vectors(images: Array, params: Params) -> list[Array]:
    """Return the derivatives of `images`, shape (row_count, height, width, channel_count), by central
    differences: one per axis for a shift by `shift` samples, and one for a zoom by the factor 1 + `zoom`."""
    zoom = params.get("zoom", 0)
    shift = params.get("shift", 0) or (0 if zoom else 1)
    should_wrap = params.get("edges", "wrap") == "wrap"
    shift_tangents, zoom_tangent = [], np.zeros_like(images)
    for axis in (1, 2):
        if (size := images.shape[axis]) > 1:
            positions = np.arange(size)
            previous, following = (
                images.take(positions + step, axis, mode="wrap" if should_wrap else "clip")
                for step in (-1, 1)
            )
            gradient = (following - previous) / 2
            center_offsets = (positions - (size - 1) / 2).astype(images.dtype)
            shift_tangents.append(-shift * gradient)
            zoom_tangent -= zoom * center_offsets.reshape(-1, *[1] * (3 - axis)) * gradient
    return (shift_tangents if shift else []) + ([zoom_tangent] if zoom else [])


def compute_tangent_penalty(
    outputs: torch.Tensor, inputs: torch.Tensor, tangents: list[torch.Tensor]
) -> torch.Tensor:
    """Return the mean over rows of the sum over `tangents` t of |J t|^2 / 2, where J = d outputs / d inputs.

    The vector-Jacobian product J'v is linear in v, so its derivative with respect to v along t is J t.
    Unlike PyTorch's forward mode, this is thread-safe, and reuses the forward pass of the loss.
    """
    cotangent = torch.zeros_like(outputs, requires_grad=True)
    (input_gradient,) = torch.autograd.grad(outputs, inputs, cotangent, create_graph=True)
    penalty = outputs.new_zeros(())
    for tangent in tangents:
        (derivative,) = torch.autograd.grad(input_gradient, cotangent, tangent, create_graph=True)
        penalty = penalty + derivative.square().sum() / (2 * len(outputs))
    return penalty
