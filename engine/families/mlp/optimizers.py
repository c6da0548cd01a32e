"""Optimiser steps. Each updates `parameters` and `moments` in place, and may overwrite `gradient`.

`moments` has shape (2, parameter_count), and `step` counts from 1.
"""

from collections.abc import Callable

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.settings import Params


def apply_sgd_step(parameters: Array, gradient: Array, moments: Array, step: int, params: Params) -> None:
    gradient *= params["rate"]
    if momentum := params.get("momentum"):
        velocity = moments[0]
        velocity *= momentum
        velocity += gradient
        gradient = velocity
    parameters -= gradient


def apply_adam_step(parameters: Array, gradient: Array, moments: Array, step: int, params: Params) -> None:
    """Apply Adam (Kingma and Ba 2015).

    The moments are stored as decaying sums, without their factors 1 - beta. Those factors and the bias
    corrections are folded into two scalars, which saves passes over the parameters.
    """
    beta1, beta2, epsilon = 0.9, 0.999, 1e-8
    first_moment, second_moment = moments[0], moments[1]
    first_moment *= beta1
    first_moment += gradient
    second_moment *= beta2
    second_moment += np.square(gradient, out=gradient)
    rms_correction = ((1 - beta2) / (1 - beta2**step)) ** 0.5
    update = np.sqrt(second_moment, out=gradient)
    update += epsilon / rms_correction
    np.divide(first_moment, update, out=update)
    update *= params["rate"] * (1 - beta1) / (1 - beta1**step) / rms_correction
    parameters -= update


OPTIMIZERS: dict[str, Callable[[Array, Array, Array, int, Params], None]] = {
    "adam": apply_adam_step,
    "sgd": apply_sgd_step,
}
