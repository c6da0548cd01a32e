"""Construction, fitting and prediction of a scikit-learn-compatible estimator."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.families.common.hyperparameters import drop_params
from hpcval.engine.families.sklearn_adapter.arguments import (
    accepts_keyword,
    construct_instance,
    decode_argument,
    is_class_weight,
    iter_import_paths,
)
from hpcval.engine.families.sklearn_adapter.data_frames import Columns, build_data_frame
from hpcval.engine.family import Prediction
from hpcval.engine.rows import Array, Matrix, Rows, dense
from hpcval.engine.settings import Params

DEFAULT_SCORE_METHOD = "predict_proba"
ABSENT_CLASS_DECISION_VALUE = -1e30
ADAPTER_PARAM_NAMES = ("estimator", "scores", "arguments", "frame")

_thread_state = threading.local()


@dataclass(frozen=True)
class DataNames:
    """The fields of `Rows` that name its classes and columns."""

    classes: Sequence[str]
    labels: Sequence[str] = ()
    columns: Columns = ()


@dataclass(eq=False)
class FittedEstimator:
    estimator: Any
    params: Params
    names: DataNames
    present_classes: Array
    """The class index of each of the estimator's labels 0, 1, ...; empty for regression."""
    converged: bool = True

    @classmethod
    def fit(cls, train: Rows, params: Params, seed: int) -> FittedEstimator:
        """Build the estimator that `params` describes, and fit it on `train`."""
        estimator = build_estimator(params, seed)
        tags = get_tags(estimator)
        if tags and tags.estimator_type == ("regressor" if train.classes else "classifier"):
            raise InputError(
                f"{params['estimator']} is a {tags.estimator_type}, and the task is {train.task}; "
                "name another `estimator`, or set `task` under [data]"
            )
        # Some estimators require consecutive class labels, and most require at least two classes.
        present_classes, y = np.zeros(0), train.y
        if train.classes:
            present_classes, y = np.unique(train.y, return_inverse=True)
            _convert_class_weights(estimator, train, present_classes)
        if "frame" in params and not train.levels and any(levels for _, levels in train.columns):
            raise InputError('`frame` needs the categories unencoded; set encode = "none" under [preprocess]')
        names = DataNames(train.classes, train.labels, train.columns if "frame" in params else ())
        fitted = cls(estimator, params, names, present_classes)
        if len(present_classes) != 1:
            fitted._fit_estimator(train.x, y, train.weights)
        return fitted

    @property
    def class_count(self) -> int:
        return len(self.names.classes)

    def predict(self, x: Matrix, with_scores: bool) -> Prediction:
        """Predict `x`. Non-finite regression outputs become 0, and clear `converged`."""
        if len(self.present_classes) == 1:
            y_pred = np.repeat(self.present_classes, x.shape[0])
            return Prediction(y_pred, np.eye(self.class_count)[y_pred] if with_scores else None)
        with translate_estimator_errors(self.params), _limit_working_memory():
            y_pred = np.ravel(self.estimator.predict(self._copy_input(x)))
        if self.class_count:
            scores = self._predict_scores(x) if with_scores else None
            return Prediction(self.present_classes[y_pred.astype(int)], scores)
        self.converged &= bool(np.isfinite(y_pred).all())
        return Prediction(np.nan_to_num(y_pred.astype(float), posinf=0, neginf=0))

    def _fit_estimator(self, x: Matrix, y: Array, sample_weight: Array | None) -> None:
        fit_params = {}
        if sample_weight is not None:
            prefix, model = "", self.estimator
            while hasattr(model, "steps"):  # A Pipeline passes the weights on to its last step.
                step_name, model = model.steps[-1]
                prefix += f"{step_name}__"
            if not accepts_keyword(model.fit, "sample_weight"):
                raise InputError(
                    f"{self.params['estimator']} does not support sample weights; name another `estimator`, "
                    "or remove `weights` under [data]"
                )
            fit_params[f"{prefix}sample_weight"] = sample_weight.copy()
        with translate_estimator_errors(self.params), _collect_convergence_warnings() as messages:
            self.estimator.fit(self._copy_input(x), y.copy(), **fit_params)
        self.converged = not messages

    def _predict_scores(self, x: Matrix) -> Array:
        """Return scores of shape (row_count, class_count), including classes absent from training."""
        method = self.params.get("scores", DEFAULT_SCORE_METHOD)
        is_probability = method == "predict_proba"
        if not hasattr(self.estimator, method):
            alternative = "decision_function" if is_probability else "predict_proba"
            raise InputError(
                f"{self.params['estimator']} has no {method} with these hyperparameters, and this run needs "
                f'class scores; try scores = "{alternative}"'
            )
        with translate_estimator_errors(self.params), _limit_working_memory():
            raw_scores = np.nan_to_num(getattr(self.estimator, method)(self._copy_input(x)))
        if raw_scores.ndim == 1:
            raw_scores = np.stack([-raw_scores, raw_scores], axis=1)
        fill_value = 0.0 if is_probability else ABSENT_CLASS_DECISION_VALUE
        scores = np.full((len(raw_scores), self.class_count), fill_value)
        scores[:, self.present_classes] = raw_scores
        return scores

    def _copy_input(self, x: Matrix) -> Any:
        """Copy `x`, because an estimator may overwrite its input, and other candidates share the fold."""
        if "frame" in self.params:
            return build_data_frame(dense(x), self.names.columns, self.params["frame"])
        if isinstance(x, np.ndarray) or not ((tags := get_tags(self.estimator)) and tags.input_tags.sparse):
            return dense(x.copy())
        return type(x)((x.data.copy(), x.indices.astype(np.int32), x.indptr.astype(np.int32)), shape=x.shape)


