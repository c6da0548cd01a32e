"""Transfer learning from the final model of another run."""

import numpy as np
import pytest

from hpcval.batch.analysis.grid_refinement import propose_wider_grid
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.engine.errors import InputError
from tests.runs import make_blobs, run_batch, write_libsvm, write_run

MLP_TABLES = '[validation]\nfolds = 2\n[[model]]\nfamily = "mlp"\nepochs = 1\n'


def test_model_pretrained_on_the_test_set_is_rejected(tmp_path):
    run_batch(
        write_run(tmp_path / "source", '[validation]\nfolds = 2\n[[model]]\nfamily = "mlp"\nepochs = 1')
    )
    text = '[test]\npath = "../source/data"\n[[model]]\nfamily = "mlp"\nstart_from = "../source/run.toml"'
    with pytest.raises(InputError, match="would leak"):
        load_plan(write_run(tmp_path / "new", text, make_blobs(seed=1)), save=False)


def test_wider_grid_freezes_only_pretrained_layers(tmp_path):
    run_batch(write_run(tmp_path / "source", '[[model]]\nfamily = "mlp"\nepochs = 1\ndepth = 2'))
    text = '[[model]]\nfamily = "mlp"\nstart_from = "../source/run.toml"\nfreeze = [0, 1]'
    plan = load_plan(write_run(tmp_path / "new", text, make_blobs(seed=1)), save=False)
    assert [change.toml_line for change in propose_wider_grid(plan, 1)] == ["freeze = [0, 1, 2]"]


@pytest.mark.parametrize("source", ["first", "second"])
@pytest.mark.parametrize("file_name", ["data", "other"])
def test_rows_seen_in_direct_or_indirect_pretraining_are_rejected(tmp_path, source, file_name):
    run_batch(write_run(tmp_path / "first", MLP_TABLES))
    run_batch(
        write_run(tmp_path / "second", f'{MLP_TABLES}start_from = "../first/run.toml"', make_blobs(seed=1))
    )
    text = f'[test]\npath = "other"\n{MLP_TABLES}start_from = "../{source}/run.toml"'
    path = write_run(tmp_path / "new", text, make_blobs(seed=2))
    write_libsvm(path.with_name("other"), *make_blobs(seed=3))
    assert load_plan(path, save=False).notes == ()
    x, y = make_blobs(seed=4)
    x[6:9] = make_blobs()[0][:3]
    write_libsvm(path.with_name(file_name), x, y)
    with pytest.raises(InputError, match=f"3 of the rows of {file_name}, such as row 7, which would leak"):
        load_plan(path, save=False)


def test_rows_that_match_by_chance_are_allowed(tmp_path):
    source_data, new_data = (
        (np.round(x), y) for x, y in (make_blobs(feature_count=2), make_blobs(feature_count=2, seed=1))
    )
    assert {*map(tuple, source_data[0])} & {*map(tuple, new_data[0])}
    run_batch(write_run(tmp_path / "source", MLP_TABLES, source_data))
    assert run_batch(
        write_run(tmp_path / "new", f'{MLP_TABLES}start_from = "../source/run.toml"', new_data)
    ).is_complete
