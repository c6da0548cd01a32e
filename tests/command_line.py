"""Run the command line in the test's process, which saves a second of start-up for each command.

Use the `hpcval` fixture instead to test imports, environment variables, warnings, signals or MPI.
"""

import gc
import io
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

from hpcval.__main__ import main


def invoke_hpcval(*arguments, status=0, cwd="."):
    """Run `hpcval *arguments`, check its exit status, and return a `CompletedProcess`."""
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    gc_thresholds, exit_status = gc.get_threshold(), 0
    with (
        patch.object(sys, "argv", ["hpcval", *map(str, arguments)]),
        patch("os._exit", sys.exit),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        chdir(cwd),
    ):
        try:
            main()
        except SystemExit as exit_request:
            exit_status = exit_request.code or 0
        finally:
            gc.set_threshold(*gc_thresholds)
    assert exit_status == status, f"hpcval {arguments}: {stderr.getvalue()}"
    return subprocess.CompletedProcess(
        arguments, status, stdout.buffer.getvalue().decode(), stderr.getvalue()
    )
