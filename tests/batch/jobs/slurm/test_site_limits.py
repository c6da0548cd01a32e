"""Requests on sites with hardware threads, specialised resources, features, and QOS and account limits."""

import pytest

from hpcval.batch.config.slurm_units import parse_memory
from hpcval.batch.jobs.slurm.nodes import NodeType
from hpcval.batch.jobs.slurm.partitions import query_partitions
from hpcval.batch.jobs.slurm.reasons import get_rejection_hint
from hpcval.batch.jobs.slurm.request import complete_request
from hpcval.engine.errors import InputError
from tests.batch.jobs.slurm.test_request import make_estimate, parse_run_with_slurm_table

SINFO_OUTPUT = """\
batch*|up|1-00:00:00|1-infinite|2|128|256000|0/256/0/256|2:32:2|rome,ib
batch*|up|1-00:00:00|1-infinite|1|24|64000|0/24/0/24|2:12:2|skylake,ib
devel|up|1-00:00:00|1-infinite|2|128|256000|0/256/0/256|2:32:2|rome,ib
gpu|up|1-00:00:00|1-infinite|1|16|64000|0/16/0/16|1:16:1|a100
"""
ROME_NODE = (
    "NodeName={} Arch=x86_64 CoresPerSocket=32  CPUAlloc=0 CPUEfctv=120 CPUTot=128 AvailableFeatures=rome,ib "
    "RealMemory=256000 AllocMem=0 Sockets=2 Boards=1 CoreSpecCount=4 CPUSpecList=60-63,124-127 "
    "MemSpecLimit=6000 State=IDLE ThreadsPerCore=2 Partitions=batch,devel  Reason=RealMemory=0 was reported\n"
)
SKYLAKE_NODE = (
    "NodeName=s1 CoresPerSocket=12  CPUEfctv=24 CPUTot=24 AvailableFeatures=skylake,ib RealMemory=64000 "
    "Sockets=2 Boards=1 State=IDLE ThreadsPerCore=2 Partitions=batch\n"
)
OUTPUT_BY_ARGUMENTS = {
    "scontrol": {
        "partition": "PartitionName=batch QoS=N/A\nPartitionName=devel QoS=devel\n",
        "node": ROME_NODE.format("r1") + ROME_NODE.format("r2") + SKYLAKE_NODE,
        "config": "AccountingStorageEnforce = ${ENFORCE:-associations,limits,qos}\nClusterName = alpha\n"
        "JobSubmitPlugins = ${PLUGINS:-(null)}\n",
    },
    "sacctmgr": {
        "qos": "normal||||||||\nsmall||02:00:00|cpu=8|mem=16G||||\ndevel||00:30:00||||node=1||\n"
        "boost|OverPartQOS|04:00:00||||||\nbudget|||||cpu=600|||\n"
        "long|PartitionTimeLimit|||||||\npool||||||||cpu=30\n",
        "user": "open|alpha|open||normal||||||\nopen|beta|open||normal||00:01:00|cpu=1|||\n"
        "open|alpha|course||small,boost|small|00:10:00||||\nopen|alpha|lab||normal||01:00:00||||\n"
        "open|alpha|team||normal||||||cpu=40\nopen|alpha|slow||long||||||\n",
        "assoc account=faculty": "alpha|faculty||root|cpu=6\nalpha|root|||\n",
        "assoc": "alpha|lab||root|cpu=12,gres/gpu=1\nalpha|lab|other||cpu=1\nalpha|team||faculty|cpu=20\n",
    },
}
LONG_RUN = make_estimate(10**7)


@pytest.fixture
def resolve_request(local_shell, monkeypatch):
    """Return a function that completes a [slurm] table against mocks of sinfo, scontrol and sacctmgr."""
    local_shell.mock_program("sinfo", f"printf '{SINFO_OUTPUT}'")
    for program, output_by_entity in OUTPUT_BY_ARGUMENTS.items():
        cases = (f'*"show {entity}"*) printf "{output}";;' for entity, output in output_by_entity.items())
        local_shell.mock_program(program, f'case "$*" in {" ".join(cases)} esac')
    monkeypatch.setenv("PATH", local_shell.env["PATH"])

    def resolve(table, estimate=LONG_RUN):
        run = parse_run_with_slurm_table(table)
        return complete_request(run, run.config.slurm, estimate, query_partitions())

    return resolve


