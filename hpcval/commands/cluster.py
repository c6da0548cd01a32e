"""Commands that manage jobs and a site installation."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hpcval.commands.map_options import ApplicabilityPath, AreasPath, FigurePath, UncertaintyPath
from hpcval.commands.options import Force, Probabilities, RunFile, StoreOption

if TYPE_CHECKING:
    from hpcval.batch.jobs.status import JobStatus

app = typer.Typer()

RunOrJobArgument = Annotated[
    str | None,
    typer.Argument(metavar="[RUN]", help="A run file, a run name or a job id.", show_default=False),
]
SlurmTextOption = Annotated[str | None, typer.Option(help="Overrides the [slurm] key.", show_default=False)]
SlurmCountOption = Annotated[int | None, typer.Option(help="Overrides the [slurm] key.", show_default=False)]


@app.command("submit")
def submit_job(
    run_file: RunFile,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the script, and write nothing.")] = False,
    script: Annotated[Path | None, typer.Option(help="Submit this edited copy of the script.")] = None,
    is_local: Annotated[bool, typer.Option("--here", help="Run in the background on this host.")] = False,
    test: Annotated[bool, typer.Option("--test", help="Run `hpcval test` as the job.")] = False,
    predict: Annotated[
        list[Path] | None,
        typer.Option(
            help="Run `hpcval predict` on this file as the job. For band files, repeat it or quote a glob."
        ),
    ] = None,
    output: Annotated[
        list[Path] | None, typer.Option("--output", "-o", help="The output file of --predict.")
    ] = None,
    probabilities: Probabilities = False,
    uncertainty: UncertaintyPath = None,
    applicability: ApplicabilityPath = None,
    areas: AreasPath = None,
    figure: FigurePath = None,
    force: Force = False,
    account: SlurmTextOption = None,
    partition: SlurmTextOption = None,
    nodes: SlurmCountOption = None,
    tasks: SlurmCountOption = None,
    cpus: SlurmCountOption = None,
    gpus: SlurmCountOption = None,
    memory: SlurmTextOption = None,
    time: SlurmTextOption = None,
    array: SlurmCountOption = None,
) -> None:
    """Check the run, estimate its resources, and submit a Slurm job that requeues at its time limit."""
    from hpcval.batch.config.section_validation import validate_section
    from hpcval.batch.config.slurm_section import SlurmSection
    from hpcval.batch.jobs.submission import build_job_command, preview_script, submit_run
    from hpcval.batch.runner.map_request import MapRequest

    slurm_options = {
        "account": account,
        "partition": partition,
        "nodes": nodes,
        "tasks": tasks,
        "cpus": cpus,
        "gpus": gpus,
        "memory": memory,
        "time": time,
        "array": array,
    }
    overrides = validate_section(SlurmSection, slurm_options, Path("the command line"))
    has_overrides = bool(overrides.model_dump(exclude_none=True))
    if (is_local and script) or ((is_local or script) and (dry_run or has_overrides)):
        raise typer.BadParameter(
            "--here and --script cannot be combined with each other, --dry-run or a [slurm] option"
        )
    map_request = MapRequest(uncertainty, applicability, areas, figure)
    command = build_job_command(test, predict or [], output or [], probabilities, force, map_request)
    if dry_run:
        print(preview_script(run_file, command, overrides), end="")
    else:
        print(submit_run(run_file, command, overrides, script, is_local))


@app.command("status")
def show_status(
    run: RunOrJobArgument = None,
    store: StoreOption = None,
    show_all: Annotated[bool, typer.Option("--all", help="Include each run's earlier jobs.")] = False,
    output_format: Annotated[
        Literal["table", "json"], typer.Option("--format", help="The output format.")
    ] = "table",
) -> None:
    """Show the state and progress of jobs, and why they are pending or have ended."""
    from hpcval.batch.jobs.listing import format_status_table, select_current_statuses, serialize_status

    statuses = _poll_statuses(run, store)
    if not show_all:
        statuses = select_current_statuses(statuses)
    if output_format == "json":
        print(json.dumps([serialize_status(status) for status in statuses]))
    elif statuses:
        print("\n".join(format_status_table(statuses)))
    else:
        print("No job was submitted; `hpcval runs` lists runs.")


@app.command("cancel")
def cancel_jobs(run: RunOrJobArgument = None, store: StoreOption = None) -> None:
    """Cancel a run's jobs. Completed work is saved."""
    from hpcval.batch.jobs.control import cancel_job
    from hpcval.batch.jobs.status import RESUBMIT_HINT

    active_jobs = [status.job for status in _poll_statuses(run, store) if status.is_active]
    run_names = sorted({job.run_name for job in active_jobs})
    if len(run_names) > 1:
        raise typer.BadParameter(f"several runs have jobs; name one of {', '.join(map(repr, run_names))}")
    for job in active_jobs:
        cancel_job(job)
        print(f"Cancelled {job.label}. {RESUBMIT_HINT}")
    if not active_jobs:
        print("No job is queued or running.")


