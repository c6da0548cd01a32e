"""Regularisation paths with an L1 part, by the active-set Newton method in engine/csrc/glm_solver.c."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.linear.bindings import convert_array, convert_columns, ffi, is_avx2_allowed, lib
from hpcval.engine.families.linear.losses import Loss
from hpcval.engine.rows import Array, Matrix

TOLERANCE = 1e-8
"""The bound on each subgradient component, relative to its column's scale and the residual scale."""
LARGE_DESIGN_SIZE = 2**20
ITERATIVE_TOLERANCE = 1e-6
"""The bound where conjugate gradients are used on more than `LARGE_DESIGN_SIZE` rows x columns."""
MAX_PASS_COUNT = 10_000
"""The passes over the active columns for one lambda."""
MAX_FACTOR_ORDER = 2_000
"""With more active coefficients, Newton steps use conjugate gradients instead of a Cholesky factor."""

type PathSolutions = Iterator[tuple[Array, Array, bool]]
"""`(coef, intercepts, converged)` for each lambda; `coef` has shape (output_count, term_count)."""


def solve_l1_path(
    x: Matrix,
    loss: Loss,
    lambdas: Array,
    l1_factors: Array,
    l2_factors: Array,
    cancellation: CancellationToken,
    row_indices: Array | None = None,
    tolerance: float = TOLERANCE,
) -> PathSolutions:
    """Minimise loss + lambda * sum_j (l1_factors_j |w_j| + l2_factors_j w_j^2 / 2) for each of `lambdas`.

    `lambdas` decrease. `row_indices` selects the rows of a dense `x` to which `loss` refers; by default all.
    """
    output_count, is_large = len(loss.targets), len(loss.sample_weight) * x.shape[1] > LARGE_DESIGN_SIZE
    # The solver holds pointers into these buffers, so they must live as long as this generator.
    buffers = {
        "x": _convert_design(x, row_indices),
        "targets": convert_array(loss.targets),
        "sample_weight": convert_array(loss.sample_weight),
        "null_intercepts": convert_array(loss.fit_intercepts()),
        "l1_factors": convert_array(l1_factors),
        "l2_factors": convert_array(l2_factors),
        "cancelled": convert_array(cancellation.flag, "int32_t"),
    }
    scalars = {
        "loss": getattr(lib, f"GLM_{loss.name.upper()}"),
        "output_count": output_count,
        "tolerance": tolerance * loss.residual_scale,
        "iterative_tolerance": (ITERATIVE_TOLERANCE if is_large else tolerance) * loss.residual_scale,
        "max_pass_count": MAX_PASS_COUNT,
        "max_factor_order": MAX_FACTOR_ORDER,
        "allow_avx2": is_avx2_allowed(),
    }
    if not (solver := lib.glm_create(ffi.new("glm_problem *", buffers | scalars))):
        raise MemoryError
    with ffi.gc(solver, lib.glm_destroy):
        for lambda_ in lambdas.tolist():
            coef, intercepts = np.zeros((output_count, x.shape[1])), np.zeros(output_count)
            status = lib.glm_solve(solver, lambda_, convert_array(coef), convert_array(intercepts))
            cancellation.check()
            if status == lib.GLM_OUT_OF_MEMORY:
                raise MemoryError
            if output_count > 1:
                intercepts -= intercepts.sum() / output_count
            yield coef, intercepts, status == lib.GLM_CONVERGED


def _convert_design(x: Matrix, row_indices: Array | None) -> dict[str, Any]:
    if not isinstance(x, np.ndarray):
        return convert_columns(x)
    row_indices = np.arange(len(x)) if row_indices is None else row_indices
    return {
        "row_count": len(row_indices),
        "column_count": x.shape[1],
        "values": convert_array(x),
        "row_indices": convert_array(row_indices, "int32_t"),
    }
