"""The hyperparameters of the `linear` family."""

from hpcval.engine.families.common.poisson import LOSS
from hpcval.engine.settings import Params, Setting

DEFAULT_DEGREE = 1
DEFAULT_PENALTY = "l2"
DEFAULT_L1_RATIO = 0.5
DEFAULT_ORDER_WEIGHTS = "uniform"
AUTO_LAMBDA_COUNT = 100

SETTINGS = (
    Setting(
        "degree",
        "integer",
        "The maximum total degree of the polynomial terms, including interactions.",
        default=DEFAULT_DEGREE,
        minimum=1,
        maximum=200,
        simpler="lower",
    ),
    Setting(
        "lambda",
        "real",
        "The regularisation strength, relative to the mean loss. auto, the default if a penalty is given, is "
        f"a path of {AUTO_LAMBDA_COUNT} values computed from the data.",
        choices=("auto",),
        minimum=0,
        simpler="higher",
        grid={"log10": [-4, 2, 0.5]},
    ),
    Setting(
        "penalty",
        "choice",
        "l2 is ridge, l1 the lasso, and elastic the elastic net. "
        f"The default is {DEFAULT_PENALTY} if lambda is given, and otherwise none.",
        choices=("l1", "elastic", "l2", "none"),
    ),
    Setting(
        "l1_ratio",
        "real",
        "The elastic net's mixing parameter: the fraction of the penalty that is L1.",
        default=DEFAULT_L1_RATIO,
        minimum=0,
        maximum=1,
        simpler="higher",
        only={"penalty": ("elastic",)},
    ),
    Setting(
        "basis",
        "choice",
        "The polynomial basis: powers, or Legendre polynomials, for which the default scaling is range.",
        default="power",
        choices=("power", "legendre"),
    ),
    Setting(
        "order_weights",
        "choice",
        "The orders that the penalty favours. The penalty on a term of order q is multiplied by q (low), "
        "1 (uniform) or degree + 1 - q (high).",
        default=DEFAULT_ORDER_WEIGHTS,
        choices=("low", "uniform", "high"),
    ),
    LOSS,
)


def get_degree(params: Params) -> int:
    degree: int = params.get("degree", DEFAULT_DEGREE)
    return degree
