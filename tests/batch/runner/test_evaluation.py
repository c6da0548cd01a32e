"""The runner computes only the evaluations that are requested and missing from the store."""

import numpy as np
import pytest

from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.planner.plan_builder import load_plan, load_plan_for_browsing, override_selection
from hpcval.batch.results.run_results import load_results, needs_class_scores
from hpcval.batch.runner.run import run_shard
from hpcval.engine.errors import Cancelled
from hpcval.engine.families.svm.one_vs_one import OneVsOneFamily
from tests.runs import SVM_GRID, make_blobs, run_batch, write_run


def test_only_missing_evaluations_are_computed(tmp_path, evaluation_counts):
    first_scores = run_batch(write_run(tmp_path)).table.validation
    assert sum(evaluation_counts) == 120
    run_batch(write_run(tmp_path, name="again"))
    run_batch(write_run(tmp_path, SVM_GRID + '[select]\nmetric = "kappa"\nrule = "one-se"'))
    assert sum(evaluation_counts) == 120
    wider = run_batch(write_run(tmp_path, SVM_GRID.replace("[-1, 5, 2]", "[-1, 7, 2]")))
    assert sum(evaluation_counts) == 150
    original_mask = [candidate.params["C"] < 128 for candidate in wider.plan.candidates]
    assert wider.table.validation[original_mask].tolist() == first_scores.tolist()


def test_metric_that_needs_class_scores_repeats_the_fits(tmp_path, evaluation_counts):
    run_batch(write_run(tmp_path))
    path = write_run(tmp_path, SVM_GRID + '[select]\nmetric = "auc"')
    assert needs_class_scores(load_results(load_plan_for_browsing(path)))
    assert run_batch(path).table.validation.min() > 0.7
    assert sum(evaluation_counts) == 240


def test_shards_give_the_same_predictions(tmp_path, evaluation_counts):
    unsharded, path = run_batch(write_run(tmp_path / "unsharded")), write_run(tmp_path / "sharded")
    evaluation_counts.clear()
    for shard_number in (3, 1, 2):
        with open_pool() as pool:
            run_shard([load_plan(path, save=True)], pool, shard_number, 3)
    assert sum(evaluation_counts) == 120
    assert np.array_equal(run_batch(path).predictions.values, unsharded.predictions.values)
    assert sum(evaluation_counts) == 120


def test_racing_skips_folds_and_selects_the_same_model(tmp_path, evaluation_counts):
    grid, data = '[[model]]\nfamily = "svm"\ngamma = [0.5, 5000]\nC = [1, 4]\n', make_blobs(600, spread=0.7)
    raced = run_batch(write_run(tmp_path, grid + "[search]\nrace = true", data))
    assert sum(evaluation_counts) == raced.progress[0] == 26
    assert run_batch(write_run(tmp_path, grid, data, name="full")).selected_index == raced.selected_index
    reloaded = load_results(load_plan_for_browsing(tmp_path / "run.toml"))
    assert load_results(override_selection(reloaded.plan, "kappa", None)).is_complete
    assert reloaded.search_state.dropped_after.tolist() == raced.search_state.dropped_after.tolist()


def test_class_pair_tasks_give_the_same_votes_and_resume(tmp_path, monkeypatch):
    x, y = make_blobs(200, class_count=4)
    y[:2] = 7, 8  # Classes that some folds lack.
    undivided = run_batch(write_run(tmp_path / "undivided", data=(x, y)))
    monkeypatch.setattr(OneVsOneFamily, "min_rows_for_pair_tasks", 0)
    path, scored_parts, score_part = write_run(tmp_path / "parts", data=(x, y)), [], OneVsOneFamily.score_part

    def cancel_once(self, fold, candidates, part_index, context):
        scored_parts.append(part_index)
        if len(scored_parts) == 100:
            raise Cancelled
        return score_part(self, fold, candidates, part_index, context)

    monkeypatch.setattr(OneVsOneFamily, "score_part", cancel_once)
    with pytest.raises(Cancelled):
        run_batch(path)
    divided = run_batch(path)
    assert len(scored_parts) == 10 * 3 * 15 + 1
    assert np.mean(divided.predictions.values != undivided.predictions.values) < 0.002
    assert not list(tmp_path.glob("parts/hpcval-store/checkpoints/*"))
