"""Format `hpcval` command lines and run them as subprocesses."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from hpcval.engine.errors import InputError


def format_command_line(*arguments: str | Path) -> str:
    return shlex.join(["hpcval", *map(str, arguments)])


def run_hpcval(directory: Path, *arguments: str | Path, returns_log: bool = False) -> str:
    """Run `hpcval ARGUMENTS` in `directory`. Return its standard output, or if `returns_log` its messages.

    Raise InputError with the command's error message if it fails. The process has its own session and
    writes to files instead of pipes, so it survives the loss of the terminal.
    """
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        exit_status = subprocess.call(
            [sys.executable, "-P", "-m", "hpcval", *arguments],
            cwd=directory,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        stream = stderr if exit_status or returns_log else stdout
        stream.seek(0)
        output = stream.read().decode(errors="replace").rstrip()
    if exit_status:
        message = output.rpartition("hpcval: ")[2]
        raise InputError(message or f"{format_command_line(*arguments)} exited with status {exit_status}")
    return output
