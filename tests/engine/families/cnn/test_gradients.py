"""The objective and the optimiser of the `cnn` family, against finite differences and torch.optim."""

import copy

import numpy as np
import pytest
from scipy import ndimage

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.networks.training import TrainingSetup
from hpcval.engine.families.registry import get_family

CNN = get_family("cnn")
pytestmark = pytest.mark.usefixtures("torch")


@pytest.mark.parametrize("shape", [(1, 201, 1), (201, 181, 2)])
def test_tangent_vectors_match_finite_shifts_and_zooms(shape):
    from hpcval.engine.families.cnn.tangent import compute_tangent_vectors

    sigma = (12, 12, 0)
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), sigma, mode="wrap")
    center, step = (np.array(shape) - 1) / 2, 1e-4
    axes = [axis for axis in (0, 1) if shape[axis] > 1]

    def zoom_image(amount):
        scales = np.array([1 / (1 + amount), 1 / (1 + amount), 1])
        return ndimage.affine_transform(image, scales, center - scales * center, mode="grid-wrap")

    def shift_image(axis, amount):
        return ndimage.shift(image, amount * np.eye(3)[axis], mode="grid-wrap")

    expected = [shift_image(axis, 3 * step) - shift_image(axis, -3 * step) for axis in axes]
    expected.append(zoom_image(0.2 * step) - zoom_image(-0.2 * step))
    actual = compute_tangent_vectors(image[None], {"shift": 3, "zoom": 0.2})
    for tangent, difference in zip(actual, expected, strict=True):
        np.testing.assert_allclose(tangent[0], difference / (2 * step), atol=0.02 * np.abs(tangent).max())


@pytest.mark.parametrize("pooling", ["none", "mean", "max"])
def test_tangent_penalty_and_its_gradient_match_finite_differences(torch, pooling):
    from hpcval.engine.families.cnn.architecture import Architecture
    from hpcval.engine.families.cnn.modules import build_module
    from hpcval.engine.families.cnn.tangent import compute_tangent_penalty

    rng, step = np.random.default_rng(1), 1e-6
    module = build_module(
        Architecture(6, 7, 2, 3), {"channels": 3, "depth": 2, "pooling": pooling}, 0
    ).double()
    inputs, *tangents = torch.tensor(rng.normal(size=(3, 4, 2, 6, 7)))
    parameters = list(module.parameters())
    directions = [torch.tensor(rng.normal(size=parameter.shape)) for parameter in parameters]

    def move_parameters(distance):
        for parameter, direction in zip(parameters, directions, strict=True):
            parameter.detach().add_(distance * direction)

    def compute_penalty():
        return compute_tangent_penalty(module(inputs.requires_grad_()), inputs, tangents)

    move_parameters(0.1)  # The output layer starts at 0.
    derivatives = [(module(inputs + step * t) - module(inputs - step * t)) / (2 * step) for t in tangents]
    penalty = compute_penalty()
    assert penalty.item() == pytest.approx(torch.stack(derivatives).square().sum().item() / 8, rel=1e-6)
    gradients = torch.autograd.grad(penalty, parameters, materialize_grads=True)
    slope = sum(
        (gradient * direction).sum() for gradient, direction in zip(gradients, directions, strict=True)
    )
    move_parameters(step)
    upper = compute_penalty().item()
    move_parameters(-2 * step)
    assert slope.item() == pytest.approx((upper - compute_penalty().item()) / (2 * step), rel=1e-5)


@pytest.mark.slow
def test_training_matches_torch_adam(torch, make_rows, resolve_params):
    rows = make_rows(row_count=40, feature_count=12)
    params = resolve_params(CNN, rows, channels=4, weight_decay=0.01, label_smoothing=0.1, averaging=0.0)
    learner = CNN.build_learner(TrainingSetup.from_rows(rows, params, 0, None), params, TaskContext(), 0)
    module, x = copy.deepcopy(learner.module).cpu(), torch.tensor(rows.x).float()[:, None]
    groups = [{"params": [p], "weight_decay": 0.01 * (p.ndim > 1)} for p in module.parameters()]
    optimizer = torch.optim.Adam(groups, params["rate"])
    for step in range(1, 31):
        learner.train_batch(rows.x, np.arange(40), step, np.random.default_rng(0))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            module(x), torch.tensor(rows.y).long(), label_smoothing=0.1
        ).backward()
        optimizer.step()
    np.testing.assert_allclose(learner.compute_outputs(rows.x), module(x).detach(), atol=1e-3)
