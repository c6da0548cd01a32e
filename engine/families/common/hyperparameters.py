"""Operations on the hyperparameter dictionaries of candidates."""

import json
from collections.abc import Sequence

from hpcval.engine.settings import Params


def drop_params(params: Params, *names: str) -> Params:
    """Return a copy of `params` without the keys `names`."""
    return {name: value for name, value in params.items() if name not in names}


def group_differing_only_in(candidates: Sequence[Params], *names: str) -> list[list[int]]:
    """Return groups of indices of the `candidates` that are equal in all hyperparameters but `names`."""
    groups: dict[str, list[int]] = {}
    for candidate_index, params in enumerate(candidates):
        key = json.dumps(drop_params(params, *names), sort_keys=True)
        groups.setdefault(key, []).append(candidate_index)
    return list(groups.values())
