"""The Results and Decision pages agree with the command line, and handle damaged or unusual input."""

import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from hpcval.batch.jobs.overview import RunOverview
from hpcval.engine.families.linear.family import LinearFamily
from hpcval.tui.widgets.navigation import PAGE_TABS
from tests.command_line import invoke_hpcval
from tests.tui.driver import RUN_FILE_TEXT, click_text, move_to_row, press_keys, type_text, wait_for_text


def parse_table_rows(screen):
    """Return the validation score, degree and lambda of each displayed row."""
    rows = re.findall(r"([\d.]+)% +[\d.]+% +[\d.]+% +linear +(\d) +([\d.]+)", screen)
    return [tuple(map(float, row)) for row in rows]


@pytest.mark.slow
async def test_table_matches_the_cli_and_sorts_filters_and_exports(open_app, finished_run, hpcval):
    async with open_app(finished_run) as pilot:
        rows = parse_table_rows(await press_keys(pilot, "enter"))
        await press_keys(pilot, "s")
        await move_to_row(pilot, "lambda")
        assert [row[2] for row in parse_table_rows(await press_keys(pilot, "enter"))] == [
            0.1,
            0.1,
            1,
            1,
            10,
            10,
        ]
        assert [row[2] for row in parse_table_rows(await press_keys(pilot, "s", "enter"))] == [
            10,
            10,
            1,
            1,
            0.1,
            0.1,
        ]
        await press_keys(pilot, "slash")
        assert [row[1:] for row in parse_table_rows(await type_text(pilot, "lin lambda < 5 degree=2"))] == [
            (2, 1),
            (2, 0.1),
        ]
        assert "No candidate matches" in await type_text(pilot, " [x")
        assert len(parse_table_rows(await press_keys(pilot, "escape"))) == 6
        await press_keys(pilot, "x", "down", "enter", "enter")
        assert "Replace the file?" in await press_keys(pilot, "x", "down", "enter", "enter")
    cli_results = json.loads(hpcval("results", finished_run / "flowers.toml", "--format=json").stdout)
    assert json.loads((finished_run / "flowers-results.json").read_text()) == cli_results
    expected_rows = [
        (round(100 * row["validation"], 2), row["params"]["degree"], row["params"]["lambda"])
        for row in cli_results["candidates"]
    ]
    assert sorted(rows) == sorted(expected_rows) and rows[0][0] == min(expected_rows)[0]


async def test_rule_and_metric_apply_immediately_and_are_saved_before_test_evaluation(open_app, finished_run):
    path = finished_run / "flowers.toml"
    async with open_app(finished_run) as pilot:
        screen = await press_keys(pilot, "f8", "r")
        assert "rule one-se (not saved)" in screen and "--rule=one-se" in screen
        await press_keys(pilot, "m")
        await move_to_row(pilot, "auc")
        assert "needs class scores" in await press_keys(pilot, "enter")
        assert "validation kappa" in re.sub(
            r"[\s│┃]+", " ", await press_keys(pilot, "m", "home", *["down"] * 4, "enter")
        )
        assert (
            "Save the selection first?" in await press_keys(pilot, "t") and path.read_text() == RUN_FILE_TEXT
        )
        assert "Evaluate the held-out test set?" in await press_keys(pilot, "y")
        await press_keys(pilot, "enter", "n")
    assert tomllib.loads(path.read_text())["select"] == {"metric": "kappa", "rule": "one-se"}
    assert not (finished_run / "hpcval-store" / "ledger").exists()


async def test_results_update_when_the_store_changes(open_app, finished_run):
    store = finished_run / "hpcval-store"
    (store / "results").rename(finished_run / "hidden-results")
    async with open_app(finished_run) as pilot:
        assert "nothing is computed yet" in await press_keys(pilot, "f7")
        await press_keys(pilot, "2", "3", "4", "5", "1")
        (finished_run / "hidden-results").rename(store / "results")
        assert len(parse_table_rows(await wait_for_text(pilot, r"▸ \*"))) == 6
        open_paths = [str(link.resolve()) for link in Path("/proc/self/fd").iterdir() if link.exists()]
        assert not [path for path in open_paths if str(store) in path]


async def test_copy_edit_and_compare_runs(open_app, finished_run):
    async with open_app(finished_run) as pilot:
        await press_keys(pilot, "c", "enter", "m")
        await move_to_row(pilot, "lambda")
        await press_keys(pilot, "1", "0", "enter", "w")
        invoke_hpcval("batch", finished_run / "flowers-2.toml", "--threads=1")
        assert re.search(r"run +flowers-2 +flowers ", await press_keys(pilot, "f7", "c", "enter"))


@pytest.mark.slow
async def test_regression_on_libsvm_data_with_several_families(open_app, tmp_path, hpcval, small_initial_run):
    rows = (f"{(index % 7) ** 2 + index / 40} 1:{index % 7} 2:{index}\n" for index in range(40))
    (tmp_path / "yield").write_text("".join(rows))
    async with open_app(tmp_path) as pilot:
        assert "40 rows, 2 features, regression" in await press_keys(pilot, "n")
        await press_keys(pilot, "n", "enter")
    with (tmp_path / "yield.toml").open("a") as file:
        file.write('\n[[model]]\nfamily = "mlp"\nwidth = 4\n')
    hpcval("batch", tmp_path / "yield.toml", "--threads=1")
    async with open_app(tmp_path) as pilot:
        assert "Confusion" not in await press_keys(pilot, "enter", "slash")
        assert "1 of 14 candidates" in await type_text(pilot, "mlp")
        assert "mlp by epoch" in await press_keys(pilot, "enter", "5")
        await press_keys(pilot, "x", "down", "enter", "enter")
        assert re.search(r"Estimate +Corrected", await press_keys(pilot, "f8"))
        assert not pilot.app.workspace.snapshot.results.predictions.values.size, (
            "predictions are not kept in memory"
        )
    cli_results = json.loads(hpcval("results", tmp_path / "yield.toml", "--format=json").stdout)
    assert json.loads((tmp_path / "yield-results.json").read_text()) == cli_results


