"""Resolving, validating and rendering resource requests, without Slurm."""

import math
import random
import re
import subprocess
from pathlib import Path

import pytest

from hpcval.batch.config.run_file import parse_run
from hpcval.batch.config.slurm_section import SlurmSection
from hpcval.batch.config.slurm_units import format_time_limit, parse_memory, parse_time_limit
from hpcval.batch.jobs.slurm.defaults import merge_defaults
from hpcval.batch.jobs.slurm.environment import build_clean_environment
from hpcval.batch.jobs.slurm.partitions import parse_partitions
from hpcval.batch.jobs.slurm.request import check_partition_limits, complete_request, fill_request_defaults
from hpcval.batch.jobs.slurm.script import LaunchConfig, render_script
from hpcval.batch.runner.resource_estimate import ResourceEstimate
from hpcval.engine.errors import InputError

PARTITIONS = parse_partitions(
    "short*|up|1:00:00|1-4|10|32|128000|0/320/0/320\n"
    "short*|up|1:00:00|1-4|1|64|1000000|64/0/0/64\n"
    "wide|up|infinite|2-infinite|2000|48+|190000+|9/1/0/10\n"
    "closed|drain|2-00:00:00|1|3|8|4000|0/0/24/24\n"
    "capped|up|30:00|1|3|8|64000|0/24/0/24\n",
    "PartitionName=short MaxNodes=4 MaxCPUsPerNode=UNLIMITED MaxMemPerNode=UNLIMITED\n"
    "PartitionName=capped MaxNodes=1 MaxCPUsPerNode=2 DefMemPerNode=500 MaxMemPerNode=1000\n",
)
LAUNCH_CONFIG = LaunchConfig(Path("/s/runs/r/plans/k.h5"), "/v/bin/python", "1.0")


def parse_run_with_slurm_table(table=""):
    return parse_run(f'[data]\npath = "d"\n[[model]]\nfamily = "constant"\n[slurm]\n{table}', Path("r.toml"))


def make_estimate(seconds, memory=2**28):
    return ResourceEstimate(1100, 100, seconds, seconds / 500, 2**28, memory, 10**6)


def render_directives(request):
    return re.findall(r"^#SBATCH (.*)", render_script(LAUNCH_CONFIG, request), re.MULTILINE)


@pytest.mark.parametrize(
    ("node_count", "task_count", "expected"), [(2, 4, ["2"]), (2, 5, ["3"]), (2, 2, []), (1, 4, [])]
)
def test_tasks_are_distributed_evenly(node_count, task_count, expected):
    directives = render_directives(SlurmSection(nodes=node_count, tasks=task_count))
    assert re.findall(r"--ntasks-per-node=(\d+)", " ".join(directives)) == expected


def test_units_follow_slurm_notation():
    times = {"90": 5400, "1:30": 90, "1:02:03": 3723, "2-3": 183600, "1-0:30": 88200, "1-00:00:01": 86401}
    assert {time: parse_time_limit(time) for time in times} == times
    assert [format_time_limit(seconds) for seconds in (1, 3600, 90001)] == [
        "00:01:00",
        "01:00:00",
        "1-01:01:00",
    ]
    sizes = {"500": 500, "4G": 4096, "1.5GB": 1536, "2 GiB": 2048, "1t": 2**20}
    assert {size: parse_memory(size) for size in sizes} == sizes
    assert parse_run_with_slurm_table("time = 01:30:00\nmemory = 4000").config.slurm == SlurmSection(
        time="01:30:00", memory="4000"
    )


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        ('time = "soon"', "not a time"),
        ('time = "0"', "is zero"),
        ("memory = 8", "bare number is megabytes"),
        ('account = "a\\n#SBATCH --nodes=9"', "line break"),
        ('extra = ["--comment=a\\rb"]', "line break"),
        ('extra = ["-N 4"]', "long sbatch option"),
        ('extra = ["--time=9"]', "set `time`"),
        ('extra = ["--output=x"]', "remove it"),
        ('modules = ["--force"]', "not a single module name"),
        ('launcher = "srun \'"', "closing quotation"),
        ("partiton = 'a'", "did you mean 'partition'"),
        ("nodes = 0", "greater than or equal to 1"),
        ('partition = "shrot"', "did you mean 'short'"),
        ('partition = "closed"', "is not accepting jobs"),
        ('time = "1:00:01"', "use 'wide' or 'closed'"),
        ("nodes = 5", "allows 1 to 4"),
        ('nodes = 1\npartition = "wide"', "allows 2 to 2000"),
        ("tasks = 1000", "allows 1 to 4"),
        ("cpus = 65", "have 64"),
        ('memory = "2T"', "exceeds the 1000000M"),
        ('nodes = 2\nmemory = "500G"', "has fewer than 2 nodes"),
        ("nodes = 3\ntasks = 2", "idle"),
        ('partition = "capped"\ncpus = 3', "have 2"),
        ('partition = "capped"\nmemory = "2G"', "exceeds the 1000M"),
    ],
)
def test_invalid_request_reports_the_key_and_a_hint(table, expected_message):
    with pytest.raises(InputError, match=r"r\.toml: slurm\.") as raised:
        run = parse_run_with_slurm_table(table)
        check_partition_limits(run, run.config.slurm, PARTITIONS)
    assert expected_message in str(raised.value)


