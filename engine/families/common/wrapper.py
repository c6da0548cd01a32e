"""The base classes of wrappers: families that add one hyperparameter to any other family."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.hyperparameters import drop_params, group_differing_only_in
from hpcval.engine.family import Family, FoldPredictions, Model, Prediction, ProblemSize
from hpcval.engine.rows import Arrays, Matrix, Rows
from hpcval.engine.settings import Params, Setting
from hpcval.engine.splitting.folds import Fold
from hpcval.engine.splitting.split_table import SplitTable


class FamilyWrapper(Family):
    """Delegates to `base_family`, without the hyperparameters `param_names`."""

    setting: ClassVar[Setting]
    """The hyperparameter whose presence in a candidate selects this wrapper."""
    param_names: ClassVar[tuple[str, ...]]
    """The name of `setting`, and of any hyperparameter that `resolve_wrapper_params` adds."""

    def __init__(self, base_family: Family) -> None:
        self.base_family = base_family
        # Adopt the base family's declaration, except for what the subclass overrides.
        adopted_names = Family.__annotations__.keys() - vars(type(self)).keys()
        vars(self).update({name: getattr(base_family, name) for name in adopted_names})

    def get_base_params(self, params: Params) -> Params:
        return drop_params(params, *self.param_names)

    def list_base_candidates(self, candidates: Sequence[Params]) -> list[Params]:
        """Return the distinct hyperparameters of the base family, in order of first occurrence."""
        groups = group_differing_only_in(candidates, *self.param_names)
        return [self.get_base_params(candidates[indices[0]]) for indices in groups]

    def get_base_problem_size(self, problem_size: ProblemSize) -> ProblemSize:
        """By default the base family sees one fold at a time, so no leave-one-out shortcut applies."""
        return replace(problem_size, is_leave_one_out=False)

    def resolve_wrapper_params(self, params: Params, rows: Rows) -> Params:
        """Return the wrapper's hyperparameters in canonical form; {} if they have no effect."""
        return {name: params[name] for name in self.param_names}

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        wrapper_params = self.resolve_wrapper_params(params, rows)
        base_candidates = self.base_family.resolve_params(self.get_base_params(params), rows, preprocess_rows)
        return [base_params | wrapper_params for base_params in base_candidates]

    def transform_rows(self, rows: Rows, params: Params) -> Rows:
        return self.base_family.transform_rows(rows, self.get_base_params(params))

    def get_upper_bound(
        self, name: str, params: Params, splits: SplitTable, pretrained_models: Mapping[str, Arrays]
    ) -> float:
        return self.base_family.get_upper_bound(name, params, splits, pretrained_models)

    def verify_params(self, params: Params) -> None:
        self.base_family.verify_params(self.get_base_params(params))

    def compute_source_fingerprint(self, params: Params) -> str:
        return self.base_family.compute_source_fingerprint(self.get_base_params(params))

    def list_untrusted_packages(self, params: Params) -> set[str]:
        return self.base_family.list_untrusted_packages(self.get_base_params(params))

    def check_export(self, model: Model, params: Params, allows_training_rows: bool) -> str | None:
        return self.base_family.check_export(model, self.get_base_params(params), allows_training_rows)

    def diagnose_params(self, params: Params, rows: Rows) -> str | None:
        return self.base_family.diagnose_params(params, rows)

    def calibrated(self, params: Params) -> bool:
        return self.base_family.calibrated(self.get_base_params(params))

    def random(self, params: Params) -> bool:
        return self.base_family.random(self.get_base_params(params))

    def get_refit_params(self, params: Params, notes: Sequence[dict[str, Any]]) -> Params:
        wrapper_params = {name: params[name] for name in self.param_names}
        return self.base_family.get_refit_params(self.get_base_params(params), notes) | wrapper_params

    def chains(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[list[int]]:
        """Candidates that differ only in the wrapper's hyperparameters share the base family's fits."""
        indices_by_base = group_differing_only_in(candidates, *self.param_names)
        base_groups = self.base_family.chains(
            self.list_base_candidates(candidates), self.get_base_problem_size(problem_size)
        )
        return [
            [candidate_index for base_index in group for candidate_index in indices_by_base[base_index]]
            for group in base_groups
        ]

    def estimate_seconds(self, candidates: Sequence[Params], problem_size: ProblemSize) -> float:
        return self.base_family.estimate_seconds(
            self.list_base_candidates(candidates), self.get_base_problem_size(problem_size)
        )

    def estimate_fit_bytes(
        self,
        candidates: Sequence[Params],
        problem_size: ProblemSize,
        preprocess_rows: Callable[[], Rows] | None,
    ) -> int:
        return self.base_family.estimate_fit_bytes(
            self.list_base_candidates(candidates), self.get_base_problem_size(problem_size), preprocess_rows
        )

    def estimate_memory_bytes(self, candidates: Sequence[Params], problem_size: ProblemSize) -> int:
        return self.base_family.estimate_memory_bytes(
            self.list_base_candidates(candidates), self.get_base_problem_size(problem_size)
        )

    def estimate_process_bytes(self, params: Params) -> int:
        return self.base_family.estimate_process_bytes(self.get_base_params(params))

    def predict(
        self, model: Model, params: Params, x: Matrix, context: TaskContext, with_scores: bool
    ) -> Prediction:
        return self.base_family.predict(model, self.get_base_params(params), x, context, with_scores)


class RowTransformWrapper(FamilyWrapper):
    """Fits the base family on training rows with other targets or weights. The value "none" disables it."""

    @abstractmethod
    def apply_setting(self, rows: Rows, value: Any) -> Rows:
        """Return the training rows `rows` as changed by the `value` of `setting`."""

    def transform_rows(self, rows: Rows, params: Params) -> Rows:
        return super().transform_rows(self.apply_setting(rows, params[self.setting.name]), params)

    def resolve_params(self, params: Params, rows: Rows, preprocess_rows: Callable[[], Rows]) -> list[Params]:
        if (value := params[self.setting.name]) == "none":
            return self.base_family.resolve_params(self.get_base_params(params), rows, preprocess_rows)
        self.check_setting(rows, value)
        return super().resolve_params(
            params, self.apply_setting(rows, value), lambda: self.apply_setting(preprocess_rows(), value)
        )

    @abstractmethod
    def check_setting(self, rows: Rows, value: Any) -> None:
        """Raise InputError if the `value` of `setting` is invalid for `rows`."""

    def chains(self, candidates: Sequence[Params], problem_size: ProblemSize) -> list[list[int]]:
        """Only candidates with the same value of `setting` have the same training rows."""
        wrapper_params = [{self.setting.name: params[self.setting.name]} for params in candidates]
        return [
            [indices[member] for member in group]
            for indices in group_differing_only_in(wrapper_params)
            for group in super().chains([candidates[index] for index in indices], problem_size)
        ]

    def fit(self, train: Rows, params: Params, context: TaskContext) -> Model:
        train = self.apply_setting(train, params[self.setting.name])
        return self.base_family.fit(train, self.get_base_params(params), context)

    def fit_with_warm_start(
        self, train: Rows, params: Params, initial_model: Model, context: TaskContext
    ) -> Model:
        train, base_params = (
            self.apply_setting(train, params[self.setting.name]),
            self.get_base_params(params),
        )
        return self.base_family.fit_with_warm_start(train, base_params, initial_model, context)

    def score(
        self, fold: Fold, candidates: Sequence[Params], context: TaskContext, with_scores: bool
    ) -> FoldPredictions:
        train = self.apply_setting(fold.train, candidates[0][self.setting.name])
        base_candidates = [self.get_base_params(params) for params in candidates]
        base_fold = Fold(train, fold.x_predict, is_reused=False)
        return self.base_family.score(base_fold, base_candidates, context, with_scores)


def drop_out_of_bag_scores(predictions: FoldPredictions) -> FoldPredictions:
    """Remove the base family's out-of-bag scores, for a wrapper that changes their predictions."""
    notes = {key: drop_params(note, "out_of_bag") for key, note in predictions.notes.items()}
    return replace(predictions, notes={key: note for key, note in notes.items() if note})
