"""Provenance: the time, host and library versions that produced a result."""

import getpass
import os
import platform
import sys
from datetime import UTC, datetime
from typing import Any

from hpcval.version import VERSION

LIBRARIES = ("numpy", "scipy", "sklearn", "torch", "optuna", "h5py", "mpi4py")


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def get_job_id() -> str | None:
    """Return the id of the scheduler job that this process runs in, if any."""
    return os.environ.get("SLURM_JOB_ID")


def _get_user_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A compute node may have no passwd entry for the user.
        return str(os.getuid())


def collect_provenance() -> dict[str, Any]:
    """Return the provenance record. It lists only the libraries that are already imported."""
    library_versions = {
        name: str(getattr(sys.modules[name], "__version__", "")) for name in LIBRARIES if name in sys.modules
    }
    if "hpcval.engine.families.trees.lightgbm_api" in sys.modules:  # It loads LightGBM without importing it.
        from importlib.metadata import version

        library_versions["lightgbm"] = version("lightgbm")
    return {
        "time": get_timestamp(),
        "user": _get_user_name(),
        "host": platform.node(),
        "machine": platform.machine(),
        "job": get_job_id(),
        "versions": {"hpcval": VERSION, "python": platform.python_version(), **library_versions},
    }
