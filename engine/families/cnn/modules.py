"""The built-in convolutional network, and the construction of a user's module."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from hpcval.engine.errors import InputError
from hpcval.engine.families.cnn.architecture import Architecture
from hpcval.engine.families.cnn.devices import seed_generators
from hpcval.engine.settings import Params
from hpcval.engine.user_code.imports import import_object


class ConvolutionalNetwork(nn.Module):
    """Convolutions with ReLU, then pooling, dropout and a linear output layer."""

    def __init__(self, architecture: Architecture, params: Params) -> None:
        super().__init__()
        self.architecture, self.pooling = architecture, params["pooling"]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(
                layer.input_channel_count,
                params["channels"],
                layer.kernel_shape,
                layer.strides,
                padding=tuple(size // 2 for size in layer.kernel_shape),
            )
            for layer in architecture.list_layers(params)
        )
        for convolution in self.convolutions:
            nn.init.kaiming_normal_(convolution.weight)
        self.dropout = nn.Dropout(params.get("dropout", 0.0))
        self.head = nn.Linear(architecture.count_head_inputs(params), architecture.output_count)
        nn.init.zeros_(self.head.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.unsqueeze(2) if x.ndim == 3 else x
        for convolution in self.convolutions:
            # Channels-last convolutions are a quarter faster on a CPU, for signals too.
            x = convolution(x.contiguous(memory_format=torch.channels_last)).relu_()
        if self.pooling == "none":
            x = x.permute(0, 2, 3, 1).flatten(1)
        else:
            x = (
                x.mean((2, 3))
                if self.pooling == "mean"
                else nn.functional.adaptive_max_pool2d(x, 1).flatten(1)
            )
        return self.head(self.dropout(x))


def build_module(architecture: Architecture, params: Params, seed: int) -> nn.Module:
    """Return the network on the CPU, in evaluation mode. Its initial weights depend only on `seed`."""
    with seed_generators(seed, torch.device("cpu")):
        if "module" not in params:
            return ConvolutionalNetwork(architecture, params).eval()
        module_class, arguments = resolve_module_class(params, architecture)
        batch_shape = (2, *architecture.input_shape)
        try:
            module = module_class(**arguments).float().eval()
            outputs = module(torch.zeros(batch_shape))  # This also initialises lazy layers.
        except Exception as error:
            raise InputError(
                f"module = {params['module']!r} with the arguments {arguments} fails on a batch of shape "
                f"{batch_shape}: {type(error).__name__}: {error}"
            ) from error
    expected_shape = (2, architecture.output_count)
    actual = tuple(outputs.shape) if isinstance(outputs, torch.Tensor) else f"a {type(outputs).__name__}"
    if actual != expected_shape:
        raise InputError(
            f"module = {params['module']!r} maps a batch of shape {batch_shape} to {actual}; return one "
            f"tensor of shape {expected_shape}"
        )
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError(f"module = {params['module']!r} has no trainable parameter; add one")
    return module


def resolve_module_class(params: Params, architecture: Architecture) -> tuple[Any, Params]:
    """Return the class that `module` names, and its constructor arguments, or raise InputError."""
    module_class = import_object(params["module"])
    if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
        raise InputError(
            f"module = {params['module']!r} is not a subclass of torch.nn.Module; name the class"
        )
    signature = inspect.signature(module_class)
    shapes = {"input_shape": architecture.input_shape, "output_count": architecture.output_count}
    arguments = {name: value for name, value in shapes.items() if name in signature.parameters}
    arguments |= params.get("arguments", {})
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"module = {params['module']!r} takes {signature}: {error}; change `arguments`"
        ) from None
    return module_class, arguments


def flatten_tensors(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors]).float()


def split_like(vector: torch.Tensor, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Return views of `vector` with the shapes of `tensors`."""
    parts = vector.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def load_state_vector(tensors: Sequence[torch.Tensor], vector: torch.Tensor) -> None:
    if (value_count := sum(tensor.numel() for tensor in tensors)) != len(vector):
        raise InputError(
            f"the stored model has {len(vector):,} values, but the module now has "
            f"{value_count:,}; restore its code, or compute the run again"
        )
    with torch.no_grad():
        for tensor, part in zip(tensors, split_like(vector, tensors), strict=True):
            tensor.copy_(part)
