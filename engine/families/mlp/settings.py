"""The hyperparameters of the `mlp` family. A regulariser that is not given is disabled."""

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
from hpcval.engine.families.mlp.network import ACTIVATIONS
from hpcval.engine.families.mlp.optimizers import OPTIMIZERS
from hpcval.engine.settings import Setting

DEFAULT_WIDTH = 100
DEFAULT_DEPTH = 1
DEFAULT_ACTIVATION = "relu"
DEFAULT_EPOCHS = 100
DEFAULT_ADAM_RATE = 0.003
DEFAULT_SGD_RATES = {"classification": 0.1, "regression": 0.01}

_WITHOUT_PRETRAINING: Mapping[str, tuple[Any, ...]] = {"start_from": (None,)}


SETTINGS = (
    Setting(
        "start_from",
        "text",
        "Transfer learning: the run file of a finished run whose network initialises the hidden layers. "
        "The output layer is new.",
    ),
    Setting("freeze", "integer", "The number of pretrained layers to freeze.", minimum=0, simpler="higher"),
    make_count_setting(
        "width",
        "The number of units in each hidden layer; 0 gives a linear model.",
        DEFAULT_WIDTH,
        minimum=0,
        grid=[30, 100, 300],
        only=_WITHOUT_PRETRAINING,
    ),
    make_count_setting(
        "depth", "The number of hidden layers.", DEFAULT_DEPTH, maximum=100, only=_WITHOUT_PRETRAINING
    ),
    Setting(
        "activation",
        "choice",
        "The activation function of the hidden layers.",
        DEFAULT_ACTIVATION,
        ACTIVATIONS,
        only=_WITHOUT_PRETRAINING,
    ),
    WEIGHT_DECAY,
    make_regularizer_setting(
        "l1", "L1 penalty: the coefficient of the sum of absolute weights.", [0, 1e-5, 1e-3]
    ),
    make_regularizer_setting(
        "l1_activations", "The coefficient of the sum of absolute hidden activations.", [0, 1e-3]
    ),
    Setting(
        "max_norm", "real", "The maximum L2 norm of a unit's incoming weights.", above=0, simpler="lower"
    ),
    make_regularizer_setting(
        "dropout", "The probability of dropping a hidden unit.", [0, 0.2, 0.5], maximum=0.95
    ),
    INPUT_NOISE,
    make_regularizer_setting(
        "weight_noise", "The standard deviation of Gaussian noise on the weights.", [0, 0.01, 0.03]
    ),
    make_regularizer_setting(
        "adversarial", "Adversarial training: the step size of the fast gradient sign method.", [0, 0.05]
    ),
    *SHARED_SETTINGS,
    make_count_setting(
        "epochs", f"The number of passes over the training rows; {DEFAULT_EPOCHS} unless `steps` is given."
    ),
    make_count_setting("steps", "The number of updates, instead of `epochs`; rounded up to whole epochs."),
    *early_stopping.SETTINGS,
    Setting("optimizer", "choice", "The optimisation algorithm.", "adam", tuple(OPTIMIZERS)),
    Setting(
        "rate",
        "real",
        f"The learning rate. The default is {DEFAULT_ADAM_RATE} for Adam; for SGD it is "
        f"{DEFAULT_SGD_RATES['classification']}, or {DEFAULT_SGD_RATES['regression']} in regression.",
        above=0,
    ),
    Setting(
        "momentum",
        "real",
        "The momentum coefficient of SGD.",
        minimum=0,
        maximum=0.999,
        only={"optimizer": ("sgd",)},
    ),
    BATCH,
)