def build_estimator(params: Params, seed: int) -> Any:
    """Import and instantiate `params["estimator"]`. Each unset `random_state` in it becomes `seed`."""
    arguments = params.get("arguments", {}) | drop_params(params, *ADAPTER_PARAM_NAMES)
    with translate_estimator_errors(params):
        decoded = {name: decode_argument(value) for name, value in arguments.items()}
        estimator = construct_instance(params["estimator"], decoded)
    if not (hasattr(estimator, "fit") and hasattr(type(estimator), "predict")):
        raise InputError(
            f"estimator = {params['estimator']!r} is not a class with fit, predict and get_params; "
            "name an estimator class"
        )
    for name, value in estimator.get_params().items():
        is_unset = name == "random_state" or (name.endswith("__random_state") and value is None)
        if is_unset and name not in arguments:
            estimator.set_params(**{name: seed})
    return estimator


def list_import_paths(params: Params) -> list[str]:
    """Return the estimator's import path, followed by those in its arguments."""
    return list(dict.fromkeys([params["estimator"], *iter_import_paths(list(params.values()))]))


def get_tags(estimator: Any) -> Any:
    """Return scikit-learn's tags, or None for a class that does not derive from its BaseEstimator."""
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:
        return None


def _convert_class_weights(estimator: Any, train: Rows, present_classes: Array) -> None:
    """Replace the class names in each `class_weight` table with the labels that the estimator is given."""
    for name, value in estimator.get_params().items():
        if is_class_weight(name, value):
            weights = {_find_class_index(str(label), train): weight for label, weight in value.items()}
            by_label = {
                label: weights.get(index, 1.0) for label, index in enumerate(present_classes.tolist())
            }
            estimator.set_params(**{name: by_label})


def _find_class_index(name: str, train: Rows) -> int:
    def normalize_label(label: str) -> str | float:
        try:
            return float({"false": "0", "true": "1"}.get(label.lower(), label))
        except ValueError:
            return label

    if name in train.classes:
        return train.classes.index(name)
    labels = [normalize_label(label) for label in train.labels or train.classes]
    if normalize_label(name) not in labels:
        hint = suggest_name(name, train.classes)
        raise InputError(f"class_weight names {name!r}, which is not a class; {hint}")
    return labels.index(normalize_label(name))


@contextmanager
def translate_estimator_errors(params: Params) -> Iterator[None]:
    """Re-raise a ValueError or TypeError as an InputError that names the estimator and its arguments."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        arguments = drop_params(params, "estimator", "arguments", "frame")
        argument_text = f" with {arguments}" if arguments else ""
        raise InputError(f"{params['estimator']}{argument_text} failed: {error}") from error


def _limit_working_memory() -> Any:
    """Return a context in which scikit-learn computes pairwise distances in chunks of 32 MiB, not 1 GiB."""
    from sklearn import config_context

    return config_context(working_memory=32)


@contextmanager
def _collect_convergence_warnings() -> Iterator[list[str]]:
    """Collect the calling thread's ConvergenceWarnings; `warnings.catch_warnings` is not thread-safe."""
    from sklearn.exceptions import ConvergenceWarning

    if getattr(warnings.showwarning, "func", None) is not _dispatch_warning:
        warnings.showwarning = partial(_dispatch_warning, warnings.showwarning)
    warnings.simplefilter("always", ConvergenceWarning)
    _thread_state.messages = []
    try:
        yield _thread_state.messages
    finally:
        del _thread_state.messages


def _dispatch_warning(
    show_warning: Any, message: Warning | str, category: type[Warning], *location: Any
) -> None:
    if category.__name__ == "ConvergenceWarning" and hasattr(_thread_state, "messages"):
        _thread_state.messages.append(str(message))
    else:
        show_warning(message, category, *location)
