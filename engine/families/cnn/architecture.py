"""The shapes of a network, which planning computes without PyTorch."""

import math
from typing import NamedTuple

from hpcval.engine.rows import Array
from hpcval.engine.settings import Params

MIN_DOWNSAMPLED_SIZE = 5
"""Every layer but the first halves the axes that have at least this many positions."""


class Layer(NamedTuple):
    """One convolution. Pairs are (vertical, horizontal)."""

    input_channel_count: int
    kernel_shape: tuple[int, ...]
    strides: tuple[int, ...]
    output_position_count: int

    @property
    def fan_in(self) -> int:
        return self.input_channel_count * math.prod(self.kernel_shape)


class Architecture(NamedTuple):
    """A row is an image in (height, width, channel) order. A signal is an image of height 1."""

    height: int
    width: int
    channel_count: int
    output_count: int

    @classmethod
    def from_params(cls, params: Params, feature_count: int, output_count: int) -> Architecture:
        default_shape = (params["patch"],) * 2 if "patch" in params else (1, feature_count)
        height, width = map(int, params.get("image", default_shape)[:2])
        return cls(height, width, max(1, feature_count // (height * width)), output_count)

    @classmethod
    def from_array(cls, array: Array) -> Architecture:
        return cls(*array.tolist())

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row in PyTorch's order: (channels, length) or (channels, height, width)."""
        sizes = (self.height, self.width) if self.height > 1 else (self.width,)
        return (self.channel_count, *sizes)

    def list_layers(self, params: Params) -> list[Layer]:
        """Return the built-in network's convolutions. Each pads its input with half a kernel of zeros."""
        kernel_size = params.get("kernel_size", 3 if min(self.height, self.width) > 1 else 5)
        layers: list[Layer] = []
        sizes = [self.height, self.width]
        for layer_index in range(params["depth"]):
            kernel_shape = tuple(kernel_size if size > 1 else 1 for size in sizes)
            strides = tuple(2 if layer_index and size >= MIN_DOWNSAMPLED_SIZE else 1 for size in sizes)
            sizes = [
                (size - kernel % 2) // stride + 1
                for size, kernel, stride in zip(sizes, kernel_shape, strides, strict=True)
            ]
            input_channel_count = params["channels"] if layer_index else self.channel_count
            layers.append(Layer(input_channel_count, kernel_shape, strides, math.prod(sizes)))
        return layers

    def count_head_inputs(self, params: Params) -> int:
        position_count = self.list_layers(params)[-1].output_position_count
        return int(params["channels"] * (position_count if params["pooling"] == "none" else 1))

    def estimate_cost(self, params: Params) -> NetworkCost:
        """A user's module is assumed to cost as much as the default network."""
        params = {"channels": 32, "depth": 3, "pooling": "none", **params}
        layers, channel_count = self.list_layers(params), params["channels"]
        head_size = self.count_head_inputs(params) * self.output_count
        return NetworkCost(
            head_size + channel_count * sum(layer.fan_in for layer in layers),
            math.prod(self.input_shape)
            + channel_count * sum(layer.output_position_count for layer in layers),
            head_size + channel_count * sum(layer.fan_in * layer.output_position_count for layer in layers),
        )


class NetworkCost(NamedTuple):
    weight_count: int
    activation_count: int
    """Per row, as is `multiplication_count`."""
    multiplication_count: int
