"""The hyperparameters that all neural families have. A regulariser that is not given is disabled."""

from typing import Any

from hpcval.engine.settings import Setting

DEFAULT_AUXILIARY_WEIGHT = 1.0


def make_regularizer_setting(name: str, description: str, grid: list[float], **options: Any) -> Setting:
    return Setting(name, "real", description, minimum=0, simpler="higher", grid=grid, **options)


def make_count_setting(name: str, description: str, default: int | None = None, **options: Any) -> Setting:
    options = {"minimum": 1, "maximum": 10**9} | options
    return Setting(name, "integer", description, default, simpler="lower", **options)


WEIGHT_DECAY = make_regularizer_setting(
    "weight_decay", "L2 penalty: the coefficient of half the sum of squared weights.", [0, 1e-4, 1e-2]
)
INPUT_NOISE = make_regularizer_setting(
    "input_noise", "The standard deviation of Gaussian noise on the inputs.", [0, 0.1, 0.3]
)
BATCH = Setting("batch", "integer", "The mini-batch size.", 64, minimum=1, maximum=10**9)
SHARED_SETTINGS = (
    make_regularizer_setting(
        "label_smoothing",
        "The fraction of each label's probability that is spread uniformly over all classes.",
        [0, 0.1],
        maximum=0.95,
        only={"task": ("classification",)},
    ),
    Setting(
        "shift",
        "integer",
        "Randomly shift signals or images by up to this many samples or pixels.",
        minimum=0,
        maximum=10**6,
        simpler="higher",
    ),
    Setting("flip", "flag", "Flip signals or images horizontally with probability 0.5."),
    make_regularizer_setting(
        "zoom",
        "Rescale signals or images by a random factor from 1 - zoom to 1 + zoom.",
        [0, 0.1],
        maximum=0.9,
    ),
    make_regularizer_setting(
        "gain", "Multiply each row by a random factor from 1 - gain to 1 + gain.", [0, 0.2], maximum=1
    ),
    Setting(
        "image",
        "list",
        "A row's image shape, [height, width] or [height, width, channels]. By default a row is a signal.",
        minimum=1,
    ),
    Setting(
        "edges",
        "choice",
        "The padding for shift and zoom: wrap around (the default), or repeat the edge value.",
        choices=("wrap", "repeat"),
    ),
    Setting(
        "auxiliary_weight",
        "real",
        "The loss weight of each auxiliary target, relative to the target; "
        f"{DEFAULT_AUXILIARY_WEIGHT:g} by default.",
        minimum=0,
    ),
    make_count_setting(
        "ensemble", "The number of networks, trained from different seeds and averaged.", maximum=10**4
    ),
)
