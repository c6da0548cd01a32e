"""The `hpcval` command in a pseudo-terminal."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from hpcval.batch.config.editor import get_draft_path
from tests.tui.driver import RUN_FILE_TEXT
from tests.tui.tmux_server import start_tmux_server, wait_until


@pytest.fixture
def tmux(require, finished_run):
    require(shutil.which("tmux"), "tmux")
    with start_tmux_server(finished_run) as server:
        yield server


def extract_color_codes(screen):
    codes = {int(code) for sequence in re.findall(r"\x1b\[([\d;]+)m", screen) for code in sequence.split(";")}
    return {code for code in codes if code >= 30 and code not in (39, 49)}


def test_edits_survive_a_dropped_connection(tmux, finished_run):
    tmux.start_tui("TERM=screen-256color", "LC_ALL=C.UTF-8")
    tmux.wait_for_text("flowers +finished")
    heat_map_screen = tmux.wait_for_text("best .* worst", "F7", "2")
    assert extract_color_codes(heat_map_screen) and not extract_color_codes(heat_map_screen) & {38, 48}, (
        "only the 16 ANSI colours are used"
    )
    assert "not saved" not in tmux.wait_for_text("3 of 6 candidates", "1", "/degree=2", "Enter"), (
        "typeahead reaches the filter"
    )
    tmux.wait_for_text("24 fits; all are done", "F4")
    tmux.wait_for_text(r"(?s)degree +3 .*12 fits", "m", "Down", "3")
    wait_until(get_draft_path(finished_run / "flowers.toml").exists)
    tmux.run_command("kill-server")
    wait_until(lambda: not tmux.run_command("list-sessions"))
    assert (finished_run / "flowers.toml").read_text() == RUN_FILE_TEXT

    tmux.start_tui("TERM=vt100", "LC_ALL=C", "NO_COLOR=1")
    tmux.wait_for_text("flowers +finished")
    screens = [
        tmux.wait_for_text(r"(?s)\(unsaved\).*12 fits", "C"),
        tmux.wait_for_text("training .* validation", "R", "3"),
    ]
    screens.append(tmux.wait_for_text(r"(?s)## +[\d.]+\* *##.*best ##\+\+::", "2"))
    assert all(screen.isascii() and not extract_color_codes(screen) for screen in screens)
    tmux.run_command("send-keys", "C-c")
    wait_until(lambda: not tmux.run_command("list-sessions"))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, False),
        ({"LANG": "C"}, False),
        ({"LC_ALL": "C"}, False),
        ({"LANG": "C.UTF-8"}, True),
        ({"LANG": "C.UTF-8", "PYTHONUTF8": "1"}, True),
    ],
)
def test_unicode_support_follows_the_locale(variables, expected):
    code = "from hpcval.tui.runtime.encoding import has_unicode_locale; print(has_unicode_locale())"
    environment = {
        name: value for name, value in os.environ.items() if not re.match("LANG|LC_|PYTHONUTF8", name)
    }
    output = subprocess.check_output([sys.executable, "-c", code], env=environment | variables)
    assert output == b"%r\n" % expected


def test_tui_without_a_terminal_reports_an_error(hpcval):
    assert "needs a terminal" in hpcval(status=2, stdin=subprocess.DEVNULL).stderr
