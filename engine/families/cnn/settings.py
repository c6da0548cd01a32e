"""The hyperparameters of the `cnn` family, and its default search space."""

import math
from collections.abc import Mapping
from typing import Any

from hpcval.engine.families.common import early_stopping
from hpcval.engine.families.common.networks.settings import (
    BATCH,
    INPUT_NOISE,
    SHARED_SETTINGS,
    WEIGHT_DECAY,
    make_count_setting,
    make_regularizer_setting,
)
from hpcval.engine.ranges import DefaultSearchSpace, Range
from hpcval.engine.settings import Params, Setting

DEFAULT_STEP_COUNT = 2_000
MIN_DEFAULT_EPOCHS, MAX_DEFAULT_EPOCHS = 4, 100

_WITHOUT_MODULE: Mapping[str, tuple[Any, ...]] = {"module": (None,)}

SETTINGS = (
    Setting(
        "module",
        "text",
        'The import path of a torch.nn.Module class that replaces the built-in network, such as "nets:Net".',
    ),
    Setting("arguments", "table", "Constructor arguments of `module`; a list of tables is searched."),
    make_count_setting(
        "patch",
        "Scenes: the odd side of the square of pixels that the network sees, with bands as channels.",
        maximum=65,
    ),
    make_count_setting(
        "channels",
        "The number of filters in each convolutional layer.",
        32,
        maximum=4096,
        grid=[16, 32, 64],
        only=_WITHOUT_MODULE,
    ),
    make_count_setting("depth", "The number of convolutional layers.", 3, maximum=32, only=_WITHOUT_MODULE),
    make_count_setting(
        "kernel_size",
        "The length or side of a filter; 5 for signals and 3 for images by default.",
        maximum=255,
        only=_WITHOUT_MODULE,
    ),
    Setting(
        "pooling",
        "choice",
        "The output layer sees each filter's mean or maximum over all positions, or every position (none).",
        "none",
        ("mean", "max", "none"),
        only=_WITHOUT_MODULE,
    ),
    WEIGHT_DECAY,
    make_regularizer_setting(
        "dropout",
        "The probability of dropping an input of the output layer.",
        [0, 0.2, 0.5],
        maximum=0.95,
        only=_WITHOUT_MODULE,
    ),
    make_regularizer_setting(
        "tangent",
        "Tangent propagation: the coefficient of the outputs' squared derivative along `shift` and `zoom`, "
        "or along a shift of 1 if neither is given.",
        [0, 0.01, 0.1],
    ),
    INPUT_NOISE,
    *SHARED_SETTINGS,
    make_count_setting(
        "epochs",
        f"The number of passes over the training rows. The default gives about {DEFAULT_STEP_COUNT:,} "
        f"updates, in {MIN_DEFAULT_EPOCHS} to {MAX_DEFAULT_EPOCHS} epochs.",
    ),
    *early_stopping.SETTINGS,
    Setting("rate", "real", "The learning rate of Adam.", 0.003, above=0),
    Setting(
        "averaging",
        "real",
        "The model is the exponential moving average of the weights, with this decay per update; 0 keeps the "
        "last weights.",
        0.99,
        minimum=0,
        maximum=0.99999,
    ),
    BATCH,
)


def compute_default_epochs(params: Params, row_count: int) -> int:
    epoch_count = math.ceil(DEFAULT_STEP_COUNT / math.ceil(row_count / params["batch"]))
    return min(MAX_DEFAULT_EPOCHS, max(MIN_DEFAULT_EPOCHS, epoch_count))


def build_search_space(params: Params, row_count: int) -> DefaultSearchSpace:
    epoch_count = compute_default_epochs(params, row_count)
    space: DefaultSearchSpace = {
        "weight_decay": Range(1e-6, 1e-3, grid_size=2),
        "rate": Range(1e-3, 0.01),
        "epochs": [epoch_count // 4, epoch_count // 2, epoch_count, 2 * epoch_count],
    }
    if "module" not in params:
        space |= {
            "channels": Range(16, 64, is_integer=True),
            "depth": [2, 4],
            "kernel_size": Range(3, 7, is_integer=True),
            "pooling": ["max", "none"],
            "dropout": Range(0, 0.5, is_log=False),
        }
    return space
