"""Self-training: any classifier learns from unlabelled rows through its own predictions.

Each round labels all unlabelled rows afresh, keeps the most confident fraction of each predicted class, and
refits. Confidence is only ranked, so decision values serve as well as probabilities, and there is no
threshold to tune. Ranking within a class keeps an easy class from taking all early pseudo-labels.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.common.hyperparameters import drop_params
from hpcval.engine.families.common.wrapper import FamilyWrapper
from hpcval.engine.family import Model, Prediction, ProblemSize
from hpcval.engine.rows import Array, Rows, stack_rows
from hpcval.engine.settings import Params, Setting

ROUND_COUNT = 5
"""Round k keeps the fraction k / ROUND_COUNT of the unlabelled rows."""
TRIM_BLOCK_BYTES = 2**24


class SelfTrainingFamily(FamilyWrapper):
    """The model is that of the base family's last fit."""

    setting = Setting(
        "self_training",
        "flag",
        "Also learn from unlabelled rows: refit on the model's most confident predictions for them, in "
        f"{ROUND_COUNT} rounds.",
        simpler="lower",
        only={"task": ("classification",)},
    )
    param_names = ("self_training",)

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        if not params["self_training"] or self.is_baseline:
            labelled_rows = replace(rows, unlabelled=None)
            return self.base_family.resolve_params(
                self.get_base_params(params), labelled_rows, preprocess_rows
            )
        if rows.unlabelled is None:
            raise InputError("self_training = true needs unlabelled rows, and there are none; remove it")
        return super().resolve_params(params, rows, preprocess_rows)

    def chains(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[list[int]]:
        """Every candidate has its own pseudo-labels, so no two share a fit."""
        return [[candidate_index] for candidate_index in range(len(candidates))]

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        """`problem_size` counts the unlabelled rows, and the average round has about half of them."""
        estimate_fit = super().estimate_seconds
        return (1 + ROUND_COUNT) / 2 * sum(estimate_fit([params], problem_size) for params in candidates)

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        base_params, unlabelled = self.get_base_params(params), train.unlabelled
        model = self.base_family.fit(
            replace(train, unlabelled=None), base_params, context.with_prefix("round0")
        )
        if not unlabelled:
            return model
        # Freeing a block raises glibc's trim threshold to twice its size. Otherwise every round returns its
        # arrays to the operating system, and page faults take a quarter of a linear model's time.
        np.empty(TRIM_BLOCK_BYTES, np.uint8)
        all_rows, labelled_indices = _append_unlabelled_rows(train), np.arange(len(train))
        for round_number in range(1, ROUND_COUNT + 1):
            context.stop.check()
            prediction = self.base_family.predict(model, base_params, unlabelled.x, context, True)
            row_indices = select_confident_rows(prediction, round_number / ROUND_COUNT)
            all_rows.y[len(train) :] = prediction.values
            training_indices = np.append(labelled_indices, len(train) + row_indices)
            model = self.base_family.fit_with_warm_start(
                all_rows.take(training_indices),
                base_params,
                model,
                context.with_prefix(f"round{round_number}"),
            )
        # An out-of-bag score would measure the agreement with pseudo-labels.
        return replace(model, note=drop_params(model.note, "out_of_bag"))


def select_confident_rows(prediction: Prediction, fraction: float) -> Array:
    """Return the ascending indices of the `fraction` of each predicted class with the largest margins.

    The margin is the difference between the two highest class scores. Ties go to the earlier row.
    """
    assert prediction.scores is not None
    highest = second_highest = np.full(len(prediction.values), -np.inf)
    for class_scores in prediction.scores.T:
        second_highest = np.maximum(second_highest, np.minimum(highest, class_scores))
        highest = np.maximum(highest, class_scores)
    margins, selected_mask = highest - second_highest, np.zeros(len(highest), bool)
    for class_index in range(prediction.scores.shape[1]):
        member_indices = np.flatnonzero(prediction.values == class_index)
        if selected_count := round(fraction * len(member_indices)):
            member_margins = margins[member_indices]
            min_margin = np.partition(member_margins, -selected_count)[-selected_count]
            member_mask = member_margins > min_margin
            tied_indices = np.flatnonzero(member_margins == min_margin)
            member_mask[tied_indices[: selected_count - member_mask.sum()]] = True
            selected_mask[member_indices] = member_mask
    return np.flatnonzero(selected_mask)


def _append_unlabelled_rows(train: Rows) -> Rows:
    """Add the unlabelled rows, with class 0 as a placeholder, the mean weight and no auxiliary targets."""
    unlabelled, groups, weights, auxiliary = train.unlabelled, train.groups, train.weights, train.auxiliary
    assert unlabelled is not None
    added_count = len(unlabelled)
    if groups is not None:
        assert unlabelled.groups is not None
        groups = np.concatenate([groups, unlabelled.groups])
    if weights is not None:
        weights = np.concatenate([weights, np.full(added_count, weights.mean())])
    if auxiliary is not None:
        auxiliary = np.concatenate([auxiliary, np.full((added_count, auxiliary.shape[1]), np.nan)])
    return replace(
        train,
        x=stack_rows(train.x, unlabelled.x),
        y=np.concatenate([train.y, np.zeros(added_count, train.y.dtype)]),
        groups=groups,
        weights=weights,
        auxiliary=auxiliary,
        unlabelled=None,
    )
