"""Transfer learning: load the final models of other runs, which must not have seen this run's rows."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpcval.batch.config.run_file import Run, load_run
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.experiment import pinned_plans
from hpcval.batch.experiment.test_split import TestSplit, compute_data_source_keys
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.run_results import Results, load_results
from hpcval.engine.errors import InputError
from hpcval.engine.family import Family
from hpcval.engine.rows import Array, Arrays
from hpcval.engine.settings import Params
from hpcval.engine.statistics.duplicates import find_matching_rows, hash_rows


@dataclass
class PretrainedModels:
    """The pretrained models of one run, loaded on first use."""

    run: Run
    dataset: Dataset
    non_test_indices: Array
    test_split: TestSplit | None
    arrays_by_key: dict[str, Arrays] = field(default_factory=dict)
    """Each model's arrays. "seen" holds the hashes of the rows that it or its ancestors were fitted on."""
    _keys_by_run_name: dict[str, str] = field(default_factory=dict)

    def replace_run_names(self, family: Family, params: Params) -> Params:
        """Return `params` with each run file that it names replaced by the key of that run's final model."""
        return params | {
            name: self._get_key(params[name]) for name in family.pretrained_settings if name in params
        }

    def _get_key(self, run_name: str) -> str:
        if run_name not in self._keys_by_run_name:
            self._keys_by_run_name[run_name] = self._load_model(self.run.resolve_file(run_name))
        return self._keys_by_run_name[run_name]

    def _load_model(self, path: Path) -> str:
        source = _load_finished_results(path)
        source_keys = set(compute_data_source_keys(source.plan.run, source.plan.dataset))
        test_keys = self.test_split.source_keys if self.test_split else ()
        if source_keys & {*compute_data_source_keys(self.run, self.dataset), *test_keys}:
            raise InputError(
                f"{path} was trained on this run's data, which would leak; start from other data"
            )
        seen_hashes = _hash_training_rows(source)
        _check_no_overlap(path, seen_hashes, self.dataset, self.non_test_indices)
        if self.test_split:
            _check_no_overlap(path, seen_hashes, self.test_split.dataset, self.test_split.row_indices)
        key = source.final_model_key
        self.arrays_by_key[key] = open_model(source.plan.run.store, key).arrays | {
            "seen": np.unique(seen_hashes)
        }
        return key


def _load_finished_results(path: Path) -> Results:
    run = load_run(path)
    plan_path = pinned_plans.find_last_plan(run)
    results = load_results(pinned_plans.open_plan(plan_path, save=False)) if plan_path else None
    if results is None or not results.has_final_model:
        raise InputError(f"{path} has no final model yet; run `hpcval batch` on it first")
    return results


def _hash_training_rows(results: Results) -> Array:
    plan, selected = results.plan, results.selected_candidate
    parent_keys = (
        selected.params[name] for name in selected.family.pretrained_settings if name in selected.params
    )
    parent_hashes = (plan.pretrained_models[key]["seen"] for key in parent_keys)
    unlabelled = plan.training_data.unlabelled if selected.unlabelled_key else None
    matrices = [plan.training_data.rows.x, *([unlabelled.rows.x] if unlabelled else [])]
    return np.concatenate([*map(hash_rows, matrices), *parent_hashes])


def _check_no_overlap(path: Path, seen_hashes: Array, dataset: Dataset, row_indices: Array) -> None:
    overlap = np.intersect1d(find_matching_rows(dataset.rows.x, seen_hashes), row_indices)
    if len(overlap):
        raise InputError(
            f"the model of {path} was trained on {len(overlap):,} of the rows of {dataset.file_name}, "
            f"such as row {dataset.source_indices[overlap[0]] + 1:,}, which would leak; "
            "remove them from either file"
        )
