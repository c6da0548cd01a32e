"""A benchmark on the pages of the TUI."""

import pytest

import hpcval
from tests.batch.benchmark.benchmark_files import METHOD_LABELS, write_benchmark
from tests.tui.driver import press_keys, wait_for_text


@pytest.mark.slow
async def test_benchmark_is_configured_tested_and_opened_as_one_run(open_app, tmp_path, no_slurm):
    hpcval.run(write_benchmark(tmp_path / "garden"), threads=1)
    async with open_app(tmp_path / "garden") as pilot:
        await press_keys(pilot, "f4")
        assert "Dataset 2" in await wait_for_text(pilot, "36 fits")
        await press_keys(pilot, "f5")
        await wait_for_text(pilot, "36 fits; all are done")
        screen = await press_keys(pilot, "f8")
        assert "Validation scores" in screen and METHOD_LABELS[0] in screen
        await press_keys(pilot, "t", "y")
        await wait_for_text(pilot, "average rank")
        assert "paired tests of error" in await press_keys(pilot, "4")
        await press_keys(pilot, "e", "enter", "enter", "enter")
        await wait_for_text(pilot, "2 candidates")
