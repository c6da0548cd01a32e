"""The `sklearn` family: any estimator with the scikit-learn interface, named by its import path.

The estimator's module is imported only to check, fit or predict, never to browse results.
"""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.sklearn_adapter.estimator import (
    DEFAULT_SCORE_METHOD,
    FittedEstimator,
    build_estimator,
    list_import_paths,
    translate_estimator_errors,
)
from hpcval.engine.families.sklearn_adapter.memory_probe import MIN_ROW_COUNT, extrapolate_fit_bytes
from hpcval.engine.families.sklearn_adapter.stored_model import load_estimator, save_estimator
from hpcval.engine.families.sklearn_adapter.trust import is_always_trusted
from hpcval.engine.family import Family, FoldPredictions, Model, Prediction, ProblemSize
from hpcval.engine.rows import Arrays, Matrix, Rows
from hpcval.engine.settings import Params, Setting
from hpcval.engine.splitting.folds import Fold
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.user_code.imports import is_importable_elsewhere, unload_edited_modules
from hpcval.engine.user_code.process_objects import PROCESS_PREFIX
from hpcval.engine.user_code.sources import compute_source_digest, get_package_name

DEFAULT_ESTIMATORS = {
    "classification": "sklearn.ensemble.ExtraTreesClassifier",
    "regression": "sklearn.ensemble.ExtraTreesRegressor",
}


class SklearnFamily(Family):
    name = "sklearn"
    summary = "Any estimator with the scikit-learn interface; other keys are passed to its constructor."
    rank = 70
    imports_user_code = True
    process_bytes = 150 * 2**20
    accepts_extra_params = True
    accepts_missing_values = True
    accepts_categories = True
    settings = (
        Setting(
            "estimator",
            "text",
            'The import path of an estimator class, such as "sklearn.neighbors.KNeighborsClassifier". '
            "The default is scikit-learn's extremely randomised trees.",
        ),
        Setting(
            "scores",
            "choice",
            f"The estimator's method that gives class scores; {DEFAULT_SCORE_METHOD} by default.",
            choices=("predict_proba", "decision_function"),
            only={"task": ("classification",)},
        ),
        Setting(
            "arguments",
            "table",
            "Constructor arguments that are not searched, or that have the name of another key, such as "
            '{ estimator = { class = "sklearn.svm.SVC" } }.',
        ),
        Setting(
            "frame",
            "table",
            'Pass a pandas data frame with the data\'s column names; it needs encode = "none". The table may '
            'give dtypes, as in { site = "str" }; the defaults are category and float64.',
        ),
    )

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        return [{"estimator": DEFAULT_ESTIMATORS[rows.task]} | params]

    def get_default_label(self, params: Params) -> str:
        """Return the name of the class, or for a Pipeline that of its last step."""
        import_path = params["estimator"]
        match params.get("steps") or params.get("arguments", {}).get("steps"):
            case [*_, [_, {"class": str(last_path)}] | {"tuple": [_, {"class": str(last_path)}]}]:
                import_path = last_path
        name = str(import_path).replace(":", ".").rpartition(".")[2]
        return name.rpartition("_")[0] if import_path.startswith(PROCESS_PREFIX) else name

    def get_upper_bound(
        self, name: str, params: Params, splits: SplitTable, pretrained_models: Mapping[str, Arrays]
    ) -> float:
        if name == "n_neighbors":
            return min(len(splits.get_training_indices(fold_index)) for fold_index in range(len(splits)))
        return math.inf

    def verify_params(self, params: Params) -> None:
        for import_path in list_import_paths(params):
            unload_edited_modules(import_path)
        estimator = build_estimator(params, 0)
        if hasattr(estimator, "_parameter_constraints"):
            with translate_estimator_errors(params):
                estimator._validate_params()

    def compute_source_fingerprint(self, params: Params) -> str:
        digests = [
            path if path.startswith(PROCESS_PREFIX) else compute_source_digest(path)
            for path in list_import_paths(params)
        ]
        if len(digests) == 1 or not all(digests):
            return min(digests)
        return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]

    def list_untrusted_packages(self, params: Params) -> set[str]:
        return {get_package_name(path) for path in list_import_paths(params) if not is_always_trusted(path)}

    def check_export(self, model: Model, params: Params, allows_training_rows: bool) -> str | None:
        label = self.get_default_label(params)
        if any(path.startswith(PROCESS_PREFIX) for path in list_import_paths(params)):
            raise InputError(
                f"{label} uses code that the calling script defines, which no other process can load; move "
                "that code into a module, and import it from there"
            )
        if "skops" in model.arrays:
            return "a scikit-learn estimator may keep training rows, as nearest neighbours and SVC do"
        if not allows_training_rows:
            raise InputError(
                f"skops cannot store {label}, so the file would hold all training rows, to refit it from; "
                "to allow that, pass --include-rows (include_rows=True in Python)"
            )
        return f"it holds all training rows, since {label} is refitted from them on loading"

    def calibrated(self, params: Params) -> bool:
        return params.get("scores") != "decision_function"

    def random(self, params: Params) -> bool:
        return True

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        return len(candidates) * (0.05 + 3e-6 * problem_size.stored_value_count)

    def estimate_fit_bytes(
        self,
        candidates: Sequence[Params],
        problem_size: ProblemSize,
        preprocess_rows: Callable[[], Rows] | None,
    ) -> int:
        if preprocess_rows is None or problem_size.row_count < MIN_ROW_COUNT:
            return 0
        return extrapolate_fit_bytes(preprocess_rows(), candidates[0])

    def estimate_process_bytes(self, params: Params) -> int:
        return self.process_bytes if all(map(is_importable_elsewhere, list_import_paths(params))) else 0

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        fitted = FittedEstimator.fit(train, params, context.seed)
        return Model(save_estimator(fitted, train, context.seed), fitted.converged)

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        return load_estimator(model.arrays, params).predict(x, with_scores)

    def score(
        self, fold: Fold, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        """Unlike `fit`, do not serialise the estimators."""
        models, predictions = [], []
        for params in candidates:
            context.stop.check()
            estimator = FittedEstimator.fit(fold.train, params, context.seed)
            predictions.append(estimator.predict(fold.x_predict, with_scores))
            models.append(Model({}, estimator.converged))
        return FoldPredictions.from_models(models, predictions)
