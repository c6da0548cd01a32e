"""A worst-case bound on the error of RBF decision values from single-precision distances.

Let u be the unit roundoff, d the feature count, and K = exp(-t) with t = gamma |v - x|^2. To first order,
the relative error of K is at most u ((d + 16) t + 2 gamma (|v|^2 + |x|^2)). The first term is from the
arithmetic, and the second from rounding the centred points.

With weights w = max|alpha|, Jensen's inequality gives sum(w t K) <= B log(W / B), where B = sum(w K) and
W = sum(w). The bound therefore costs only one more kernel expansion, B.
"""

import numpy as np

from hpcval.engine.families.svm.expansion import SinglePrecisionExpansion
from hpcval.engine.rows import Array, Matrix

UNIT_ROUNDOFF = 2.0**-24
MIN_KERNEL_VALUE = 2.0**-100
"""The core raises smaller single-precision kernel values to this."""
MAX_SQUARED_NORM = 1e30
"""Above it, a distance could overflow. Its reciprocal covers underflow."""
DOUBLE_PRECISION_ERROR = 1e-11
"""Allows for the relative error of the sums, and of the double-precision prediction."""


class RoundingBound:
    def __init__(self, expansion: SinglePrecisionExpansion, gamma: float, coefficients: Array) -> None:
        """`coefficients` has shape (coef_row_count, vector_count)."""
        self._expansion, self._gamma = expansion, gamma
        self.weights: Array = np.abs(coefficients).max(axis=0)
        """Shape (vector_count,): the coefficients of the expansion B."""
        self._weight_sums = np.array(
            [[self.weights[begin:end].sum()] for begin, end in expansion.class_ranges]
        )
        self._max_squared_norm = self._compute_squared_norms(expansion.vectors).max()

    def compute_errors(self, weighted_sums: Array, x: Matrix) -> Array:
        """Bound the error of each class's sums at the rows of `x`. It is not finite if there is no bound.

        `weighted_sums` holds B. It and the result have shape (class_count, row_count).
        """
        squared_norms = self._compute_squared_norms(x) + self._max_squared_norm + 1 / MAX_SQUARED_NORM
        input_errors = np.where(
            squared_norms < MAX_SQUARED_NORM, 2 * UNIT_ROUNDOFF * self._gamma * squared_norms, np.inf
        )
        arithmetic_error = UNIT_ROUNDOFF * (self._expansion.vectors.shape[1] + 16)
        mean_exponents = np.log(np.fmax(self._weight_sums / weighted_sums, 1))
        relative_errors = arithmetic_error * mean_exponents + input_errors + DOUBLE_PRECISION_ERROR
        higher_order_factors = np.exp(2 * (input_errors - arithmetic_error * np.log(MIN_KERNEL_VALUE)))
        errors: Array = weighted_sums * relative_errors + self._weight_sums * MIN_KERNEL_VALUE
        return np.asarray(errors * higher_order_factors)

    def _compute_squared_norms(self, x: Matrix) -> Array:
        rows = self._expansion.centre_rows(x)
        return np.asarray(np.einsum("ij,ij->i", rows, rows, dtype=float))


def find_certain_winners(y_pred: Array, decision_values: Array, errors: Array) -> Array:
    """Return a mask of the rows where class `y_pred` beats every other class by more than the error.

    `decision_values` has shape (row_count, pair_count), and `errors` (class_count, row_count).
    """
    class_count, row_count = errors.shape
    class_i, class_j = np.triu_indices(class_count, 1)
    pair_indices = np.zeros((class_count, class_count), int)
    pair_indices[class_i, class_j] = pair_indices[class_j, class_i] = np.arange(len(class_i))
    signs = np.sign(np.arange(class_count) - y_pred[:, None])
    margins = signs * np.take_along_axis(decision_values, pair_indices[y_pred], axis=1)
    pair_errors = errors.T + errors[y_pred, np.arange(row_count)][:, None]
    return np.asarray(((margins > pair_errors) | (signs == 0)).all(axis=1))
