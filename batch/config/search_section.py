"""The run file's [search] table, and the search strategy that it selects."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hpcval.batch.config.base_section import Section
from hpcval.batch.config.sections import ValidationSection
from hpcval.batch.config.value_ranges import MAX_CANDIDATES
from hpcval.engine.errors import InputError
from hpcval.engine.search.grid_search import GridSearch
from hpcval.engine.search.racing import FIRST_STAGE_FOLD_COUNT, RacingSearch
from hpcval.engine.search.random_search import RandomSearch
from hpcval.engine.search.strategy import SearchStrategy
from hpcval.engine.search.tpe import TpeSearch


class SearchSection(Section):
    """Which points of the search spaces are evaluated, and on how many folds."""

    method: Literal["grid", "random", "tpe"] = "grid"
    """Every point of each grid, a seeded random sample, or points that a tree-structured Parzen estimator
    proposes from earlier scores."""
    candidates: int = Field(30, ge=1, le=MAX_CANDIDATES)
    """random and tpe: the number of points for each [[model]]."""
    round_size: int = Field(5, ge=1, le=1000)
    """tpe: the number of points for each [[model]] that are proposed and evaluated together."""
    race: bool | None = None
    """Racing: after a few folds, drop the candidates that are significantly worse than the best. It is the
    default for tpe only."""

    @model_validator(mode="after")
    def _check_method_keys(self) -> Self:
        if "candidates" in self.model_fields_set and self.method == "grid":
            raise ValueError(
                f'candidates = {self.candidates} has no effect without method = "random" or "tpe"'
            )
        if "round_size" in self.model_fields_set and self.method != "tpe":
            raise ValueError(f'round_size = {self.round_size} has no effect without method = "tpe"')
        return self

    @property
    def is_racing(self) -> bool:
        return self.method == "tpe" if self.race is None else self.race

    def create_strategy(self) -> SearchStrategy:
        if self.method == "tpe":
            return TpeSearch(self.candidates, self.round_size, self.is_racing)
        strategy = RandomSearch(self.candidates) if self.method == "random" else GridSearch()
        return RacingSearch(strategy) if self.race else strategy

    def check_folds(self, validation: ValidationSection, fold_count: int) -> None:
        """Raise InputError if the strategy cannot run on the `fold_count` folds of `validation`."""
        if not self.race:
            return
        if validation.scheme == "loocv" or (validation.nested and self.method != "tpe"):
            conflict = 'scheme = "loocv"' if validation.scheme == "loocv" else "nested = true"
            raise InputError(f"race = true cannot be combined with validation.{conflict}; remove either")
        if fold_count <= FIRST_STAGE_FOLD_COUNT:
            raise InputError(
                f"race = true requires at least {FIRST_STAGE_FOLD_COUNT + 1} folds, got {fold_count}; "
                "raise validation.folds, or remove it"
            )
