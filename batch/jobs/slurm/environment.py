"""Slurm's environment variables."""

import os
from enum import StrEnum


class SlurmVariable(StrEnum):
    """The variables that Slurm sets inside a job."""

    JOB_ID = "SLURM_JOB_ID"
    RESTART_COUNT = "SLURM_RESTART_COUNT"
    NODE_COUNT = "SLURM_JOB_NUM_NODES"
    TASK_COUNT = "SLURM_NTASKS"
    CPUS_PER_TASK = "SLURM_CPUS_PER_TASK"
    ARRAY_JOB_ID = "SLURM_ARRAY_JOB_ID"
    ARRAY_TASK_ID = "SLURM_ARRAY_TASK_ID"
    ARRAY_TASK_MAX = "SLURM_ARRAY_TASK_MAX"


CLUSTERS_VARIABLE = "SLURM_CLUSTERS"
"""Selects other clusters for sbatch, sinfo, squeue, scontrol and scancel, but not for sacct."""

KEY_BY_SBATCH_VARIABLE = {
    "SBATCH_ACCOUNT": "account",
    "SBATCH_PARTITION": "partition",
    "SBATCH_QOS": "qos",
    "SBATCH_RESERVATION": "reservation",
    "SBATCH_CONSTRAINT": "constraint",
    "SBATCH_MEM_PER_NODE": "memory",
    "SBATCH_TIMELIMIT": "time",
}
"""sbatch lets these override the script. hpcval reads them as [slurm] defaults, so the script shows them."""

REMOVED_PREFIXES = (
    *("SLURM_", "SLURMD_", "SRUN_", "SBATCH_", "SQUEUE_", "SINFO_", "SACCT_", "SCANCEL_"),
    *("PMIX_", "OMPI_COMM_WORLD_", "HYDRA_", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"),
    # The other PMI_ variables, such as PMI_NO_FORK, configure Cray's PMI.
    *("PMI_RANK", "PMI_SIZE", "PMI_FD", "PMI_PORT", "PMI_ID", "PMI_JOBID", "PMI_SPAWNED", "PMI_HOSTNAME"),
    *("PMI_LOCAL_", "PMI_UNIVERSE_SIZE", "PMI_CONTROL_", "PMI_SHARED_SECRET", "PMI_GNI_"),
)
"""An enclosing job's sizes and CPU binding, options that override the script, and filters on listings."""
PRESERVED_PREFIXES = (
    *("SLURM_CONF", CLUSTERS_VARIABLE, "SLURM_JWT", "SLURM_SACK_"),
    *("SLURM_MPI_TYPE", "PMIX_MCA_"),
)


def build_clean_environment() -> dict[str, str]:
    """Return `os.environ` without the variables that would change the behaviour of Slurm's commands."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(PRESERVED_PREFIXES) or not name.startswith(REMOVED_PREFIXES)
    }
    if SlurmVariable.JOB_ID in os.environ:
        environment.pop("TMPDIR", None)  # That directory is deleted when the enclosing job ends.
    return environment