async def test_pages_views_and_keys_can_be_clicked(open_app, finished_run):
    async with open_app(finished_run) as pilot:
        assert "6 candidates" in await click_text(pilot, "F7 Results")
        assert "by fold" in await click_text(pilot, "4 Folds")
        assert "Export as" in await click_text(pilot, "x export")


async def test_markup_and_control_codes_in_labels_are_not_interpreted(open_app, finished_run):
    (finished_run / "odd.csv").write_text("\x1b]0;x\x07,[/]\n1,[red]\n2,\x1b[31m日本\n3,[red]\n")
    shutil.copy(finished_run / "flowers.toml", finished_run / "[bold]x.toml")
    async with open_app(finished_run, has_unicode=False) as pilot:
        assert "[bold]x.toml" in await press_keys(pilot, "home", "f4")
        screen = await press_keys(pilot, "f7", "5")
        assert "[red]" in screen and "[/]lily" in screen and "[bold]x" in screen
        screen = await press_keys(pilot, "f3", "down", "t", "down", "enter")
        assert "[red]" in screen and screen.isascii() and screen.replace("\n", "").isprintable()


def corrupt_files(directory, pattern):
    for path in directory.glob(pattern):
        path.write_bytes(b"invalid")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "expected_on_home", "expected_on_results"),
    [
        (lambda directory: corrupt_files(directory, "hpcval-store/**/*.h5"), "damaged", "damaged"),
        (lambda directory: corrupt_files(directory, "hpcval-store/results/*/*.h5"), "finished", "damaged"),
        (lambda directory: (directory / "flowers.csv").unlink(), "finished", "6 candidates"),
        (lambda directory: (directory / "flowers.toml").unlink(), "not in this directory", "6 candidates"),
        (
            lambda directory: (directory / "flowers.toml").write_text("data = 1\nmodel = [2]"),
            "edited",
            "flowers.toml",
        ),
    ],
)
async def test_every_page_handles_damaged_or_missing_files(
    open_app, finished_run, no_slurm, damage, expected_on_home, expected_on_results
):
    damage(finished_run)
    async with open_app(finished_run) as pilot:
        screens = {name: await press_keys(pilot, tab.function_key) for name, tab in PAGE_TABS.items()}
    assert expected_on_home in screens["home"] and expected_on_results in screens["results"]
    assert not [screen for screen in screens.values() if "Unexpected" in screen]


@pytest.mark.slow
async def test_home_verifies_the_store(open_app, finished_run, no_slurm):
    async with open_app(finished_run) as pilot:
        await press_keys(pilot, PAGE_TABS["home"].function_key, "v")
        assert "none damaged" in list(pilot.app._notifications)[-1].message
        corrupt_files(finished_run, "hpcval-store/models/*.h5")
        screen = await press_keys(pilot, "v")
        assert "1 damaged file" in screen + list(pilot.app._notifications)[-1].message


async def test_home_marks_a_run_outdated_when_its_family_changes(open_app, finished_run, monkeypatch):
    monkeypatch.setattr(LinearFamily, "revision", LinearFamily.revision + 1)
    async with open_app(finished_run) as pilot:
        screen = await press_keys(pilot, "f2")
    assert "outdated" in screen and "the family linear" in screen
    assert "finished" not in screen and "%" not in screen


def test_overview_marks_a_run_outdated_when_its_data_changes(finished_run):
    overview, data = RunOverview(finished_run), finished_run / "flowers.csv"
    assert [overview.list_runs()[0].state for _ in range(2)] == ["finished"] * 2
    for extra_line in ("1,1,plot1,rose\n", "\n"):
        data.write_text(data.read_text() + extra_line)
        (run,) = overview.list_runs()
        assert run.state == "outdated" and "flowers.csv" in run.note
        invoke_hpcval("batch", "flowers.toml", "--threads=1", cwd=finished_run)
        assert overview.list_runs()[0].state == "finished"


async def test_page_import_failure_shows_an_error(open_app, finished_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "hpcval.tui.pages.studies", None)
    async with open_app(finished_run) as pilot:
        assert "Studies cannot be loaded" in await press_keys(pilot, "f9")
        assert "6 candidates" in await press_keys(pilot, "escape", "f7")


async def test_command_palette_runs_a_page_action(open_app, finished_run):
    async with open_app(finished_run) as pilot:
        await press_keys(pilot, "f8", "colon")
        await type_text(pilot, "switch the rule")
        await wait_for_text(pilot, "Key: r")
        await press_keys(pilot, "enter")
        await wait_for_text(pilot, r"rule one-se \(not saved\)")


async def test_saving_a_run_without_a_run_file_is_refused(open_app, finished_run):
    """The stored plan has the path of the original run file, which is in another directory."""
    (finished_run / "flowers.toml").unlink()
    async with open_app(finished_run) as pilot:
        await press_keys(pilot, "f8")
        original = pilot.app.workspace.snapshot.saved_plan.run.path
        before = original.read_text()
        screen = await press_keys(pilot, "r", "s")
    assert original.read_text() == before and "not in the directory" in screen
