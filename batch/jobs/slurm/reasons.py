"""Explanations and hints for Slurm's reason codes."""

import re
from collections.abc import Mapping
from typing import Any

NEVER_STARTS = "The job can never start: cancel it, and"
PER_JOB_LIMIT = "(QOS|Assoc)Max{}.*Per(Job|Node).*"
HINT_BY_REASON = {
    "PartitionTimeLimit": "lower `time`",
    "PartitionNodeLimit": "change `nodes`",
    "PartitionConfig|MaxMemPerLimit": "request fewer CPUs or less memory",
    "BadConstraints": "change `constraint`",
    "Invalid(Account|QOS)|(Account|QOS)NotAllowed|Job's (account|QOS) not permitted.*": (
        "change `account` or `qos`"
    ),
    "(QOS|Assoc)MinGRES": "raise `gpus` to the per-job minimum of your QOS or account",
    "(QOS|Assoc)Min.*": "request at least the per-job minimum of your QOS or account",
    PER_JOB_LIMIT.format("(Wall|CpuMinutes)"): "lower `time` to the per-job limit of your QOS or account",
    PER_JOB_LIMIT.format("Cpu"): "lower `cpus` or `tasks` to the per-job limit of your QOS or account",
    PER_JOB_LIMIT.format("Mem"): "lower `memory` to the per-job limit of your QOS or account",
    PER_JOB_LIMIT.format("GRES"): "lower `gpus` to the per-job limit of your QOS or account",
    PER_JOB_LIMIT.format(""): "lower the request to the per-job limits of your QOS or account",
}
"""Keyed by a pattern for a permanent reason, as squeue shows it or as sbatch prints it on rejection."""
HINT_BY_SBATCH_ERROR = {
    "Invalid account": "set `account` to one that `sacctmgr show user $USER withassoc` lists for `partition`",
    "Invalid qos": "set `qos` to one that `sacctmgr show user $USER withassoc` lists",
    "Invalid feature": "set `constraint` to features that `sinfo -o %f` lists",
    "(Requested|denied to requested) reservation": (
        "set `reservation` to one that `scontrol show reservation` lists for you, or remove it"
    ),
    "time limit is invalid": "lower `time` to the limit that `sinfo` shows; the job requeues itself",
    "Invalid partition|permitted to use this partition|Required partition not available": (
        "set `partition` to one that `sinfo` lists for you"
    ),
    "Node count specification invalid": "change `nodes`",
    "Memory specification can not be satisfied|Memory required by task is not available": "lower `memory`",
    "More processors requested|CPU count|more tasks than available": "lower `cpus` or `tasks`",
    "Invalid job array specification": "lower `array`",
    "(node|partition) configuration (is )?not available": (
        "lower `cpus` or `memory`, or change `constraint` or `partition`"
    ),
    "generic resource|GRES option": "correct `gpus` or `extra`",
    "Invalid (license|wckey)|(unrecognized|invalid) option": "correct `extra`",
    "violates accounting/QOS policy": "lower the request to the limits of `qos` and `account`",
    r"--mem\b(?!-)": 'change `memory`, or set omit = ["--mem"] if the site rejects that option',
}
"""Keyed by a pattern for an error text of Slurm or of a site's submit filter. The first match applies."""
DEFAULT_REJECTION_HINT = "If that message concerns the request, change it in [slurm]."

EXPLANATION_BY_REASON = {
    "None": "Waiting for the scheduler.",
    "Priority": "Other jobs have a higher priority.",
    "Resources": "The job starts as soon as enough nodes are free.",
    "BeginTime": "Waiting for its start time, which is about two minutes after a requeue.",
    "Dependency": "Waiting for another job.",
    "DependencyNeverSatisfied": f"{NEVER_STARTS} submit again.",
    **{pattern: f"{NEVER_STARTS} {hint}." for pattern, hint in HINT_BY_REASON.items()},
    "(QOS|Assoc).*Jobs?.*": "Your QOS or account has reached its limit on the number of jobs.",
    "(QOS|Assoc).*": "Your QOS or account has reached a limit. If this job alone exceeds it, request less.",
    "Partition(Down|Inactive)": "The partition is currently unavailable.",
    "ReqNodeNotAvail.*|Nodes required.*": "Nodes are down or reserved; a shorter `time` may help.",
    "Reservation": "Waiting for its reservation.",
    "JobHeldUser": "The job is held; release it with `scontrol release`.",
    "JobHoldMaxRequeue|launch failed requeued held": f"The launch failed. {NEVER_STARTS} submit again.",
    "JobHeldAdmin": "The job is held by an administrator.",
}
"""Keyed by a pattern for the reason of a pending job. The first match applies."""


def explain_pending_reason(reason: str) -> str:
    for pattern, explanation in EXPLANATION_BY_REASON.items():
        if re.fullmatch(pattern, reason):
            return explanation if reason == "None" else f"{reason}: {explanation}"
    return reason


def get_rejection_hint(sbatch_error: str, request: Mapping[str, Any]) -> str:
    """Return a sentence that names the [slurm] keys to change, with their values in `request`."""
    # A reason code ends a line, and is more specific than the error text that follows it.
    hint_by_pattern = {f": ({reason})$": hint for reason, hint in HINT_BY_REASON.items()}
    for pattern, hint in (hint_by_pattern | HINT_BY_SBATCH_ERROR).items():
        if re.search(pattern, sbatch_error, re.MULTILINE):
            values = [f"{key} = {request[key]!r}" for key in re.findall(r"`(\w+)`", hint) if key in request]
            return f"In [slurm], {hint}" + (f" (the request has {', '.join(values)})." if values else ".")
    return DEFAULT_REJECTION_HINT
