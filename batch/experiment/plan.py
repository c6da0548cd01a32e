"""The plan: a run file resolved against its data into rows, folds and candidates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.errors import attach_config_key
from hpcval.batch.config.run_file import Run
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.evaluation_spec import EvaluationSpec
from hpcval.batch.experiment.row_metadata import GroupKind, RowMetadata
from hpcval.batch.experiment.split_defaults import SplitDefaults
from hpcval.batch.experiment.test_split import TestSplit
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.experiment.user_scores import UserScores
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Arrays, Rows
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.metrics import DEFAULT_METRIC, get_metric
from hpcval.engine.scoring.score_table import SelectionRule
from hpcval.engine.scoring.user_metric import is_user_metric
from hpcval.engine.search.trial import Trial
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.user_code.search_path import allow_imports_from


class InnerSearch(NamedTuple):
    """What a search has proposed from the inner folds of one outer fold."""

    candidates: Sequence[Candidate]
    trials: Sequence[Trial]


@dataclass(frozen=True, eq=False)
class Plan:
    run: Run
    """With `split_defaults` applied."""
    dataset: Dataset
    test_split: TestSplit | None
    non_test_indices: Array
    """The rows of `dataset` that make up `training_data`."""
    training_data: TrainingData
    row_metadata: RowMetadata
    """That of the rows of `training_data`."""
    splits: SplitTable
    inner_splits: SplitTable | None
    """The inner folds of nested cross-validation."""
    candidates: Sequence[Candidate]
    metric_name: str
    rule: SelectionRule
    pretrained_models: Mapping[str, Arrays] = field(default_factory=dict)
    """The stored models that candidates start from, by key."""
    notes: tuple[str, ...] = ()
    """Findings of the planner, for the user."""
    split_defaults: SplitDefaults = field(default_factory=dict)
    has_weighted_scores: bool = False
    """Whether the validation scores use the rows' sample weights. A plan pinned by 0.1.0 does not."""
    trials: Sequence[Trial] = ()
    """The proposals so far, if the search adds candidates."""
    inner_searches: Sequence[InnerSearch] = ()
    """One for each outer fold, if the validation is nested and the search adds candidates. Their rounds
    advance together with those of `trials`."""
    races_fold_scores: bool = False
    """Whether a race tests fold scores instead of rows, as in a plan pinned by 0.1.0."""
    user_scores: UserScores | None = None
    """The scores of the run file's metric, if that is a user's function."""

    @property
    def has_open_round(self) -> bool:
        """Whether the search may add candidates once those of this plan are evaluated."""
        return bool(self.trials) and self.trials[-1].dropped_after is None

    @cached_property
    def candidate_indices_by_model(self) -> list[list[int]]:
        """The candidates of each [[model]] table. Two tables may share one."""
        indices_by_model: list[list[int]] = [[] for _ in self.run.search_spaces]
        for candidate_index, candidate in enumerate(self.candidates):
            for model_index in candidate.model_indices:
                indices_by_model[model_index].append(candidate_index)
        return indices_by_model

    @cached_property
    def model_labels(self) -> list[str]:
        """A distinct name for each [[model]] table: its `label`, or else the default, numbered if need be."""
        spaces, labels = self.run.search_spaces, []
        for space, indices in zip(spaces, self.candidate_indices_by_model, strict=True):
            defaults = {space.family.get_default_label(self.candidates[index].params) for index in indices}
            labels.append(space.label or (defaults.pop() if len(defaults) == 1 else space.family.name))
        counts = Counter(labels)
        return [
            label if space.label or counts[label] == 1 else f"{label} #{space.model_index + 1}"
            for space, label in zip(spaces, labels, strict=True)
        ]

    @cached_property
    def round_indices(self) -> Array | None:
        """The round that first proposed each candidate; None unless the search adds candidates."""
        if not self.trials:
            return None
        round_indices = np.zeros(len(self.candidates), int)
        for trial in reversed(self.trials):
            round_indices[list(trial.candidate_indices)] = trial.round_index
        return round_indices

    @property
    def first_round_candidates(self) -> Sequence[Candidate]:
        """The candidates that do not depend on any score. They lead `candidates`."""
        if self.round_indices is None:
            return self.candidates
        return self.candidates[: int(np.count_nonzero(self.round_indices == 0))]

    @property
    def search_key(self) -> str:
        """Identifies everything that the search depends on. It is the same in all of its rounds."""
        return hash_values(
            self.spec.key,
            [candidate.key for candidate in self.first_round_candidates],
            self.run.config.model_dump(include={"seed", "preprocess", "model", "search"}),
            self.inner_splits and hash_values(*self.inner_splits.to_arrays().values()),
            self.run.config.data.positive,
            self.run_file_metric.name,
            self.user_scores and self.user_scores.source_digest,
        )

    @cached_property
    def scored_rows(self) -> Rows:
        """The targets and weights that the predictions are scored against."""
        rows = self.training_data.rows
        return rows if self.has_weighted_scores else replace(rows, weights=None)

    @property
    def metric(self) -> Metric:
        """Not cached, because a user's metric finds its direction in `load_user_metric`."""
        return self.get_metric(self.metric_name)

    @property
    def run_file_metric(self) -> Metric:
        """The metric that drives the search, even while `metric` shows the results under another."""
        name = self.run.config.select.metric
        return self.get_metric(name) if name else DEFAULT_METRIC[self.training_data.rows.task]

    def get_metric(self, name: str) -> Metric:
        """Look up a built-in metric, or the function that the run file names."""
        if self.user_scores and name == self.user_scores.name:
            return self.user_scores.build_metric()
        if is_user_metric(name):
            raise InputError(
                f"{name!r} has no stored scores; set it as `metric` under [select], and run `hpcval batch`"
            )
        return get_metric(name)

    def open_user_scores(self, source_digest: str | None = None) -> Plan:
        """Return this plan with `user_scores`, if its run file names a function as the metric."""
        if not is_user_metric(name := self.run.config.select.metric or ""):
            return self
        scores = UserScores.open(
            name,
            self.training_data.rows,
            self.run,
            EvaluationSpec(self.training_data, self.splits, ()).key,
            source_digest,
        )
        return replace(self, user_scores=scores)

    def load_user_metric(self) -> None:
        """Import the run file's metric, if it is a user's function. Only commands that compute call this."""
        if self.user_scores:
            allow_imports_from(self.run.directory)
            with attach_config_key(self.run.path, "select", "metric"):
                self.user_scores.load_function()

    @cached_property
    def spec(self) -> EvaluationSpec:
        metrics = (
            [self.metric, self.run_file_metric] if self.run.search_strategy.is_adaptive else [self.metric]
        )
        with_scores = any(metric.required_output != "values" for metric in metrics)
        with_scores |= any(candidate.has_threshold for candidate in self.candidates)
        return EvaluationSpec(
            self.training_data, self.splits, self.candidates, with_scores, self.pretrained_models
        )

    @cached_property
    def inner_plans(self) -> list[Plan]:
        """For each of `inner_searches`, a plan whose folds are the inner folds of its outer fold."""
        if (splits := self.inner_splits) is None:
            return []
        return [
            replace(
                self,
                splits=splits.take_folds(np.flatnonzero(splits.repeat_indices == outer_index).tolist()),
                inner_splits=None,
                inner_searches=(),
                candidates=search.candidates,
                trials=search.trials,
            )
            for outer_index, search in enumerate(self.inner_searches)
        ]

    @cached_property
    def specs(self) -> list[EvaluationSpec]:
        """`spec`, followed by those of nested validation.

        These are the candidates on all inner folds, or else each of `inner_plans` and then its outer fold.
        """
        specs = [self.spec]
        for outer_index, plan in enumerate(self.inner_plans):
            specs += [plan.spec, replace(plan.spec, splits=self.splits.take_folds([outer_index]))]
        if self.inner_splits and not self.inner_searches:
            specs.append(replace(self.spec, splits=self.inner_splits))
        return specs

    @property
    def evaluation_count(self) -> int:
        """The number of fits before the refit; an upper bound if the search is adaptive."""
        return sum(spec.evaluation_count for spec in self.specs)

    @cached_property
    def key(self) -> str:
        spec_keys = [spec.key for spec in self.specs]
        candidate_keys = [candidate.key for candidate in self.candidates]
        key = hash_values(
            self.run.text, spec_keys, candidate_keys, self.test_split.key if self.test_split else None
        )
        if self.user_scores:
            key = hash_values(key, self.user_scores.source_digest)
        if self.trials:
            key = hash_values(key, len(self.trials), self.has_open_round)
        return hash_values(key, "weighted") if self.has_weighted_scores else key

    @property
    def group_kind(self) -> GroupKind | None:
        """What the ids in `training_data.rows.groups` identify; None if there are no groups."""
        return self.row_metadata.resolve_group_kind(self.run.config.validation)
