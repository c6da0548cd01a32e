"""The SVM family's hyperparameters, and their validation against the data."""

from collections.abc import Callable

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.families.common.class_weights import apply_class_weights, validate_class_weights
from hpcval.engine.families.svm.precomputed import get_serial_numbers
from hpcval.engine.rows import Rows, dense
from hpcval.engine.settings import Params, Setting

DEFAULT_EPSILON = 0.1

SETTINGS = (
    Setting(
        "kernel",
        "choice",
        'The kernel. "poly" is short for "polynomial". With "precomputed", each row holds its serial number '
        "and then its kernel values, as in LIBSVM.",
        "rbf",
        ("linear", "polynomial", "poly", "rbf", "sigmoid", "precomputed"),
    ),
    Setting(
        "formulation",
        "choice",
        '"c" is C-SVC or epsilon-SVR, and "nu" is nu-SVC or nu-SVR, depending on the task. "one-class" '
        "trains without the labels, and predicts class 1 for inliers and -1 for outliers.",
        "c",
        ("c", "nu", "one-class"),
    ),
    Setting(
        "degree",
        "integer",
        "The polynomial kernel's degree.",
        3,
        minimum=0,
        maximum=1000,
        simpler="lower",
        only={"kernel": ("polynomial", "poly")},
        grid=[2, 3, 4],
    ),
    Setting(
        "C",
        "real",
        "The penalty on training errors; lower values regularise more. nu-SVC does not use it.",
        1.0,
        above=0,
        maximum=1e30,
        simpler="lower",
        only={"formulation": ("c", "nu")},
        grid={"log2": [-5, 15, 2]},
    ),
    Setting(
        "nu",
        "real",
        "An upper bound on the fraction of margin errors, and a lower bound on that of support vectors.",
        0.5,
        above=0,
        maximum=1,
        simpler="higher",
        only={"formulation": ("nu", "one-class")},
        grid=[0.05, 0.1, 0.2, 0.4],
    ),
    Setting(
        "gamma",
        "real",
        'The kernel coefficient; higher values fit finer detail. "auto" is 1 / the number of features.',
        "auto",
        ("auto",),
        minimum=0,
        simpler="lower",
        only={"kernel": ("polynomial", "poly", "rbf", "sigmoid")},
        grid={"log2": [-15, 3, 2]},
    ),
    Setting(
        "coef0",
        "real",
        "The constant term of the polynomial and sigmoid kernels.",
        0.0,
        only={"kernel": ("polynomial", "poly", "sigmoid")},
    ),
    Setting(
        "epsilon",
        "real",
        "The half-width of the tube in which regression errors have no loss, in the target's units. By "
        f"default it is {DEFAULT_EPSILON}, on the standardised target.",
        minimum=0,
        simpler="higher",
        only={"task": ("regression",), "formulation": ("c",)},
    ),
    Setting(
        "scale_target",
        "flag",
        "Standardise the target on the training rows, so that C, epsilon and tolerance are in its standard "
        "deviations. LIBSVM does not. The default is true unless epsilon is given.",
        only={"task": ("regression",), "formulation": ("c", "nu")},
    ),
    Setting(
        "class_weight",
        "table",
        'Multiplies C by class, as in { rare = 5 }. "balanced" gives every class the same total weight.',
        choices=("none", "balanced"),
        only={"task": ("classification",), "formulation": ("c", "nu")},
    ),
    Setting(
        "probability",
        "flag",
        "Estimate class probabilities, and predict the most probable class. It adds five fits.",
        False,
        only={"formulation": ("c", "nu")},
    ),
    Setting("tolerance", "real", "LIBSVM's stopping tolerance.", 0.001, above=0),
)


def resolve_params(params: Params, rows: Rows, get_preprocessed: Callable[[], Rows]) -> Params:
    """Return a canonical copy of `params`. Raise InputError if they are invalid for `rows`."""
    params = dict(params)
    if params["kernel"] == "poly":
        params["kernel"] = "polynomial"
    if params["kernel"] == "precomputed":
        _check_precomputed_kernel(rows, get_preprocessed())
    if params.get("class_weight") == "none":
        del params["class_weight"]
    if isinstance(params.get("class_weight"), dict):
        params["class_weight"] = validate_class_weights(params["class_weight"], rows.classes)
    if params["formulation"] == "nu" and rows.classes:
        params.pop("C", None)
        _check_nu_feasible(params["nu"], apply_class_weights(rows, params.get("class_weight", {})))
    return params


def fill_regression_defaults(params: Params) -> Params:
    """Return a run file's SVR hyperparameters with `epsilon`, and with `scale_target` only if it is true."""
    defaults: Params = {"scale_target": "epsilon" not in params}
    if params["formulation"] == "c":
        defaults["epsilon"] = DEFAULT_EPSILON
    filled = defaults | params
    if not filled["scale_target"]:
        del filled["scale_target"]
    return {setting.name: filled[setting.name] for setting in SETTINGS if setting.name in filled}


def describe_wide_epsilon(params: Params, rows: Rows) -> str | None:
    """Return a hint if `epsilon` exceeds the target's standard deviation."""
    if "epsilon" not in params or params.get("scale_target") or not 0 < rows.y.std() < params["epsilon"]:
        return None
    return (
        f"epsilon = {params['epsilon']:g} exceeds the target's standard deviation of {rows.y.std():.3g}, so "
        "the SVR ignores most errors. Lower epsilon, or remove it to scale it with the target."
    )


def _check_nu_feasible(nu: float, rows: Rows) -> None:
    """In every pair of classes, each class must have at least nu / 2 of the pair's total weight."""
    class_totals = np.bincount(rows.y, rows.weights)
    min_total, max_total = class_totals[class_totals > 0].min(), class_totals.max()
    max_nu = 2 * min_total / (min_total + max_total)
    if nu > max_nu * (1 + 1e-12):
        raise InputError(
            f"nu = {nu:g} is infeasible for classes of {min_total:g} and {max_total:g} rows; "
            f'set nu below {max_nu:.4g}, or use formulation = "c"'
        )


def _check_precomputed_kernel(rows: Rows, preprocessed: Rows) -> None:
    get_serial_numbers(rows.x)
    if preprocessed.x.shape != rows.x.shape or not np.array_equal(
        dense(preprocessed.x[:8]), dense(rows.x[:8])
    ):
        raise InputError('a precomputed kernel cannot be preprocessed; set scale = "none" in [preprocess]')