@app.command("log")
def show_log(
    run: RunOrJobArgument = None,
    store: StoreOption = None,
    line_count: Annotated[
        int, typer.Option("--lines", "-n", min=1, help="The number of trailing lines to print.")
    ] = 200,
    show_path: Annotated[bool, typer.Option("--path", help="Print the log's path, for `tail -f`.")] = False,
) -> None:
    """Show the log of the latest job."""
    from hpcval.batch.jobs.logs import find_latest_log, read_log_tail
    from hpcval.batch.jobs.lookup import resolve_jobs
    from hpcval.engine.errors import InputError

    jobs = resolve_jobs(run, store)
    log_path = find_latest_log(jobs[-1]) if jobs else None
    if log_path is None:
        raise InputError("there is no log yet, because no job has started; see `hpcval status`")
    print(log_path if show_path else read_log_tail(log_path, line_count))


@app.command("module")
def write_modulefile(
    prefix: Annotated[Path | None, typer.Option(help="The installation; by default, this one.")] = None,
    site: Annotated[Path | None, typer.Option(help="The site file, with defaults for Slurm.")] = None,
    load: Annotated[list[str] | None, typer.Option(help="A module to load with it. May be repeated.")] = None,
    libmpi: Annotated[Path | None, typer.Option(help="The MPI library to use, such as libmpi.so.40.")] = None,
    old_names: Annotated[
        bool, typer.Option("--old-names", help="Also put svm-train, pisvm-train and so on on the PATH.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write hpcval/VERSION under this modules directory.")
    ] = None,
) -> None:
    """Write a modulefile for Lmod and Environment Modules."""
    from hpcval.batch.site.modulefile import install_modulefile, prepare_modulefile

    text = prepare_modulefile(prefix, site, load or [], libmpi, old_names)
    if output:
        print(install_modulefile(text, output))
    else:
        print(text, end="")


@app.command("doctor")
def run_doctor(store: StoreOption = None) -> None:
    """Check the CPU, BLAS, MPI, Slurm and the store's file system. Exits with 1 if there is a problem."""
    from hpcval.batch.common.paths import DEFAULT_STORE_NAME
    from hpcval.batch.jobs.lookup import resolve_stores
    from hpcval.batch.site.doctor import check_installation

    stores = [store] if store else resolve_stores(None) or [Path(DEFAULT_STORE_NAME)]
    exit_code = 0
    for result in check_installation(stores):
        print(result, flush=True)
        if result.severity == "problem":
            exit_code = 1
    raise typer.Exit(exit_code)


# Queued job scripts call this command, so its name, arguments and options must not change.
@app.command("supervise", hidden=True)
def supervise_job(
    plan: Path,
    command: list[str],
    written_by: Annotated[str, typer.Option()],
    requeues: int = 0,
    part: str = "",
) -> None:
    """Run a job's command. On the time-limit signal, have it save its work and requeue the job."""
    from hpcval.batch.jobs.supervisor import supervise_command

    raise typer.Exit(supervise_command(plan, command, written_by, requeues, part))


def _poll_statuses(run: str | None, store: Path | None) -> list[JobStatus]:
    from hpcval.batch.jobs.lookup import resolve_jobs
    from hpcval.batch.jobs.monitor import JobMonitor

    return JobMonitor().poll_statuses(resolve_jobs(run, store))
