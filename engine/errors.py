"""Exceptions for invalid input and cancellation, and suggestions for unknown names."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED_NAMES = 30
SYNONYMS = {
    "k": ("folds", "select"),
    "cv": ("folds", "validation"),
    "n_splits": ("folds",),
    "lasso": ("l1",),
    "ridge": ("l2",),
    "logistic": ("linear",),
    "knn": ("sklearn",),
    "alpha": ("weight_decay", "pruning"),
    "ccp_alpha": ("pruning",),
    "learning_rate": ("rate",),
    "n_estimators": ("trees", "rounds"),
    "min_samples_leaf": ("leaf_size",),
    "max_leaf_nodes": ("leaves",),
    "random_state": ("seed",),
    "tol": ("tolerance",),
    "roc_auc": ("auc",),
    "recall": ("sensitivity",),
    "matthews_corrcoef": ("mcc",),
    "f1_macro": ("macro-f1",),
    "micro_f1": ("accuracy",),
}
"""Names used by other libraries, mapped to their exact hpcval equivalents."""
QUALIFIED_HINTS = {
    ("alpha", "order_weights"): "did you mean 'l1_ratio' (glmnet's alpha) or 'lambda' (scikit-learn's alpha; "
    "divide that of Ridge by the row count)?",
    ("c", "order_weights"): "did you mean 'lambda', which is 1 / (C * row count)?",
    ("l2_ratio", "l1_ratio"): "did you mean 'l1_ratio', which is 1 - l2_ratio?",
    ("alpha", "rounds"): "there is no L1 penalty, which XGBoost calls alpha; 'lambda' is the L2 penalty",
    ("eps", "tolerance"): "did you mean 'tolerance' (LIBSVM's eps) or 'epsilon' (the SVR's tube half-width)?",
    ("sigma", "coef0"): "did you mean 'gamma'? It equals kernlab's sigma, and is 1 / (2 sigma^2) for a width",
    ("max_features", "trees"): "did you mean 'features', which is a fraction, not a count?",
    ("lasso", "forest"): "did you mean 'linear', with penalty = \"l1\"?",
    ("ridge", "forest"): "did you mean 'linear', with penalty = \"l2\"?",
}
"""Hints for names with several meanings or an inexact equivalent, by the unknown name and a valid name that
identifies the context."""
FALSE_MATCHES = {
    "mape": "mae",
    "smape": "mae",
    "medae": "mae",
    "msle": "mse",
    "rmsle": "rmse",
    "pr_auc": "auc",
    "aucpr": "auc",
    "auprc": "auc",
    "weighted_f1": "macro-f1",
}
"""Names that are spelled like a valid name, but mean something else."""


class InputError(ValueError):
    """Invalid user input. The message names the key or location, the value and the fix."""


class Cancelled(Exception):
    """The task was cancelled through its `CancellationToken`."""


def suggest_name(unknown_name: str, valid_names: Iterable[str]) -> str:
    """Return a hint that gives the closest match to `unknown_name`, or else lists `valid_names`."""
    names_by_lowercase = {name.lower(): name for name in valid_names}
    normalized_name = unknown_name.lower().replace("-", "_")
    for (name, context_name), hint in QUALIFIED_HINTS.items():
        if name == normalized_name and context_name in names_by_lowercase:
            return hint
    matches = [name for name in SYNONYMS.get(normalized_name, ()) if name in names_by_lowercase]
    if not matches and FALSE_MATCHES.get(normalized_name) not in names_by_lowercase:
        matches = get_close_matches(unknown_name.lower(), names_by_lowercase, n=1)
    if matches:
        return f"did you mean {names_by_lowercase[matches[0]]!r}?"
    names = list(names_by_lowercase.values())
    ellipsis = ", ..." if len(names) > MAX_LISTED_NAMES else ""
    return f"choose from {', '.join(names[:MAX_LISTED_NAMES])}{ellipsis}"
