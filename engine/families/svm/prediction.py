"""Decision values, one-vs-one votes and class scores, computed from kernel expansions in blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.bindings import check_status, lib, to_pointer
from hpcval.engine.families.svm.expansion import KernelExpansion, SinglePrecisionExpansion
from hpcval.engine.families.svm.kernel import Kernel
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.families.svm.probability import compute_class_probabilities
from hpcval.engine.families.svm.rounding_bound import RoundingBound, find_certain_winners
from hpcval.engine.rows import Array, Matrix

MAX_DECISION_VALUE = 1e100
"""Decision values are clipped to this magnitude, so that their squares are finite."""
MIN_SINGLE_PRECISION_SIZE = 1024
"""With fewer rows or support vectors, a first pass in single precision does not repay its preparation."""
PILOT_ROW_COUNT = 256
MAX_RECHECKED_FRACTION = 0.4
"""If more of the first PILOT_ROW_COUNT rows need double precision, all rows are predicted with it."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """Models that share their vectors and kernel. The arrays are `SvmModel`'s with a leading model axis."""

    expansion: KernelExpansion
    kernel: Kernel
    classes: Array
    """The class indices, which all models share."""
    coefficients: Array
    rho: Array
    prob_a: Array
    prob_b: Array
    cache_tiles: bool = False

    @classmethod
    def from_model(cls, model: SvmModel) -> Predictor:
        expansion = KernelExpansion(
            model.support_vectors, model.support_counts.astype(int), model.kernel.name
        )
        arrays = model.coefficients, model.rho, model.prob_a, model.prob_b
        coefficients, rho, prob_a, prob_b = (np.array([array], float) for array in arrays)
        return cls(expansion, model.kernel, model.classes, coefficients, rho, prob_a, prob_b)

    def predict(
        self, x: Matrix, context: TaskContext, output_classes: Array, with_scores: bool
    ) -> tuple[Array, Array | None]:
        """Return `(y_pred, scores)` for any formulation, with the shapes of `predict_classes`.

        `output_classes` holds all class indices, with the inlier class first. It is empty for regression.
        """
        if len(self.classes):
            return self.predict_classes(x, context, len(output_classes), with_scores)
        values = self.compute_decision_values(x, context)[:, :, 0]
        if not len(output_classes):
            return values, None
        y_pred = np.where(values > 0, output_classes[0], output_classes[-1])
        signs = np.where(np.arange(len(output_classes)) == output_classes[0], 1.0, -1.0)
        return y_pred, values[:, :, None] * signs if with_scores else None

    def predict_classes(
        self, x: Matrix, context: TaskContext, class_count: int, with_scores: bool
    ) -> tuple[Array, Array | None]:
        """Return class indices of shape (model_count, row_count), and the class scores or None.

        The scores have shape (model_count, row_count, class_count), including classes absent from training.
        """
        if not with_scores and self._benefits_from_single_precision(x):
            y_pred, certain_mask = self._classify_in_single_precision(x, context)
            uncertain_rows = np.flatnonzero(~certain_mask)
            y_pred[:, uncertain_rows] = self._classify(x[uncertain_rows], context, class_count, False)[0]
            return y_pred, None
        return self._classify(x, context, class_count, with_scores)

    def _benefits_from_single_precision(self, x: Matrix) -> bool:
        model_count, _, vector_count = self.coefficients.shape
        return (
            SinglePrecisionExpansion.supports(self.expansion.vectors, self.kernel.name)
            and not self.expansion.is_single_precision
            and model_count == 1
            and not self.prob_b.size
            and min(x.shape[0], vector_count) >= MIN_SINGLE_PRECISION_SIZE
        )

    def _classify_in_single_precision(self, x: Matrix, context: TaskContext) -> tuple[Array, Array]:
        """Return the one model's class indices, and a mask of the rows where rounding cannot change them."""
        expansion = SinglePrecisionExpansion(self.expansion.vectors, self.expansion.class_sizes, "rbf")
        bound = RoundingBound(expansion, self.kernel.gamma, self.coefficients[0])
        coefficients = np.vstack([self.coefficients[0], bound.weights])[None]
        predictor = replace(self, expansion=expansion, coefficients=coefficients)

        def classify_block(sums: Array, block: Matrix) -> tuple[Array, Array]:
            y_pred, decision_values = self._count_votes(np.ascontiguousarray(sums[:, :-1]), True)
            errors = bound.compute_errors(sums[:, -1], block)
            return y_pred[0], find_certain_winners(y_pred[0], decision_values[0], errors)

        blocks = predictor._map_blocks(x[:PILOT_ROW_COUNT], context, classify_block)
        if np.mean(~np.concatenate([mask for _, mask in blocks])) > MAX_RECHECKED_FRACTION:
            return np.zeros((1, x.shape[0]), np.int32), np.zeros(x.shape[0], bool)
        blocks += predictor._map_blocks(x[PILOT_ROW_COUNT:], context, classify_block)
        y_pred, certain_mask = map(np.concatenate, zip(*blocks, strict=True))
        return self.classes[y_pred].astype(np.int32)[None], certain_mask

    def _classify(
        self, x: Matrix, context: TaskContext, class_count: int, with_scores: bool
    ) -> tuple[Array, Array | None]:
        is_calibrated = bool(self.prob_b.size)
        needs_scores = with_scores or is_calibrated

        def classify_block(sums: Array, _: Matrix) -> tuple[Array, Array]:
            y_pred, decision_values = self._count_votes(sums, needs_scores)
            if not needs_scores:
                return y_pred, decision_values
            scores = np.full((*y_pred.shape, class_count), 0.0 if is_calibrated else -MAX_DECISION_VALUE)
            for model_index, model_values in enumerate(decision_values):
                model_scores = self._compute_scores(model_index, model_values)
                scores[model_index][:, self.classes] = model_scores
                if is_calibrated:
                    y_pred[model_index] = model_scores.argmax(axis=1)
            return y_pred, scores

        y_pred_blocks, score_blocks = zip(*self._map_blocks(x, context, classify_block), strict=True)
        y_pred = self.classes[np.concatenate(y_pred_blocks, axis=1)].astype(np.int32)
        return y_pred, np.concatenate(score_blocks, axis=1) if with_scores else None

    def compute_decision_values(self, x: Matrix, context: TaskContext) -> Array:
        """Return the decision values, with shape (model_count, row_count, pair_count)."""
        blocks = self._map_blocks(x, context, lambda sums, _: self._count_votes(sums, True)[1])
        return np.concatenate(blocks, axis=1)

    def _compute_scores(self, model_index: int, decision_values: Array) -> Array:
        if self.prob_b.size:
            prob_a, prob_b = self.prob_a[model_index], self.prob_b[model_index]
            return compute_class_probabilities(decision_values, prob_a, prob_b, len(self.classes))
        return compute_one_vs_rest_scores(decision_values, len(self.classes))

    def _map_blocks[T](
        self, x: Matrix, context: TaskContext, process_sums: Callable[[Array, Matrix], T]
    ) -> list[T]:
        """Apply `process_sums` to the kernel expansions and the rows of each block, in parallel."""
        expansion = self.expansion
        model_count, coef_row_count, vector_count = self.coefficients.shape
        sum_count, class_count = model_count * coef_row_count, len(expansion.class_ranges)
        with np.errstate(all="ignore"):
            weights = expansion.compute_primal_weights(self.coefficients.reshape(sum_count, vector_count))
        terms = expansion.prepare_terms(self.coefficients) if weights is None else []
        max_block_size = (
            (512 if expansion.is_single_precision else 256)
            if isinstance(expansion.vectors, np.ndarray)
            else 2048
        )
        block_size = int(np.clip(2**19 // max(1, sum_count * class_count), 8, max_block_size))
        if block_size > 64:
            block_size -= block_size % 64

        def process_block(start: int) -> T:
            context.stop.check()
            block = x[start : start + block_size]
            with np.errstate(all="ignore"):
                if weights is not None:
                    return process_sums(expansion.compute_linear_sums(weights, block), block)
                sums = np.zeros((class_count, sum_count, block.shape[0]))
                cache_key = (start, block_size) if self.cache_tiles else None
                expansion.accumulate_sums(sums, self.kernel, terms, block, context.stop, cache_key)
                return process_sums(sums, block)

        return context.worker_group.map(process_block, range(0, max(x.shape[0], 1), block_size))

    def _count_votes(self, sums: Array, with_decision_values: bool) -> tuple[Array, Array]:
        """Return the predicted indices into `classes`, and the decision values (empty unless requested)."""
        (model_count, pair_count), row_count = self.rho.shape, sums.shape[2]
        y_pred = np.zeros((model_count, row_count), np.int32)
        if len(self.classes):
            values = np.empty((model_count, pair_count if with_decision_values else 0, row_count))
            arrays = sums, np.ascontiguousarray(self.rho), y_pred, values if with_decision_values else None
            check_status(lib.svm_vote(len(self.classes), model_count, row_count, *map(to_pointer, arrays)))
        else:
            values = (sums[0] - self.rho)[:, None]
        return y_pred, np.nan_to_num(values).clip(-MAX_DECISION_VALUE, MAX_DECISION_VALUE).transpose(0, 2, 1)


def compute_decision_values(model: SvmModel, x: Matrix, context: TaskContext) -> Array:
    """Return LIBSVM's decision values, of shape (row_count, pair_count). For regression they are y_pred."""
    values: Array = Predictor.from_model(model).compute_decision_values(x, context)[0]
    return values


def compute_one_vs_rest_scores(decision_values: Array, class_count: int) -> Array:
    """Convert decision values of shape (row_count, pair_count) to scores of shape (row_count, class_count).

    Two classes get the decision value and its negative. With more, as in scikit-learn, a class gets its vote
    count plus the sum of its decision values mapped into (-1/3, 1/3).
    """
    confidences, vote_counts = np.zeros((2, len(decision_values), class_count))
    pair_end = 0
    for class_index in range(class_count - 1):
        later_classes = slice(class_index + 1, None)
        pair_start, pair_end = pair_end, pair_end + class_count - class_index - 1
        values = decision_values[:, pair_start:pair_end]
        confidences[:, class_index] += values.sum(axis=1)
        confidences[:, later_classes] -= values
        vote_counts[:, class_index] += (values > 0).sum(axis=1)
        vote_counts[:, later_classes] += values <= 0
    if class_count <= 2:
        return np.asarray(confidences)
    scores: Array = vote_counts + confidences / (3 * (np.abs(confidences) + 1))
    return scores