def test_qos_or_second_partition_lifts_the_time_limit():
    for table in ('qos = "long"', 'partition = "short,wide"'):
        run = parse_run_with_slurm_table(f'time = "9:00:00"\n{table}')
        check_partition_limits(run, run.config.slurm, PARTITIONS)


def test_defaults_merge_in_order_of_precedence(tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text(
        '[slurm]\naccount = "s"\nqos = "s"\npartition = "s"\nmail = "s"\ncpus = 2'
    )
    (tmp_path / "hpcval").mkdir()
    (tmp_path / "hpcval/defaults.toml").write_text('[slurm]\nqos = "u"\npartition = "u"\nconstraint = "u"')
    for name, value in [("HPCVAL_SITE", tmp_path / "site.toml"), ("XDG_CONFIG_HOME", tmp_path)]:
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("SBATCH_CONSTRAINT", "v")
    request = merge_defaults(
        parse_run_with_slurm_table('partition = "r"\nmail = ""\ncpus = 3'), SlurmSection(cpus=4)
    )
    assert request == SlurmSection(account="s", qos="u", constraint="v", partition="r", cpus=4)
    (tmp_path / "site.toml").write_text("[slurm]\nacount = 's'")
    with pytest.raises(InputError, match=r"site\.toml: slurm\.acount.*did you mean"):
        merge_defaults(parse_run_with_slurm_table())


def test_filled_request_respects_limits_and_specified_keys():
    rng, run, accepted_count = random.Random(0), parse_run_with_slurm_table(), 0
    choices = {
        "partition": ["short", "wide", "short,wide", "capped"],
        "nodes": [1, 2, 3, 4],
        "tasks": [1, 2, 7, 64, 100],
        "cpus": [1, 5, 32, 64],
        "memory": ["1G", "200G"],
        "time": ["10", "5:00:00"],
        "array": [4],
    }
    for _ in range(1500):
        specified = {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.35}
        try:
            check_partition_limits(run, SlurmSection(**specified), PARTITIONS)
        except InputError:
            continue
        estimate = make_estimate(10 ** rng.uniform(0, 8), 2 ** rng.randint(20, 40))
        try:
            request = complete_request(run, SlurmSection(**specified), estimate, PARTITIONS)
        except InputError as error:
            assert "memory" not in specified and "estimate does not fit" in str(error)
            continue
        check_partition_limits(run, request, PARTITIONS)
        if "memory" not in specified:
            tasks_per_node = math.ceil(request.tasks / request.nodes)
            assert 2**20 * parse_memory(request.memory) >= estimate.predict_memory_bytes(
                tasks_per_node, request.cpus
            )
        assert specified.items() <= request.model_dump().items()
        assert all((request.nodes, request.tasks, request.cpus, request.memory, request.time))
        accepted_count += 1
    assert accepted_count > 400


def test_longer_run_requests_more_cpus_and_a_time_margin():
    small, large = (
        fill_request_defaults(SlurmSection(), make_estimate(seconds), PARTITIONS) for seconds in (5, 10_000)
    )
    assert (small.nodes, small.cpus, small.time) == (1, 1, "00:06:00")
    assert large.cpus == 32 and parse_time_limit(large.time) > 2 * make_estimate(10_000).predict_seconds(32)


def test_every_directive_is_optional_and_can_be_omitted():
    assert not any(
        line.startswith(("--mem", "--time", "--partition")) for line in render_directives(SlurmSection())
    )
    request = SlurmSection(memory="2GB", omit=["--mem", "--requeue"], extra=["--exclusive"], mail="a@b.org")
    assert {"--exclusive", "--mail-user=a@b.org"} <= set(render_directives(request))
    assert not {"--mem=2G", "--requeue"} & set(render_directives(request))
    assert (
        fill_request_defaults(SlurmSection(extra=["--mem-per-cpu=1G"]), make_estimate(5), PARTITIONS).memory
        is None
    )


def test_script_passes_arguments_unchanged(tmp_path):
    name = """a b'c"d #e %j $HOME `x` $(y);*"""
    python = tmp_path / name
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python.chmod(0o755)
    plan = Path("/s", name, "runs", name, "plans/k.h5")
    script = render_script(LaunchConfig(plan, str(python), "1.0", (name, name)), SlurmSection(cpus=2))
    arguments = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert arguments[-7:] == [str(python), "-P", "-m", "hpcval", name, str(plan), name]
    assert script.split("\n\n")[0].count("\n#SBATCH ") == script.count("#SBATCH")
    with pytest.raises(InputError, match="backslash"):
        render_script(LaunchConfig(Path("/a\\b/runs/r/plans/k.h5"), "python", "1.0"), SlurmSection())


def test_clean_environment_removes_job_variables_and_filters(monkeypatch):
    removed_names = [
        "SLURM_JOB_ID",
        "SLURM_CPU_BIND",
        "SLURM_MEM_PER_CPU",
        "PMI_SIZE",
        "PMI_FD",
        "PMI_SHARED_SECRET",
        "SQUEUE_PARTITION",
        "TMPDIR",
    ]
    preserved_names = [
        "SLURM_CONF",
        "SLURM_SACK_SOCKET",
        "SLURM_MPI_TYPE",
        "PMI_NO_FORK",
        "PMI_MMAP_SYNC_WAIT_TIME",
    ]
    for name in [*removed_names, *preserved_names]:
        monkeypatch.setenv(name, "1")
    assert {*removed_names, *preserved_names} & set(build_clean_environment()) == set(preserved_names)
