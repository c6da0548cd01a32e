"""Building the specification of a Slurm job: a complete, validated request and its script."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import override

from hpcval.batch.benchmark.estimates import estimate_workload
from hpcval.batch.benchmark.workload import Workload, get_plans
from hpcval.batch.common.log import log_message
from hpcval.batch.config.errors import ConfigError, ConfigIssue, attach_config_key
from hpcval.batch.config.section_validation import validate_section
from hpcval.batch.config.slurm_section import SlurmSection
from hpcval.batch.config.slurm_units import format_time_limit, parse_time_limit
from hpcval.batch.experiment.pinned_plans import get_pinned_path
from hpcval.batch.jobs.backend import JobSpec
from hpcval.batch.jobs.slurm.defaults import merge_defaults
from hpcval.batch.jobs.slurm.job import SlurmJob
from hpcval.batch.jobs.slurm.mpi import detect_mpi_library, select_launcher
from hpcval.batch.jobs.slurm.partitions import Partition, query_partitions_if_available
from hpcval.batch.jobs.slurm.request import check_partition_limits, complete_request
from hpcval.batch.jobs.slurm.script import LaunchConfig, format_launcher, render_script
from hpcval.batch.runner.resource_estimate import (
    ResourceEstimate,
)
from hpcval.batch.studies.options import get_requested_studies
from hpcval.engine.text import format_count
from hpcval.version import VERSION

UNESTIMATED_CORE_SECONDS = 600.0
"""The allowance for `test`, `predict` and each study, which the resource estimate does not cover."""
PENDING_LAUNCHER = ("srun", "--mpi=DETECTED_ON_SUBMISSION")
"""Shown in a preview, because the MPI library is not known until the modules have been loaded."""


@dataclass(frozen=True)
class SlurmJobSpec(JobSpec):
    is_local = False

    launch_config: LaunchConfig
    request: SlurmSection

    @property
    def script(self) -> str:
        return render_script(self.launch_config, self.request)

    @property
    @override
    def resource_summary(self) -> str:
        request = self.request
        tasks = format_count(request.tasks or 1, "task")
        cpus = format_count(request.cpus or 1, "CPU")
        nodes = format_count(request.nodes or 1, "node")
        gpus = f", {format_count(request.gpus, 'GPU')} per node" if request.gpus else ""
        jobs = f"{request.array} jobs, each with " if request.array else ""
        memory = f", {request.memory} per node" if request.memory else ""
        time_limit = f", for {format_time_limit(parse_time_limit(request.time))}" if request.time else ""
        return f"Requesting {jobs}{tasks} of {cpus} on {nodes}{gpus}{memory}{time_limit}"


def build_job_spec(
    workload: Workload,
    request: SlurmSection,
    resource_estimate: ResourceEstimate,
    partitions: Sequence[Partition],
    command: Sequence[str] = ("batch",),
    is_preview: bool = False,
) -> SlurmJobSpec:
    """Complete `request` from `resource_estimate` and validate it against `partitions`. Write nothing.

    Raise a configuration error with keys such as ("slurm", "time"). A modulefile is code, so with
    `is_preview` no module is loaded, and the result must pass through `finalize_preview`.
    """
    if command[0] != "batch" or not resource_estimate.fit_count:
        request = request.model_copy(update={"array": None})
    request = complete_request(workload.run, request, resource_estimate, partitions)
    launch_config = LaunchConfig(get_pinned_path(workload).resolve(), sys.executable, VERSION, command)
    if not (is_preview and request.modules):
        launch_config = _resolve_launcher(workload, request, launch_config)
    elif request.tasks != 1:
        launch_config = replace(
            launch_config, launcher=shlex.split(request.launcher or "") or PENDING_LAUNCHER
        )
    return SlurmJobSpec(workload, command, launch_config, request)


def finalize_preview(preview: SlurmJobSpec, script: str) -> tuple[SlurmJobSpec, str]:
    """Load the modules of `preview`. Return its spec and `script`, which may be edited, with the launcher."""
    if not preview.request.modules:
        return preview, script
    launch_config = _resolve_launcher(preview.workload, preview.request, preview.launch_config)
    spec = replace(preview, launch_config=launch_config)
    if script == preview.script:
        return spec, spec.script
    launcher = launch_config.launcher
    script = script.replace(format_launcher(preview.launch_config.launcher), format_launcher(launcher))
    return spec, script.replace(shlex.join(PENDING_LAUNCHER), shlex.join(launcher))


def estimate_job_spec(workload: Workload, command: Sequence[str], overrides: SlurmSection) -> SlurmJobSpec:
    """Build a spec from the defaults, the run file and `overrides`, timing trial fits if necessary."""
    request = merge_defaults(workload.run, overrides)
    partitions = query_partitions_if_available()
    check_partition_limits(workload.run, request, partitions)  # Fail before the trial fits.
    return build_job_spec(
        workload, request, _estimate_job_resources(workload, request, command), partitions, command
    )


def restore_job_spec(job: SlurmJob, workload: Workload) -> SlurmJobSpec:
    """Build a spec from the stored request and command of `job`."""
    request = validate_section(SlurmSection, job.request, job.directory)
    return build_job_spec(
        workload,
        request,
        estimate_workload(workload, is_timed=False),
        query_partitions_if_available(),
        job.command,
    )


def _resolve_launcher(workload: Workload, request: SlurmSection, launch_config: LaunchConfig) -> LaunchConfig:
    """Load `request.modules` in a subprocess, and return `launch_config` for the MPI library they give."""
    needs_mpi = request.tasks != 1
    with attach_config_key(workload.run.path, "slurm", "modules"):
        library = detect_mpi_library(request.modules or ()) if needs_mpi or request.modules else None
    if not needs_mpi:
        return launch_config
    if library is None:
        hint = "add the site's MPI to `modules`, install hpcval's `mpich` extra, or use `array` instead"
        message = f"{request.tasks} tasks need an MPI library, but none could be loaded; {hint}"
        raise ConfigError(workload.run.path, [ConfigIssue(("slurm", "tasks"), message)])
    launcher = select_launcher(library, request.launcher)
    return replace(launch_config, launcher=launcher, variables=library.variables)


def _estimate_job_resources(
    workload: Workload, request: SlurmSection, command: Sequence[str]
) -> ResourceEstimate:
    if command[0] != "batch":
        untimed = estimate_workload(workload, is_timed=False)
        return replace(untimed, refit_seconds=untimed.refit_seconds + UNESTIMATED_CORE_SECONDS)
    if request.time and request.cpus:
        return estimate_workload(workload, is_timed=False)
    timed = estimate_workload(workload, is_timed=True)
    log_message(str(timed))
    if study_count := len(get_requested_studies(workload.run)):
        seconds = timed.validation_seconds + study_count * max(UNESTIMATED_CORE_SECONDS, timed.core_seconds)
        fold_count = len(get_plans(workload)[0].splits)
        return replace(timed, validation_seconds=seconds, task_count=timed.task_count + fold_count)
    return timed
