"""The `cnn` family under MPI."""

import pytest

from tests.batch.runner.test_cnn_runs import MODULE, RUN
from tests.runs import read_results_json, write_run

BUILT_IN_MODEL = '[[model]]\nfamily = "cnn"\nchannels = 4\ndropout = 0.2\nepochs = [1, 3]\n'


@pytest.mark.slow
def test_two_ranks_give_the_table_of_one_process(torch, tmp_path, hpcval, build_launcher):
    """Only rank 0 reads the run file, but every rank must import the module beside it."""
    tables = []
    for name, launcher in (("serial", ()), ("ranks", build_launcher(2))):
        path = write_run(tmp_path / name, f'{RUN}{BUILT_IN_MODEL}[select]\nmetric = "log-loss"\n')
        path.with_name("nets.py").write_text(MODULE)
        log = hpcval("batch", path, "--threads=1", launcher=launcher).stderr
        assert ("2 ranks" in log) == bool(launcher)
        tables.append(read_results_json(hpcval, path)["candidates"])
    assert len(tables[0]) == 6 and tables[1] == tables[0]
