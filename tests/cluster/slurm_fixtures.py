"""A real two-node Slurm cluster for any test that requests the `slurm` fixture."""

import fcntl
import os
import shlex
import subprocess
from pathlib import Path

import pytest

LOCAL_SLURM = Path(__file__).with_name("local-slurm")
DOWN_EXIT_CODE = 3


@pytest.fixture(scope="session")
def slurm(require):
    """The environment variables for using the cluster, which is left running if it was already up.

    node1 and node2 have 4 CPUs, 4000 MB and 2 simulated GPUs each. The partitions are debug (1 hour) and
    long (2 days).
    """
    require(os.geteuid() == 0 and Path("/etc/debian_version").exists(), "root on Debian, to start Slurm")
    # Test processes share the cluster. The one that starts it stops it once all release `usage_lock`.
    with LOCAL_SLURM.open() as usage_lock:
        fcntl.flock(usage_lock, fcntl.LOCK_SH)
        with Path(__file__).open() as startup_lock:
            fcntl.flock(startup_lock, fcntl.LOCK_EX)
            is_owner = (
                subprocess.run([LOCAL_SLURM, "status"], capture_output=True).returncode == DOWN_EXIT_CODE
            )
            exports = subprocess.run(
                [LOCAL_SLURM, "up"], stdout=subprocess.PIPE, text=True, check=True
            ).stdout
        yield dict(token.split("=", 1) for token in shlex.split(exports) if token != "export")
        if is_owner:
            fcntl.flock(usage_lock, fcntl.LOCK_EX)
            subprocess.run([LOCAL_SLURM, "down"], check=True)
