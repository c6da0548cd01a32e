"""The network of overfit.toml, as a PyTorch module."""

from math import prod

from torch import nn


class Perceptron(nn.Sequential):
    def __init__(self, input_shape, output_count, width=100):
        super().__init__(
            nn.Flatten(),
            nn.Linear(prod(input_shape), width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, output_count),
        )
