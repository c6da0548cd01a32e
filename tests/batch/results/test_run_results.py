"""Results are loaded from the store by the content of the data."""

from hpcval.batch.planner.plan_builder import load_plan_for_browsing
from hpcval.batch.results.run_results import load_results
from tests.runs import make_blobs, run_batch, write_run


def test_changed_data_does_not_reuse_results(tmp_path):
    run_batch(write_run(tmp_path))
    x, y = make_blobs()
    x[7, 2] += 0.0001
    assert load_results(load_plan_for_browsing(write_run(tmp_path, data=(x, y)))).progress == (0, 120)
