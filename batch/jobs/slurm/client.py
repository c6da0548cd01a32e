"""Running Slurm's command-line tools."""

import shutil
import subprocess

from hpcval.batch.jobs.slurm.environment import CLUSTERS_VARIABLE, build_clean_environment
from hpcval.engine.errors import InputError

COMMAND_TIMEOUT_SECONDS = 90


class SlurmError(InputError):
    """A Slurm command is missing, failed or timed out."""


def has_slurm() -> bool:
    return shutil.which("sbatch") is not None


def is_cluster_list(cluster: str) -> bool:
    """Return whether `cluster`, a value of SLURM_CLUSTERS, selects several clusters."""
    return "," in cluster or cluster == "all"


def run_in_clean_environment(*command: str, cluster: str | None = None) -> subprocess.CompletedProcess[str]:
    """Run `command` and capture its output. Raise subprocess.TimeoutExpired on a timeout.

    `cluster` overrides SLURM_CLUSTERS for a Slurm command; "" selects the local cluster.
    """
    environment = build_clean_environment()
    if cluster is not None:
        environment.pop(CLUSTERS_VARIABLE, None)
    if cluster:
        command = (command[0], f"--clusters={cluster}", *command[1:])
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=environment,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )


def run_slurm_command(*command: str, cluster: str | None = None) -> str:
    """Return the standard output of `command`, or raise SlurmError."""
    program = command[0]
    try:
        process = run_in_clean_environment(*command, cluster=cluster)
    except FileNotFoundError:
        raise SlurmError(
            f"{program} is not on the PATH; load the site's Slurm module, or use `hpcval batch`"
        ) from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{program} timed out after {COMMAND_TIMEOUT_SECONDS} s; try again later") from None
    if process.returncode:
        raise SlurmError(process.stderr.strip() or f"{program} exited with status {process.returncode}")
    return process.stdout
