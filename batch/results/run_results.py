"""The score table and the selected model of a plan, from its stored predictions, also while it is running."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.results.nested_validation import (
    NestedEstimate,
    OuterFold,
    build_outer_folds,
    compute_nested_estimate,
)
from hpcval.batch.results.prediction_store import PredictionStore
from hpcval.batch.results.test_set_log import TestEvaluation, read_test_log
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.scoring.out_of_fold import Failure, OutOfFoldPredictions
from hpcval.engine.scoring.score_table import FoldScorer, ScoreTable
from hpcval.engine.search.space import SearchPoint
from hpcval.engine.search.strategy import SearchHistory, SearchState
from hpcval.engine.settings import Params


@dataclass(frozen=True, eq=False)
class Results:
    plan: Plan
    predictions: OutOfFoldPredictions
    nested_predictions: Sequence[OutOfFoldPredictions] = ()
    """Those of the plan's further `specs`."""

    @classmethod
    def from_predictions(cls, plan: Plan, predictions: Sequence[OutOfFoldPredictions]) -> Results:
        """`predictions` has an item for each of `plan.specs`."""
        return cls(plan, predictions[0], predictions[1:])

    @property
    def all_predictions(self) -> list[OutOfFoldPredictions]:
        return [self.predictions, *self.nested_predictions]

    @cached_property
    def inner_results(self) -> list[Results]:
        """Those of `plan.inner_plans`."""
        return [
            Results(plan, self.nested_predictions[2 * index])
            for index, plan in enumerate(self.plan.inner_plans)
        ]

    @cached_property
    def scoring(self) -> FoldScorer:
        return FoldScorer(self.plan.metric, self.predictions, self.plan.scored_rows)

    @cached_property
    def search_history(self) -> SearchHistory:
        plan = self.plan
        points = [SearchPoint(candidate.params, candidate.preprocess) for candidate in plan.candidates]
        return SearchHistory(
            plan.run_file_metric,
            plan.scored_rows,
            points,
            self.predictions,
            plan.trials,
            plan.races_fold_scores,
        )

    @cached_property
    def search_state(self) -> SearchState:
        return self.plan.run.search_strategy.replay(self.search_history)

    @cached_property
    def table(self) -> ScoreTable:
        """The scores over the evaluations that the search has requested."""
        return self.scoring.build_table(slice(None), self.search_state.requested_mask)

    @cached_property
    def requested_masks(self) -> list[Array]:
        """For each of `plan.specs`. An outer fold evaluates the candidates that have all its inner folds."""
        masks = [self.search_state.requested_mask]
        for inner_results in self.inner_results:
            inner_mask = inner_results.search_state.requested_mask
            masks += [inner_mask, inner_mask.all(axis=1, keepdims=True)]
        return masks + [np.ones_like(item.done_mask) for item in self.all_predictions[len(masks) :]]

    @cached_property
    def progress(self) -> tuple[int, int]:
        """The numbers of finished and of requested evaluations."""
        done_masks = [
            predictions.done_mask[mask]
            for predictions, mask in zip(self.all_predictions, self.requested_masks, strict=True)
        ]
        return sum(int(mask.sum()) for mask in done_masks), sum(map(len, done_masks))

    @cached_property
    def failures(self) -> dict[int, Failure]:
        """The first failure of each candidate that has one, by ascending candidate index."""
        failures: dict[int, Failure] = {}
        for evaluation, failure in sorted(self.predictions.failures.items()):
            if self.search_state.requested_mask[evaluation]:
                failures.setdefault(evaluation[0], failure)
        return failures

    @property
    def is_complete(self) -> bool:
        return self.progress[0] == self.progress[1]

    def get_complexity(self, candidate_index: int) -> tuple[Any, ...]:
        return self.plan.candidates[candidate_index].complexity

    @cached_property
    def selected_index(self) -> int | None:
        """The candidate that the plan's rule selects; provisional until the run is complete."""
        return self.table.select_candidate(self.plan.rule, self.get_complexity)

    @property
    def has_final_selection(self) -> bool:
        return self.is_complete and self.selected_index is not None

    @cached_property
    def nested_estimate(self) -> NestedEstimate | None:
        return compute_nested_estimate(self.plan, self._outer_folds) if self._outer_folds else None

    @cached_property
    def nested_estimates_by_model(self) -> list[NestedEstimate | None]:
        """For each [[model]] table, the nested estimate of selecting among its candidates alone."""
        if (model_count := len(self.plan.run.search_spaces)) == 1 or not self._outer_folds:
            return [self.nested_estimate] * model_count
        return [compute_nested_estimate(self.plan, self._outer_folds, index) for index in range(model_count)]

    @cached_property
    def _outer_folds(self) -> list[OuterFold]:
        if not self.nested_predictions or not self.is_complete:
            return []
        if not self.inner_results:
            return build_outer_folds(self.plan, *self.all_predictions)
        return [
            OuterFold(inner.plan.candidates, inner.table, predictions, 0)
            for inner, predictions in zip(self.inner_results, self.nested_predictions[1::2], strict=True)
        ]

    @property
    def selected_candidate(self) -> Candidate:
        """Raises InputError unless `has_final_selection`."""
        path = self.plan.run.path
        if not self.is_complete:
            done_count, total_count = self.progress
            raise InputError(
                f"{path}: only {done_count:,} of {total_count:,} fits are done; run `hpcval batch` on it"
            )
        if len(self.failures) == len(self.plan.candidates):
            raise InputError(f"{path}: every candidate failed; the first: {self.failures[0].cause}")
        if self.plan.user_scores and self.plan.user_scores.is_empty:
            raise InputError(
                f"{path}: {self.plan.user_scores.name!r} is new or has changed; run `hpcval batch` on it"
            )
        if self.selected_index is None and self.table.converged.any():
            raise InputError(
                f"{path}: the {self.plan.metric.title} is undefined for the predictions of every candidate; "
                "choose another metric, or another model"
            )
        if self.selected_index is None:
            raise InputError(
                f"{path}: no candidate converged and has a defined {self.plan.metric.title}; "
                "scale the data, or try less extreme hyperparameters"
            )
        return self.plan.candidates[self.selected_index]

    @cached_property
    def final_params(self) -> Params:
        """The hyperparameters of the refit."""
        selected = self.selected_candidate
        return selected.family.get_refit_params(
            selected.params, self.predictions.get_notes(self.selected_index or 0)
        )

    @property
    def final_model_key(self) -> str:
        return hash_values(self.plan.training_data.key, self.selected_candidate.key, self.final_params)

    @property
    def has_final_model(self) -> bool:
        return (
            self.has_final_selection
            and layout.get_model_path(self.plan.run.store, self.final_model_key).exists()
        )

    @property
    def has_intact_final_model(self) -> bool:
        """Unlike `has_final_model`, this reads the whole model, and is False if it is damaged."""
        return self.has_final_model and hdf5.is_intact(
            layout.get_model_path(self.plan.run.store, self.final_model_key)
        )

    @property
    def final_converged(self) -> bool | None:
        """Whether the refit converged; None while there is no final model."""
        if not self.has_final_model:
            return None
        return bool(
            hdf5.read_metadata(layout.get_model_path(self.plan.run.store, self.final_model_key))["converged"]
        )

    @cached_property
    def test_log(self) -> list[TestEvaluation]:
        return read_test_log(self.plan.run.store, self.plan.test_split) if self.plan.test_split else []

    @property
    def test_evaluation(self) -> TestEvaluation | None:
        """The latest evaluation of the selected model on exactly this test set."""
        if not self.has_final_selection or self.plan.test_split is None:
            return None
        keys = (self.final_model_key, self.plan.test_split.key)
        return next(
            (entry for entry in reversed(self.test_log) if (entry.model_key, entry.test_key) == keys), None
        )


def load_results(plan: Plan, allow_damage: bool = False) -> Results:
    """Load the stored predictions. Unless `allow_damage`, raise if a damaged file may hold missing ones."""
    stores = [PredictionStore(plan.run.store, spec) for spec in plan.specs]
    results = Results.from_predictions(plan, [store.load() for store in stores])
    for store in stores:
        if store.damage and not allow_damage and not results.is_complete:
            raise store.damage
    return results


def needs_class_scores(results: Results) -> bool:
    """Return whether stored fits must be repeated because the metric needs class scores that they lack."""
    spec = results.plan.spec
    if not spec.with_scores or results.is_complete:
        return False
    without_scores = PredictionStore(results.plan.run.store, replace(spec, with_scores=False)).load()
    return bool((without_scores.done_mask & ~results.predictions.done_mask).any())
