"""Turn the points that a search proposes into checked candidates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from hpcval.batch.config.errors import ConfigError, ConfigIssue, ConfigKey, attach_config_key
from hpcval.batch.config.run_file import Run
from hpcval.batch.config.search_spaces import describe_condition
from hpcval.batch.config.value_ranges import MAX_CANDIDATES
from hpcval.batch.data.schema import Schema
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.planner.point_resolver import PointResolver
from hpcval.batch.planner.pretrained import PretrainedModels
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Task
from hpcval.engine.scoring.metrics import get_metric
from hpcval.engine.scoring.user_metric import is_user_metric
from hpcval.engine.search.space import ParameterGrid, SearchPoint, SearchSpace
from hpcval.engine.search.trial import Trial

type PointProposer = Callable[[SearchSpace, int], list[SearchPoint]]
"""Maps a search space and its seed to the points to evaluate."""


def infer_task(run: Run) -> Task | None:
    """Return the task if the metric, a family or a specified hyperparameter determines it."""
    if (metric_name := run.config.select.metric) and not is_user_metric(metric_name):
        return get_metric(metric_name).task
    for space in run.search_spaces:
        specified = (
            setting for setting in space.model.settings if setting.name in space.model.specified_values
        )
        for tasks in (space.family.tasks, *(setting.only.get("task", ()) for setting in specified)):
            if len(tasks) == 1:
                return "regression" if "regression" in tasks else "classification"
    return None


def check_candidate_count(run: Run) -> None:
    point_count = sum(map(run.search_strategy.count_points, run.search_spaces))
    if point_count > MAX_CANDIDATES:
        hint = 'give fewer values, or set method = "random" under [search]'
        message = f"the grids have {point_count:,} points and the limit is {MAX_CANDIDATES:,}; {hint}"
        raise ConfigError(run.path, [ConfigIssue(("model",), message)])


@dataclass(frozen=True)
class CandidateBuilder:
    run: Run
    training_data: TrainingData
    schema: Schema
    pretrained_models: PretrainedModels

    def build_candidates(
        self,
        propose_points: PointProposer,
        earlier_candidates: Sequence[Candidate] = (),
        round_index: int = 0,
    ) -> tuple[list[Candidate], list[Trial]]:
        """Return `earlier_candidates` followed by the distinct new ones of all spaces, in run-file order.

        If the search adds candidates, also return a trial for each proposed point.
        """
        candidates, trials = list(earlier_candidates), []
        index_by_key = {candidate.key: index for index, candidate in enumerate(candidates)}

        def add_candidate(candidate: Candidate, model_index: int) -> int:
            index = index_by_key.setdefault(candidate.key, len(candidates))
            if index == len(candidates):
                candidates.append(candidate)
            elif model_index not in (indices := candidates[index].model_indices):
                candidates[index] = replace(candidates[index], model_indices=(*indices, model_index))
            if len(candidates) > MAX_CANDIDATES:
                raise InputError(f"gives over {MAX_CANDIDATES:,} candidates; give fewer values")
            return index

        issues = find_unused_preprocess_keys(self.run, self.training_data.rows.task)
        for model_index, space in enumerate(self.run.search_spaces):
            try:
                self._check_space(space, model_index)
                resolver = PointResolver(
                    self.run, space, self.training_data, self.schema, self.pretrained_models
                )
                for point in propose_points(resolver.resolve_space(), self.run.config.seed + model_index):
                    new_candidates = resolver.resolve_point(point)
                    with attach_config_key(self.run.path, "model", model_index):
                        indices = tuple(add_candidate(candidate, model_index) for candidate in new_candidates)
                    if self.run.search_strategy.adds_candidates:
                        trials.append(Trial(model_index, round_index, point.drop_paths(), indices))
            except ConfigError as error:
                issues += error.issues
        if issues:
            raise ConfigError(self.run.path, issues)
        return candidates, trials

    def _check_space(self, space: SearchSpace, model_index: int) -> None:
        task = self.training_data.rows.task
        if task not in space.family.tasks:
            message = f"{space.family.name} does not support {task}; choose another family"
            raise ConfigError(self.run.path, [ConfigIssue(("model", model_index, "family"), message)])
        if issues := list(find_unused_keys(space.model, task, ("model", model_index))):
            raise ConfigError(self.run.path, issues)


def find_unused_preprocess_keys(run: Run, task: Task) -> list[ConfigIssue]:
    """Return the preprocessing keys that have no effect in any of the spaces that specify them."""
    spaces = run.search_spaces
    issue_sets = [set(find_unused_keys(space.preprocess, task, ("preprocess",))) for space in spaces]
    return sorted(
        issue
        for issue in set().union(*issue_sets)
        if all(
            issue in issues
            for issues, space in zip(issue_sets, spaces, strict=True)
            if issue.key[-1] in space.preprocess.specified_values
        )
    )


def find_unused_keys(grid: ParameterGrid, task: Task, key: ConfigKey) -> Iterator[ConfigIssue]:
    """Yield an issue for each specified setting that applies to no point of `grid`."""
    possible_values: dict[str, list[object]] = {"task": [task]}
    for setting in grid.settings:
        applies = all(
            any(value in required_values for value in possible_values.get(name, [None]))
            for name, required_values in setting.only.items()
        )
        values = grid.specified_values.get(setting.name, [setting.default])
        possible_values[setting.name] = values if applies else [None]
        if setting.name in grid.specified_values and not applies:
            message = f"has no effect here, only {describe_condition(setting)}; remove it"
            yield ConfigIssue((*key, setting.name), message)
