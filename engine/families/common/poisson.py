"""The setting `loss` of the families that offer the Poisson deviance, and the check of its target."""

from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.settings import Setting

LOSS = Setting(
    "loss",
    "choice",
    "The regression loss: squared error (the default), or the Poisson deviance with a log link, for "
    "counts and rates.",
    choices=("squared", "poisson"),
    only={"task": ("regression",)},
)


def check_poisson_target(y: Array) -> None:
    if y.min() < 0:
        raise InputError(
            f'loss = "poisson" requires a target of at least 0; got {y.min():g}; write loss = "squared"'
        )
