"""Random search: a seeded sample of a search space."""

import random
from dataclasses import dataclass
from typing import Any

from hpcval.engine.ranges import Range
from hpcval.engine.rows import Task
from hpcval.engine.search.space import PREPROCESS_PREFIX, SearchPoint, SearchSpace
from hpcval.engine.search.strategy import SearchStrategy

MAX_DRAWS_PER_POINT = 20
"""Conditional settings can leave a space with fewer distinct points than its `size`."""
ADDED_FAMILY_SETTINGS = ("arguments", "frame", "loss", "scale_target", "subsample")
ORIGINAL_PREPROCESS_SETTINGS = (
    "impute encode scale select reduce components kpca_gamma kpca_rows profile profile_components "
    "profile_area profile_deviation profile_bands"
)
"""In version 0.1.0, every setting consumed a random number. Settings added since then do so only if they are
specified, so that a seed keeps its sample."""


@dataclass(frozen=True)
class RandomSearch(SearchStrategy):
    point_count: int
    """Per search space."""

    def count_points(self, space: SearchSpace) -> int:
        return space.size if self.is_exhaustive(space) else self.point_count

    def is_exhaustive(self, space: SearchSpace) -> bool:
        return not space.has_ranges and space.size <= self.point_count

    def propose_initial_points(self, space: SearchSpace, task: Task, seed: int) -> list[SearchPoint]:
        """Return distinct points. For a fixed `seed`, a larger `point_count` only adds points."""
        if self.is_exhaustive(space):
            return space.list_points(task)
        rng, drawn_names = random.Random(seed), _list_drawn_names(space)

        def sample_value(name: str, values: list[Any]) -> Any:
            if name not in drawn_names:
                return values[0]
            if isinstance(values[0], Range):
                return values[0].compute_quantile(rng.random())
            return values[int(rng.random() * len(values))]

        points: dict[str, SearchPoint] = {}
        for _ in range(MAX_DRAWS_PER_POINT * self.point_count):
            point = space.sample_point(task, sample_value)
            points[repr(point)] = point
            if len(points) == self.point_count:
                break
        return list(points.values())


def _list_drawn_names(space: SearchSpace) -> set[str]:
    """Return the names of the settings that consume a random number."""
    names = {setting.name for setting in space.family.settings}.difference(ADDED_FAMILY_SETTINGS)
    preprocess_names = (*ORIGINAL_PREPROCESS_SETTINGS.split(), *space.preprocess.specified_values)
    return {
        *names,
        "bags",
        *space.model.specified_values,
        *(PREPROCESS_PREFIX + name for name in preprocess_names),
    }
