"""Text snapshots of every screen at two sizes. HPCVAL_UPDATE_SNAPSHOTS=1 rewrites them; review the diff."""

import os
import re
from pathlib import Path

import pytest

from tests.tui.driver import capture_screen, press_keys, wait_for_text

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
KEYS_BY_SCREEN = {
    "home": [],
    "help": ["question_mark"],
    "data": ["escape", "f3", "t", "end", "enter"],
    "configure": ["f4"],
    "configure-error": ["m", "down", "0"],
    "results": ["escape", "f7"],
    "results-map": ["2"],
    "results-curves": ["3"],
    "results-folds": ["4"],
    "results-confusion": ["5"],
    "decision": ["f8"],
    "decision-test": ["t"],
    "studies": ["n", "f9"],
}
parametrize_size = pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=str)


def diff_snapshot(name, size, screen):
    """Return a failure message if `screen` differs from its snapshot, or else an empty string.

    Timestamps are masked, and so are braille dots, because rounding can move a point of a curve.
    """
    screen = re.sub(
        r"\d{4}-\d\d-\d\d \d\d:\d\d|[A-Z][a-z]{2} \d\d \d\d:\d\d", lambda match: "#" * len(match[0]), screen
    )
    screen = re.sub("[\u2800-\u28ff]", " ", screen)
    path = SNAPSHOT_DIRECTORY / f"{name}-{size[0]}x{size[1]}.txt"
    if os.environ.get("HPCVAL_UPDATE_SNAPSHOTS"):
        path.write_text(screen, encoding="utf-8")
    return "" if screen == path.read_text(encoding="utf-8") else f"{path.name} is now\n{screen}"


@parametrize_size
async def test_screens_of_a_finished_run(open_app, finished_run, size):
    async with open_app(finished_run, size) as pilot:
        diffs = [
            diff_snapshot(name, size, await press_keys(pilot, *keys)) for name, keys in KEYS_BY_SCREEN.items()
        ]
    assert not any(diffs), "".join(diffs)


@parametrize_size
async def test_welcome_screen(open_app, data_directory, size):
    async with open_app(data_directory, size) as pilot:
        assert not diff_snapshot("welcome", size, capture_screen(pilot.app))


def mask_host_details(screen):
    """Mask the idle CPU count, and the script from its first path onwards."""
    screen = re.sub(r"(?<=4,000) +\d+", lambda match: "#" * len(match[0]), screen)
    head, *rest = re.split(r"(?=--output=)", screen, maxsplit=1)
    return head + re.sub(r"[^│\n]*(?=│\n)", lambda match: " " * len(match[0]), "".join(rest))


@pytest.mark.slow
@parametrize_size
async def test_submit_and_jobs_screens(open_app, finished_run, size, slurm_environment):
    with (finished_run / "flowers.toml").open("a") as file:
        file.write('\n[slurm]\ntime = "00:10:00"\nmemory = "1G"\nextra = ["--begin=now+3600"]\n')
    async with open_app(finished_run, size) as pilot:
        diffs = diff_snapshot("submit", size, mask_host_details(await press_keys(pilot, "f5")))
        await press_keys(pilot, "s", "y")
        await wait_for_text(pilot, "pending")
        await press_keys(pilot, "x", "y")
        await wait_for_text(pilot, "cancelled")
        # The width of the Job column depends on the job ID.
        screen = re.sub(r"(?<=Job) +(?=State)|(?<=flowers  )\d+ +", " ", capture_screen(pilot.app))
        diffs += diff_snapshot("jobs", size, re.sub(" +│\n", "\n", screen))
    assert not diffs, diffs
