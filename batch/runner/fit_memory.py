"""The memory that models and their fits need, which no smaller cache can replace."""

from collections.abc import Sequence
from functools import partial
from weakref import WeakKeyDictionary

from hpcval.batch.experiment.evaluation_spec import EvaluationSpec
from hpcval.batch.parallel.resources import detect_resources
from hpcval.engine.preprocessing import fit_preprocessing
from hpcval.engine.rows import Rows
from hpcval.engine.settings import Params

_estimates = WeakKeyDictionary[EvaluationSpec, dict[int, list[tuple[str, int]]]]()


def estimate_fit_bytes(specs: Sequence[EvaluationSpec], node_bytes: int) -> dict[str, int]:
    """Return the most bytes that a fit needs, by family name. Inner folds need no more than outer ones."""
    sizes: dict[str, int] = {}
    for spec in {spec.training_data.key: spec for spec in reversed(specs)}.values():
        for family_name, byte_count in _estimate_group_bytes(spec, node_bytes):
            sizes[family_name] = max(byte_count, sizes.get(family_name, 0))
    return sizes


def _estimate_group_bytes(spec: EvaluationSpec, node_bytes: int) -> list[tuple[str, int]]:
    """Trial fits replace a bound above half of `node_bytes`.

    A user's estimator has no bound. Under a budget that the user has set, the first and the last candidate
    of each [[model]] table are tried.
    """
    if (sizes := _estimates.setdefault(spec, {}).get(node_bytes)) is not None:
        return sizes
    sizes, candidates = [], spec.candidates
    tried_indices: set[int] = set()
    if (
        any(item.family.imports_user_code for item in candidates)
        and node_bytes < detect_resources().memory_bytes
    ):
        for indices in (range(len(candidates)), reversed(range(len(candidates)))):
            tried_indices |= set({candidates[index].model_indices: index for index in indices}.values())
    for group, problem_size in spec.candidate_groups:
        first, params = candidates[group[0]], [candidates[index].params for index in group]
        byte_count = first.family.estimate_fit_bytes(params, problem_size, None)
        is_tried = first.family.imports_user_code and not tried_indices.isdisjoint(group)
        if is_tried or byte_count > node_bytes // 2:
            preprocess_rows = partial(_preprocess_rows, spec, first.preprocess)
            byte_count = first.family.estimate_fit_bytes(params, problem_size, preprocess_rows)
        sizes.append((first.family_name, byte_count))
    _estimates[spec][node_bytes] = sizes
    return sizes


def _preprocess_rows(spec: EvaluationSpec, preprocess: Params) -> Rows:
    return fit_preprocessing(spec.training_data.get_rows(preprocess), preprocess)[1]
