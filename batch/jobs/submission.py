"""`hpcval submit`: validate a run file, pin its inputs and submit it to a backend."""

import shlex
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from hpcval.batch.benchmark.computing import is_workload_finished
from hpcval.batch.benchmark.outcomes import load_benchmark_results
from hpcval.batch.benchmark.workload import Workload, load_workload, verify_workload
from hpcval.batch.common.log import log_message
from hpcval.batch.config.slurm_section import SlurmSection
from hpcval.batch.config.toml_files import read_text
from hpcval.batch.data.formats.file_lists import find_source
from hpcval.batch.data.prediction_input import read_prediction_chunks
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.jobs.control import DuplicateJobError, check_no_duplicate_job, submit_job
from hpcval.batch.jobs.prediction_inputs import pin_prediction_input
from hpcval.batch.jobs.registry import create_backend
from hpcval.batch.jobs.slurm.backend import SlurmBackend
from hpcval.batch.output.benchmark.sentences import format_workload_summary
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner.map_request import NO_MAP_REQUEST, MapRequest
from hpcval.batch.runner.prediction import check_model_supports, check_prediction_outputs
from hpcval.batch.studies.options import get_requested_studies
from hpcval.engine.errors import InputError


def build_job_command(
    run_test: bool,
    input_paths: Sequence[Path],
    output_paths: Sequence[Path],
    with_probabilities: bool = False,
    force: bool = False,
    map_request: MapRequest = NO_MAP_REQUEST,
) -> list[str]:
    """Return `Job.command` for the options --test and --predict, and those that `predict` takes."""
    flags = ["--probabilities"] * with_probabilities + ["--force"] * force + map_request.to_options()
    if (run_test and input_paths) or bool(input_paths) != bool(output_paths or map_request.paths):
        raise InputError("give either --test, or --predict FILE with --output FILE")
    if not input_paths:
        if flags:
            raise InputError(f"{flags[0]} applies to --predict FILE; add that option, or remove this one")
        return ["test" if run_test else "batch"]
    output_options = (f"--output={path.absolute()}" for path in output_paths)
    return ["predict", *(str(path.absolute()) for path in input_paths), *output_options, *flags]


def preview_script(run_file: Path, command: Sequence[str], overrides: SlurmSection) -> str:
    """Return the Slurm script that `submit_run` would submit. Write nothing."""
    workload = _load_validated_workload(run_file, command, save=False)
    command = _pin_command_input(workload, command, save=False)
    return SlurmBackend().build_spec(workload, command, overrides).script


def submit_run(
    run_file: Path, command: Sequence[str], overrides: SlurmSection, script_path: Path | None, is_local: bool
) -> str:
    """Submit `command` as a job, unless it is finished or already submitted. Return the message to print.

    `overrides` takes precedence over the [slurm] table. `script_path` names an edited job script.
    """
    backend = create_backend(is_local)
    backend.check_available()
    workload = _load_validated_workload(run_file, command, save=True)
    script = read_text(script_path) if script_path else None
    command = _pin_command_input(workload, command, save=True)
    if script is not None and not _is_script_current(script, workload, command):
        raise InputError(
            f"{script_path}: was generated for other versions of the input files; edit a new --dry-run script"
        )

    run_argument = shlex.quote(str(run_file))
    if command[0] == "batch" and not get_requested_studies(workload.run) and is_workload_finished(workload):
        return (
            f"{workload.run.name} is finished, so nothing was submitted; see `hpcval results {run_argument}`."
        )
    try:
        check_no_duplicate_job(workload, command)  # Fail before the resource estimate, which takes seconds.
        spec = backend.build_spec(workload, command, overrides)
        if script is None and spec.resource_summary:
            log_message(spec.resource_summary)
        job = submit_job(spec, script)
    except DuplicateJobError as error:
        if not error.is_identical:
            raise
        return f"{error} No new job was submitted."
    return f"{backend.submit_verb} {job.label}. Follow it with `hpcval status {run_argument}`."


def _load_validated_workload(run_file: Path, command: Sequence[str], save: bool) -> Workload:
    """Load the workload, and raise the errors that would otherwise appear only once the job starts."""
    subcommand = command[0]
    workload = load_plan(run_file, save) if subcommand == "predict" else load_workload(run_file, save)
    verify_workload(workload)
    if not isinstance(workload, Plan):
        if subcommand == "test":
            load_benchmark_results(workload).require_complete()
    elif subcommand == "test":
        if workload.test_split is None:
            raise InputError(f"{run_file}: has no test set; add a [test] table with a path or a fraction")
        _ = load_results(workload).selected_candidate  # Raises InputError if no model has been selected.
    elif subcommand == "predict":
        _check_prediction(workload, *_split_inputs(command))
    log_message(format_workload_summary(workload))
    return workload


def _check_prediction(plan: Plan, input_paths: Sequence[Path], options: Sequence[str]) -> None:
    schema, with_probabilities = plan.dataset.schema, "--probabilities" in options
    outputs = [Path(option.removeprefix("--output=")) for option in options if option.startswith("--output=")]
    inputs = [*find_source(input_paths).list_files(), plan.run.path, *plan.run.input_paths]
    map_request = MapRequest.from_options(options)
    check_prediction_outputs(outputs, inputs, with_probabilities, map_request)
    check_model_supports(
        load_results(plan).selected_candidate, schema.classes, with_probabilities, map_request
    )
    # Reading the first chunk checks the file against the schema.
    next(read_prediction_chunks(input_paths, schema, {}, {}, log_message), None)


def _pin_command_input(workload: Workload, command: Sequence[str], save: bool) -> Sequence[str]:
    """Return `command` with the input files of `predict` replaced by the store's copy."""
    if command[0] != "predict":
        return command
    input_paths, options = _split_inputs(command)
    return [
        "predict",
        str(pin_prediction_input(workload.run.store, workload.run.name, input_paths, save)),
        *options,
    ]


def _split_inputs(command: Sequence[str]) -> tuple[list[Path], Sequence[str]]:
    """Return the input paths and the options of a `predict` command."""
    paths = [Path(argument) for argument in takewhile(lambda argument: argument[:2] != "--", command[1:])]
    return paths, command[1 + len(paths) :]


def _is_script_current(script: str, workload: Workload, command: Sequence[str]) -> bool:
    """Return whether `script` contains the keys of `workload` and of the pinned prediction input."""
    keys = [workload.key]
    if command[0] == "predict":
        keys.append(Path(command[1]).parent.name)
    return all(key in script for key in keys)
