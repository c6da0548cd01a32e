"""Run the `hpcval` command in a pseudo-terminal under a private tmux server."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.tui.driver import TIMEOUT_SECONDS


class TmuxServer:
    def __init__(self, socket_path, directory):
        self.socket_path, self.directory = socket_path, directory

    def run_command(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self.socket_path, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8").stdout

    def start_tui(self, *variables, size=(80, 24)):
        unset_options = ["-u", "COLORTERM", "-u", "NO_COLOR", "-u", "COLUMNS", "-u", "LINES"]
        command = ["env", *unset_options, *variables, sys.executable, "-m", "hpcval"]
        self.run_command("new-session", "-d", "-x", size[0], "-y", size[1], "-c", self.directory, *command)

    def wait_for_text(self, pattern, *keys):
        """Send `keys`, wait until the screen matches `pattern`, and return it with its ANSI codes."""
        self.run_command("send-keys", *keys)
        wait_until(lambda: re.search(pattern, self.capture_plain_screen()), self.capture_plain_screen)
        return self.capture_ansi_screen()

    def capture_plain_screen(self):
        return self.run_command("capture-pane", "-p")

    def capture_ansi_screen(self):
        return self.run_command("capture-pane", "-p", "-e", "-N")

    def capture_stable_screen(self):
        """Return the screen with its ANSI codes once it has stopped changing."""
        previous_screen = None
        while (screen := self.capture_ansi_screen()) != previous_screen:
            previous_screen = screen
            time.sleep(2)
        return screen


def wait_until(predicate, get_failure_message=str):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, get_failure_message()
        time.sleep(0.1)


@contextmanager
def start_tmux_server(directory):
    # The socket has its own directory because a socket path is limited to about 100 bytes.
    with tempfile.TemporaryDirectory() as socket_directory:
        server = TmuxServer(Path(socket_directory, "socket"), directory)
        try:
            yield server
        finally:
            server.run_command("kill-server")
