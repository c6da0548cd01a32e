"""Shapes, regularisers, users' modules and devices of the `cnn` family."""

import numpy as np
import pytest

from hpcval.engine.context import TaskContext, WorkerGroup
from hpcval.engine.errors import InputError
from hpcval.engine.families.registry import get_family
from hpcval.engine.rows import Rows

CNN = get_family("cnn")
MODULES = """
import torch
from torch import nn

class Normalized(nn.Sequential):
    def __init__(self, input_shape, output_count, width=4):
        super().__init__(
            nn.Conv1d(input_shape[0], width, 3), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.3),
            nn.Flatten(), nn.Dropout(0.1), nn.LazyLinear(output_count),
        )

class Masked(nn.Linear):
    def __init__(self, fill):
        super().__init__(6, 3)
        self.register_buffer("mask", torch.full((6, 6), float(fill)).fill_diagonal_(0))

    def forward(self, x):
        return super().forward(x[:, 0] @ self.mask.softmax(1))

class Unflattened(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)

class TooWide(nn.Linear):
    def __init__(self):
        super().__init__(99, 3)

def not_a_class(): ...
"""
pytestmark = pytest.mark.usefixtures("torch")


@pytest.fixture
def user_modules(tmp_path, monkeypatch):
    (tmp_path / "cnn_test_modules.py").write_text(MODULES)
    monkeypatch.syspath_prepend(tmp_path)


def predict_scores(model, params, x):
    return CNN.predict(model, params, x, TaskContext(), True).scores


def test_pooled_filters_detect_a_pattern_at_unseen_positions(resolve_params):
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 0.1, (120, 8, 8)), np.arange(120, dtype=np.int32) % 2
    for index, (image, label) in enumerate(zip(x, y, strict=True)):
        top = rng.integers(1, 3) if index < 80 else 5
        (image if label else image.T)[top, 3:6] += 1
    rows = Rows(x.reshape(120, 64), y, ("vertical", "horizontal"))
    params = resolve_params(CNN, rows, image=[8, 8], channels=8, depth=1, pooling="max", epochs=20, rate=0.03)
    model = CNN.fit(rows.take(np.arange(80)), params, TaskContext())
    assert (predict_scores(model, params, rows.x[80:]).argmax(axis=1) == y[80:]).all()


@pytest.mark.parametrize("image", [[1, 1], [1, 6, 2], [7, 1], [5, 6, 3]])
@pytest.mark.parametrize("kernel_size", [2, 9])
def test_any_shape_fits_any_kernel(resolve_params, image, kernel_size):
    rows = Rows(np.random.default_rng(0).normal(size=(3, np.prod(image))), np.arange(3.0))
    options = {"channels": 2, "epochs": 1, "zoom": 0.1, "tangent": 0.1}
    params = resolve_params(CNN, rows, image=image, kernel_size=kernel_size, **options)
    model = CNN.fit(rows, params, TaskContext())
    assert model.converged
    assert CNN.predict(model, params, rows.x, TaskContext(), False).values.shape == (3,)


@pytest.mark.slow
def test_each_regularizer_increases_the_training_loss(make_rows, resolve_params):
    rows = make_rows(row_count=60)

    def compute_training_loss(**overrides):
        params = resolve_params(CNN, rows, channels=8, depth=2, rate=0.03, epochs=60, **overrides)
        return CNN.fit(rows, params, TaskContext()).note["curve"]["training_loss"][-1]

    unregularized_loss = compute_training_loss()
    for name, value in {"weight_decay": 0.05, "dropout": 0.6, "tangent": 0.1, "shift": 1}.items():
        assert compute_training_loss(**{name: value}) > 1.3 * unregularized_loss, name


def test_a_random_module_with_buffers_is_independent_of_threads(
    torch, user_modules, make_rows, resolve_params
):
    rows = make_rows(row_count=65)  # The last batch has one row.
    params = resolve_params(CNN, rows, module="cnn_test_modules:Normalized", ensemble=3, epochs=6, rate=0.05)
    generator_state = torch.get_rng_state()
    model, threaded = (
        CNN.fit(rows, params, TaskContext(worker_group=WorkerGroup(count))) for count in (1, 3)
    )
    np.testing.assert_equal(threaded.arrays, model.arrays)
    assert torch.equal(torch.get_rng_state(), generator_state)
    scores = predict_scores(model, params, rows.x)
    assert np.mean(scores.argmax(axis=1) == rows.y) > 0.5
    np.testing.assert_allclose(predict_scores(model, params, rows.x[:1]), scores[:1], atol=1e-5)


def test_an_infinite_mask_trains_like_a_finite_one(user_modules, make_rows, resolve_params):
    rows, scores = make_rows(), []
    for fill in ("-inf", "-1e9"):
        params = resolve_params(
            CNN, rows, module="cnn_test_modules:Masked", arguments={"fill": fill}, epochs=3
        )
        model = CNN.fit(rows, params, TaskContext())
        assert model.converged
        scores.append(predict_scores(model, params, rows.x))
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Missing", {}, "cannot be imported"),
        ("not_a_class", {}, "is not a subclass of torch.nn.Module"),
        ("Normalized", {"depth": 1}, "unexpected keyword argument 'depth'"),
        ("Unflattened", {}, r"to \(2, 1, 3\); return one tensor of shape \(2, 3\)"),
        ("TooWide", {}, r"fails on a batch of shape \(2, 1, 6\): RuntimeError"),
    ],
)
def test_an_unusable_module_is_explained(user_modules, make_rows, resolve_params, name, arguments, message):
    rows = make_rows()
    params = resolve_params(CNN, rows, module=f"cnn_test_modules:{name}", arguments=arguments)
    with pytest.raises(InputError, match=message):
        CNN.verify_params(params)
        CNN.fit(rows, params, TaskContext())


def test_a_diverged_fit_is_not_converged(make_rows, resolve_params):
    rows = make_rows()
    params = resolve_params(CNN, rows, channels=2, rate=1e20, epochs=2)
    model = CNN.fit(rows, params, TaskContext())
    assert not model.converged
    assert np.isfinite(predict_scores(model, params, rows.x)).all()


def test_workers_take_the_visible_gpus_in_turn(torch, monkeypatch):
    from hpcval.engine.families.cnn.devices import select_device

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert str(select_device(1)) == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [str(select_device(index)) for index in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
