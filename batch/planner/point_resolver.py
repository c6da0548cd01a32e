"""Resolve a search space and its points against the data."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

from hpcval.batch.config.errors import attach_config_key
from hpcval.batch.config.run_file import Run
from hpcval.batch.data.schema import Schema
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.pinned_plans import find_last_plan
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.planner.preprocessing import resolve_preprocessing
from hpcval.batch.planner.pretrained import PretrainedModels
from hpcval.batch.store import hdf5
from hpcval.batch.store.run_identity import list_plans
from hpcval.engine.errors import InputError
from hpcval.engine.families.shared_settings import build_family
from hpcval.engine.preprocessing import check_preprocessing, fit_preprocessing
from hpcval.engine.ranges import Range
from hpcval.engine.rows import Rows
from hpcval.engine.search.space import SearchPoint, SearchSpace
from hpcval.engine.settings import Params
from hpcval.engine.user_code.search_path import search_modules_in


class PointResolver:
    """Resolves one search space, and its points, against the data."""

    def __init__(
        self,
        run: Run,
        space: SearchSpace,
        training_data: TrainingData,
        schema: Schema,
        pretrained_models: PretrainedModels,
    ) -> None:
        self.run, self.space, self.training_data = run, space, training_data
        self.schema, self.pretrained_models = schema, pretrained_models
        self._data_revision = space.family.get_data_revision(training_data.rows)
        self._checked_preprocess: dict[str, Params] = {}
        self._preprocess_rows = lru_cache(1)(self._fit_preprocessing)

    def resolve_space(self) -> SearchSpace:
        """Apply `tune`, and check the bounds of the ranges, so that no later round fails on one."""
        space, task = self.space, self.training_data.rows.task
        if space.has_ranges:
            for end_index in (0, -1):
                self.resolve_point(space.sample_point(task, partial(_get_end_value, end_index)))
        if not space.is_tuned:
            return space
        params, preprocess = space.sample_point(task, partial(_get_end_value, -1))
        _, rows, preprocess_rows = self._resolve_preprocess(params, preprocess)
        with attach_config_key(self.run.path, "model", space.model_index, "tune"):
            defaults = space.family.build_search_space(params, rows, preprocess_rows)
            if space.family.settings and not defaults:
                raise InputError(
                    f"the family {space.family.name} has no default search space; remove it, and give lists "
                    "or ranges"
                )
        return space.add_default_space(defaults)

    def resolve_point(self, point: SearchPoint) -> list[Candidate]:
        space, name, seed, candidates = self.space, self.space.family.name, self.run.config.seed, []
        for params, preprocess in point.expand_paths():
            preprocess, rows, preprocess_rows = self._resolve_preprocess(params, preprocess)
            with (
                attach_config_key(self.run.path, "model", space.model_index),
                search_modules_in(self.run.directory),
            ):
                params = self.pretrained_models.replace_run_names(space.family, params)
                if self.schema.row_shape:
                    params = space.family.apply_row_shape(params, self.schema.row_shape)
                if unlabelled := self.training_data.unlabelled if params.get("self_training") else None:
                    rows = replace(rows, unlabelled=unlabelled.rows)
                for resolved in build_family(name, params).resolve_params(params, rows, preprocess_rows):
                    candidate = Candidate.create(name, resolved, preprocess, seed, self._data_revision)
                    if unlabelled and "self_training" in resolved:
                        candidate = replace(candidate, unlabelled_key=unlabelled.key)
                    if space.family.imports_user_code and not candidate.fingerprint:
                        candidate = replace(
                            candidate, fingerprint=self._pinned_fingerprints.get(json.dumps(resolved), "")
                        )
                    candidates.append(candidate.assign_tables(space, [space.model_index]))
        return candidates

    @cached_property
    def _pinned_fingerprints(self) -> dict[str, str]:
        """By hyperparameters, those of the last computed plan. They stand in for code that is not found,
        as on a login node that lacks the job's packages."""
        run, plan_path = self.run, find_last_plan(self.run)
        paths = (
            list_plans(run.store, run.name)[::-1] if run.is_benchmark_member else filter(None, [plan_path])
        )
        return {
            json.dumps(record["params"]): record.get("fingerprint", "")
            for metadata in hdf5.read_intact_metadata(paths).values()
            for record in metadata["candidates"]
            if record["family_name"] == self.space.family.name
        }

    def _resolve_preprocess(
        self, params: Params, preprocess: Params
    ) -> tuple[Params, Rows, Callable[[], Rows]]:
        """Return `preprocess` with its defaults, its input rows, and a function for its output."""
        with attach_config_key(self.run.path, "preprocess"):
            specified_names = self.space.preprocess.specified_values
            preprocess = resolve_preprocessing(self.space.family, params, preprocess, specified_names)
            if "profile_components" in preprocess and "profile_components" not in specified_names:
                component_count = min(preprocess["profile_components"], self.schema.feature_count)
                preprocess = preprocess | {"profile_components": component_count}
            rows = self.training_data.get_rows(preprocess)
            if (preprocess_key := repr(preprocess)) not in self._checked_preprocess:
                self._checked_preprocess[preprocess_key] = preprocess
                check_preprocessing(rows, preprocess, self.schema.column_names)
        return preprocess, rows, partial(self._preprocess_rows, preprocess_key)

    def _fit_preprocessing(self, preprocess_key: str) -> Rows:
        preprocess = self._checked_preprocess[preprocess_key]
        return fit_preprocessing(self.training_data.get_rows(preprocess), preprocess)[1]


def _get_end_value(end_index: int, name: str, values: list[Any]) -> Any:
    """Return the first (`end_index` 0) or the last (-1) value of a list or a range."""
    return (values[0].list_spaced_values(2) if isinstance(values[0], Range) else values)[end_index]
