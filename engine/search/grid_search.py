"""Exhaustive grid search."""

from hpcval.engine.rows import Task
from hpcval.engine.search.space import SearchPoint, SearchSpace
from hpcval.engine.search.strategy import SearchStrategy


class GridSearch(SearchStrategy):
    def count_points(self, space: SearchSpace) -> int:
        return space.size

    def propose_initial_points(self, space: SearchSpace, task: Task, seed: int) -> list[SearchPoint]:
        return space.list_points(task)
