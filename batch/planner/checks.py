"""Checks of a plan that need its data but no fit."""

import numpy as np

from hpcval.batch.config.errors import attach_config_key
from hpcval.batch.experiment.plan import Plan
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Rows
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.metrics import check_targets
from hpcval.engine.scoring.user_metric import is_user_metric
from hpcval.engine.user_code.search_path import allow_imports_from

MAX_TARGET_MAGNITUDE = 1e100


def check_target_magnitude(rows: Rows) -> None:
    """Raise InputError if the squared errors of a continuous target could overflow or underflow."""
    if rows.classes:
        return
    magnitude = np.abs(rows.y).max()
    if magnitude and not 1 / MAX_TARGET_MAGNITUDE <= magnitude <= MAX_TARGET_MAGNITUDE:
        raise InputError(
            f"the largest target has magnitude {magnitude:.3g}, and errors can be squared only between "
            f"{1 / MAX_TARGET_MAGNITUDE:g} and {MAX_TARGET_MAGNITUDE:g}; give it in other units, or mark it "
            "as `missing`"
        )


def check_metric(metric: Metric, plan: Plan) -> None:
    """Raise InputError if `metric` is not defined for the task, the folds or a candidate of `plan`."""
    rows, splits = plan.training_data.rows, plan.splits
    check_targets(metric, rows)
    fold_targets = (rows.y[splits.get_validation_indices(fold_index)] for fold_index in range(len(splits)))
    if metric.required_output == "scores" and all(np.ptp(y) == 0 for y in fold_targets):
        raise InputError(
            f"{metric.name!r} needs two classes within a fold, since pooling the scores of different models "
            'biases it; use scheme = "kfold" with fewer folds, or another metric'
        )
    if is_user_metric(metric.name) and splits.is_leave_one_out:
        raise InputError(
            f'{metric.name!r} is computed on each fold, and these have one row; use scheme = "kfold"'
        )
    if metric.required_output == "probabilities":
        for candidate in plan.candidates:
            if not candidate.family.calibrated(candidate.params):
                raise InputError(
                    f"{metric.name!r} needs probabilities, which this {candidate.family_name} does not give; "
                    "set probability = true for an SVM, or choose auc"
                )


def verify_candidates(plan: Plan) -> None:
    """Run the checks that may import code which the run file names. Only commands that compute call this."""
    allow_imports_from(plan.run.directory)
    plan.load_user_metric()
    with attach_config_key(plan.run.path, "model"):
        for candidate in plan.candidates:
            if candidate.is_outdated:
                raise InputError(
                    f"the code of {candidate.label} has changed since this plan was pinned; use the run "
                    "file, as in `hpcval submit RUN.toml`"
                )
            candidate.family.verify_params(candidate.params)
