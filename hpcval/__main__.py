"""The `hpcval` command."""

import gc
import os
import sys
from contextlib import suppress

from hpcval.python_path import demote_incompatible_paths
from hpcval.threads import cap_thread_pools


def main() -> None:
    demote_incompatible_paths()
    cap_thread_pools()
    gc.set_threshold(20_000)  # Imports create many objects and no garbage, so collect less often.
    try:
        from hpcval.commands.app import app

        app(prog_name="hpcval")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        _exit_with_error(error)


def _exit_with_error(error: Exception) -> None:
    import threading

    from hpcval.batch.parallel.errors import EXPECTED_ERRORS, describe_exit

    if not isinstance(error, EXPECTED_ERRORS):
        raise error
    status, message = describe_exit(error)
    with suppress(OSError):
        print(f"hpcval: {message}", file=sys.stderr, flush=True)
    if any(thread.daemon for thread in threading.enumerate()) and "mpi4py.MPI" not in sys.modules:
        os._exit(status)  # Skip finalisation: a task may still be running in a third-party library.
    sys.exit(status)


if __name__ == "__main__":
    main()
