"""Proposals from Optuna's sampler."""

import math

import numpy as np

from hpcval.engine.families.registry import get_family
from hpcval.engine.ranges import Range
from hpcval.engine.search.optuna_sampler import suggest_points
from hpcval.engine.search.random_search import RandomSearch
from hpcval.engine.search.space import ParameterGrid, SearchSpace


def test_proposals_approach_the_minimum_of_a_conditional_space():
    family = get_family("svm")
    values = {"kernel": ["linear", "rbf"], "gamma": [Range(1e-6, 1e6)], "tolerance": [0.001, 0.01, 0.1]}
    space = SearchSpace(family, ParameterGrid(family.settings, values), ParameterGrid((), {}))

    def compute_loss(point):
        return abs(math.log10(point.params["gamma"]) - 3) if "gamma" in point.params else math.inf

    points = RandomSearch(20).propose_initial_points(space, "classification", 0)
    for seed in range(4):
        observations = [(point, compute_loss(point)) for point in points]
        points += suggest_points(space, "classification", observations, 5, seed)
    assert points[-5:] == suggest_points(space, "classification", observations, 5, seed)
    losses = [*map(compute_loss, points)]
    assert np.median(losses[20:]) < np.median(losses[:20]) and min(losses[20:]) < 0.3
    assert len(set(map(repr, points))) == len(points)
