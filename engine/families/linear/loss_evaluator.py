"""A loss's derivatives along a line of raw predictions, from the C core."""

from dataclasses import dataclass
from typing import Any

from hpcval.engine.families.linear.bindings import (
    allocate_aligned,
    convert_array,
    ffi,
    is_avx2_allowed,
    lib,
)
from hpcval.engine.families.linear.losses import Loss
from hpcval.engine.rows import Array


@dataclass(frozen=True, eq=False)
class LossState:
    """The loss at one point. The arrays have shape (output_count, row_count)."""

    raw_prediction: Array
    residuals: Array
    """The gradient with respect to `raw_prediction`."""
    curvature: Array
    struct: Any


class LossEvaluator:
    """The row count of `loss` must be a multiple of `lib.GLM_ROW_MULTIPLE`."""

    def __init__(self, loss: Loss) -> None:
        output_count, row_count = self.shape = loss.targets.shape
        assert row_count % lib.GLM_ROW_MULTIPLE == 0
        self.buffers = {"targets": convert_array(loss.targets), "weights": convert_array(loss.sample_weight)}
        scalars = {"kind": getattr(lib, f"GLM_{loss.name.upper()}"), "output_count": output_count}
        self.loss = ffi.new("Loss *", self.buffers | scalars | {"length": row_count})
        self.allow_avx2 = is_avx2_allowed()
        self.state, self.trial_state = self._allocate_state(), self._allocate_state()

    def evaluate_trial(self, origin: Array, step_size: float, direction: Array) -> None:
        """Set `trial_state` to the loss at origin + step_size * direction."""
        lib.glm_evaluate_loss(
            self.loss,
            convert_array(origin),
            step_size,
            convert_array(direction),
            self.allow_avx2,
            self.trial_state.struct,
        )

    def accept_trial(self) -> None:
        self.state, self.trial_state = self.trial_state, self.state

    def compute_curvature(self, direction: Array) -> float:
        """Return the second derivative at `state` along `direction`. It overwrites `trial_state`."""
        scratch = self.trial_state.struct.curvature
        return float(
            lib.glm_compute_curvature(
                self.loss, self.state.struct, convert_array(direction), self.allow_avx2, scratch
            )
        )

    def _allocate_state(self) -> LossState:
        raw_prediction, residuals, curvature = arrays = allocate_aligned((3, *self.shape))
        struct = ffi.new("LossState *", [*map(convert_array, arrays)])
        return LossState(raw_prediction, residuals, curvature, struct)
