"""Rendering the job script, as a pure function of the request."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpcval.batch.config.slurm_section import KEY_BY_OPTION, SlurmSection, get_option_name
from hpcval.batch.config.slurm_units import format_memory, parse_memory, parse_time_limit
from hpcval.batch.jobs.slurm.environment import SlurmVariable
from hpcval.batch.jobs.slurm.mpi import format_module_commands
from hpcval.batch.store.layout import LOG_SUFFIX, get_logs_directory, get_owning_run_directory
from hpcval.engine.errors import InputError

DEFAULT_MAX_REQUEUE_COUNT = 20
MIN_WARNING_SECONDS, MAX_WARNING_SECONDS = 20, 180
"""Slurm sends SIGUSR1 a tenth of the time limit before the limit, within these bounds."""


@dataclass(frozen=True)
class LaunchConfig:
    """What a job script executes."""

    plan_path: Path
    """An absolute path."""
    python_path: str
    hpcval_version: str
    command: Sequence[str] = ("batch",)
    """As `Job.command`."""
    launcher: Sequence[str] = ("srun",)
    variables: Mapping[str, str] = field(default_factory=dict)
    """Environment variables to export."""


def render_script(config: LaunchConfig, request: SlurmSection) -> str:
    omitted_names = {get_option_name(option) for option in request.omit or ()}
    options = [
        option
        for option in _generate_sbatch_options(config, request)
        if get_option_name(option) not in omitted_names
    ]
    max_requeue_count = DEFAULT_MAX_REQUEUE_COUNT if request.requeues is None else request.requeues
    supervisor_options = f"--written-by {config.hpcval_version} --requeues {max_requeue_count}"
    subcommand, *arguments = map(shlex.quote, config.command)
    command = ['"${hpcval[@]}"', subcommand, '"$plan"', *arguments]
    comments = ["# On the time-limit signal the run saves its work, and `supervise` requeues the job."]
    if request.array:
        task_id, max_task_id = SlurmVariable.ARRAY_TASK_ID, SlurmVariable.ARRAY_TASK_MAX
        command.append(f"${{{task_id}:+--share=${task_id}/${max_task_id}}}")
        comments.append("# After the array, a dependent job runs this script again to select and refit.")
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {_quote_sbatch_option(option)}" for option in options),
        "# Queue an edited copy with `hpcval submit RUN --script FILE`: sbatch alone would not pin the plan.",
        "",
        *format_module_commands(request.modules or ()),
        *(f"export {name}={shlex.quote(value)}" for name, value in config.variables.items()),
        f"hpcval=({shlex.quote(config.python_path)} -P -m hpcval)",
        "# The run file, the data and the folds as they were when this script was written.",
        f"plan={shlex.quote(str(config.plan_path))}",
        "",
        *comments,
        f'exec "${{hpcval[@]}}" supervise {supervisor_options} "$plan" -- \\',
        f"    {format_launcher(config.launcher)} \\",
        f"    {' '.join(command)}",
    ]
    return "\n".join(lines) + "\n"


def format_log_pattern(run_directory: Path, part_pattern: str) -> str:
    """Return the value of sbatch's --output option. `part_pattern` is a filename pattern such as "%j"."""
    directory = str(get_logs_directory(run_directory))
    if "\\" in directory or not directory.isprintable():
        raise InputError(
            f"{directory!r}: Slurm cannot write a log to a path with a backslash or a control character; "
            "rename the run file or the directory"
        )
    return f"{directory.replace('%', '%%')}/{part_pattern}{LOG_SUFFIX}"


def _quote_sbatch_option(option: str) -> str:
    """Quote `option` for an #SBATCH directive, whose rules differ from the shell's."""
    name, separator, value = option.partition("=")
    if re.fullmatch(r"[\w@%+=:,./-]*", value, re.ASCII):
        return option
    escaped_value = re.sub(r'["\\]', r"\\\g<0>", value)
    return f'{name}{separator}"{escaped_value}"'


def _generate_sbatch_options(config: LaunchConfig, request: SlurmSection) -> Iterator[str]:
    run_directory = get_owning_run_directory(config.plan_path)
    yield f"--job-name={run_directory.name}"
    values = request.model_dump() | {
        "memory": format_memory(parse_memory(request.memory)) if request.memory else None,
        "array": f"1-{request.array}" if request.array else None,
    }
    yield from (f"--{option}={values[key]}" for option, key in KEY_BY_OPTION.items() if values[key])
    if request.nodes and request.tasks and 1 < request.nodes < request.tasks:
        # Slurm would fill the first nodes, but memory and GPUs are requested for an even distribution.
        yield f"--ntasks-per-node={math.ceil(request.tasks / request.nodes)}"
    if request.gpus:
        yield f"--gpus-per-node={request.gpus}"
    if request.mail:
        yield "--mail-type=END,FAIL"
    yield f"--output={format_log_pattern(run_directory, '%A_%a' if request.array else '%j')}"
    yield "--open-mode=append"
    warning_seconds = parse_time_limit(request.time or "60") // 10
    yield f"--signal=B:USR1@{min(MAX_WARNING_SECONDS, max(MIN_WARNING_SECONDS, warning_seconds))}"
    if request.requeues != 0:
        yield "--requeue"
    yield from request.extra or ()


def format_launcher(launcher: Sequence[str]) -> str:
    """Take the sizes from Slurm's variables, so that a user only has to edit the directives."""
    if Path(launcher[0]).name == "srun":
        options = f'--cpus-per-task="${{{SlurmVariable.CPUS_PER_TASK}:-1}}" --export=ALL --kill-on-bad-exit'
    else:
        options = f'-n "${{{SlurmVariable.TASK_COUNT}:-1}}"'
    return f"{shlex.join(launcher)} {options}"