@pytest.mark.parametrize(
    ("table", "cpu_count", "time_limit"),
    [
        ("", 60, "1-00:00:00"),
        ("cpus = 120", 120, "1-00:00:00"),
        ('constraint = "skylake"', 24, "1-00:00:00"),
        ('constraint = "a100"\nqos = "normal"', 16, "1-00:00:00"),
        ('qos = "small"', 8, "02:00:00"),
        ('account = "course"', 8, "02:00:00"),
        ('account = "lab"', 12, "01:00:00"),
        ('account = "team"', 6, "1-00:00:00"),
        ('account = "team"\nqos = "pool"', 30, "1-00:00:00"),
        ('qos = "long"\ntime = "2-0"', 60, "2-0"),
        ('account = "slow"\ntime = "2-0"', 60, "2-0"),
        ('qos = "budget"', 60, "00:10:00"),
        ('partition = "devel"\nqos = "small"', 8, "00:30:00"),
        ('partition = "devel"\nqos = "boost"', 60, "04:00:00"),
    ],
)
def test_default_request_is_the_largest_that_can_start(resolve_request, table, cpu_count, time_limit):
    request = resolve_request(table)
    assert (request.cpus, request.time) == (cpu_count, time_limit)


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        ("cpus = 128", "slurm.cpus: .* have 120"),
        ('cpus = 61\nextra = ["--hint=nomultithread"]', "slurm.cpus: .* have 60"),
        ('memory = "256000M"', "slurm.memory: .* exceeds the 250000M"),
        ('constraint = "skylake"\ncpus = 32', "slurm.cpus: .* have 24"),
        ('constraint = "skylake"\nnodes = 2', "fewer than 2 nodes"),
        ('constraint = "skylak"', "slurm.constraint: .* did you mean 'skylake'"),
        ('constraint = "a100"', "slurm.constraint: .* set partition = 'gpu'"),
        ('qos = "small"\ncpus = 5\ntasks = 2', "needs 10 CPUs, but the MaxTRES of QOS 'small' allows 8"),
        ('qos = "small"\nmemory = "17G"', "slurm.memory: .* allows 16384M per node"),
        ('account = "lab"\ntime = "61"', "slurm.time: .* 01:00:00, the MaxWall of account 'lab'"),
        ('account = "team"\ncpus = 7', "GrpTRES of account 'faculty' allows 6"),
        ('qos = "normal"\ntime = "2-0"', "slurm.time: .* 1-00:00:00 in partition 'batch'"),
        ('partition = "devel"\nnodes = 2', "slurm.nodes: .* MaxTRESPU of QOS 'devel'"),
    ],
)
def test_request_that_cannot_start_is_rejected(resolve_request, table, expected_message):
    with pytest.raises(InputError, match=expected_message):
        resolve_request(table)


def test_limits_are_ignored_if_not_enforced(resolve_request, monkeypatch):
    monkeypatch.setenv("ENFORCE", "associations")
    assert resolve_request('qos = "small"').cpus == 60


def test_submit_plugin_may_route_a_qos_out_of_the_default_partition(resolve_request, monkeypatch):
    monkeypatch.setenv("PLUGINS", "lua")
    assert resolve_request('qos = "normal"\ntime = "2-0"').time == "2-0"


def test_sinfo_suffices_if_scontrol_is_restricted(resolve_request, local_shell):
    local_shell.mock_program("scontrol", "exit 1")
    assert (resolve_request("").cpus, resolve_request('constraint = "skylake"').cpus) == (64, 24)


def test_default_memory_is_never_below_the_estimate(resolve_request):
    estimate = make_estimate(10**7, memory=2**34)
    request = resolve_request("", estimate)
    assert request.cpus == 15
    assert estimate.predict_memory_bytes(1, 15) / 2**20 <= parse_memory(request.memory) <= 250_000
    with pytest.raises(InputError, match=r"slurm\.memory: the run's estimate does not fit.*250000M"):
        resolve_request("cpus = 60", estimate)
    assert resolve_request('cpus = 60\nmemory = "8G"', estimate).memory == "8G"


@pytest.mark.parametrize(
    ("constraint", "is_satisfied"),
    [("a&b", True), ("a,c", False), ("c|a", True), ("[c|d]", False), ("a|c&d", False), ("a|(c&d)", True)],
)
def test_constraint_expressions_follow_sbatch(constraint, is_satisfied):
    assert NodeType(1, 1, 1, 1, ("a", "b")).satisfies_constraint(constraint) is is_satisfied


@pytest.mark.parametrize(
    ("error", "key"),
    [
        ("Invalid account or account/partition combination specified", "account"),
        ("Invalid qos specification", "qos"),
        ("Invalid feature specification", "constraint"),
        ("Requested reservation is invalid", "reservation"),
        ("Access denied to requested reservation", "reservation"),
        ("Requested time limit is invalid (missing or exceeds some limit)", "time"),
        ("Invalid partition name specified", "partition"),
        ("Requested node configuration is not available", "cpus"),
        ("Invalid generic resource (gres) specification", "extra"),
        ("QOSMaxWallDurationPerJobLimit\nsbatch: error: Job violates accounting/QOS policy", "time"),
    ],
)
def test_rejection_hint_names_the_key_and_its_value(error, key):
    hint = get_rejection_hint(f"sbatch: error: {error}", {key: "x", "memory": "1G"})
    assert f"`{key}`" in hint and f"{key} = 'x'" in hint and "--mem" not in hint


def test_omitting_mem_is_advised_only_if_the_site_rejects_it():
    assert 'omit = ["--mem"]' in get_rejection_hint("sbatch: error: --mem is not supported here", {})
    assert "--mem" not in get_rejection_hint("sbatch: error: Unable to contact slurm controller", {})
