"""Requesting GPUs, and assigning workers to them."""

import threading

import pytest

from hpcval.batch.jobs.slurm.partitions import parse_partitions
from hpcval.batch.jobs.slurm.reasons import get_rejection_hint
from hpcval.batch.jobs.slurm.request import complete_request
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.parallel.resources import Allocation, detect_resources
from hpcval.batch.parallel.scheduler import Task
from hpcval.batch.parallel.signals import InterruptToken
from hpcval.engine.errors import InputError
from tests.batch.jobs.slurm.test_request import make_estimate, parse_run_with_slurm_table, render_directives
from tests.cluster.shell_session import FIXED_REQUEST
from tests.runs import SVM_GRID

PARTITIONS = parse_partitions(
    "cpu*|up|1:00:00|1|1|32|128000|0/32/0/32\ngpu|up|1:00:00|1|1|32|128000|0/32/0/32\n",
    "NodeName=a CPUTot=32 Gres=(null) RealMemory=128000 Partitions=cpu\n"
    "NodeName=b CPUTot=32 Gres=gpu:a100:3(S:0,1),gpu:v100:1,tmp:10G RealMemory=128000 Partitions=gpu\n",
)


def build_request(table, partitions=PARTITIONS):
    run = parse_run_with_slurm_table(table)
    return complete_request(run, run.config.slurm, make_estimate(10), partitions)


def test_the_script_requests_gpus_and_a_worker_for_each():
    directives = render_directives(build_request('gpus = 4\npartition = "gpu"'))
    assert {"--gpus-per-node=4", "--cpus-per-task=4"} <= set(directives)
    assert not any("gpu" in directive for directive in render_directives(build_request("gpus = 0")))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("gpus = 1", "needs 1 GPU per node, .* have none; set partition = 'gpu'"),
        ('gpus = 5\npartition = "gpu"', "needs 5 GPUs per node, .* have 4; lower it"),
    ],
)
def test_a_partition_without_the_gpus_is_rejected(table, message):
    with pytest.raises(InputError, match=message):
        build_request(table)


def test_a_cluster_without_gpus_offers_the_cpu():
    with pytest.raises(InputError, match="have none; set gpus = 0 to run on the CPU"):
        build_request("gpus = 1", PARTITIONS[:1])


def test_memory_covers_each_cuda_context():
    """The estimate is 256 MiB for the process and for each thread, and the margin is a half."""
    assert build_request('cpus = 2\npartition = "gpu"').memory == "2G"
    assert build_request('cpus = 2\npartition = "gpu"\ngpus = 1').memory == "5G"
    assert build_request('cpus = 2\npartition = "gpu"\ngpus = 4').memory == "8G"


@pytest.mark.parametrize(
    ("error", "hint"),
    [
        ("Invalid generic resource (gres) specification", "correct `gpus`"),
        ("sbatch: error: QOSMaxGRESPerJob", "lower `gpus`"),
        ("sbatch: error: QOSMinGRES", "raise `gpus`"),
    ],
)
def test_a_rejection_names_the_gpus(error, hint):
    message = get_rejection_hint(error, {"gpus": 2})
    assert hint in message and "gpus = 2" in message


@pytest.mark.slow
def test_every_task_of_a_job_sees_the_gpus_of_its_node(slurm, local_shell):
    """The tasks inherit them through srun."""
    local_shell.env |= slurm | {"CUDA_VISIBLE_DEVICES": ""}
    local_shell.mock_program("report", 'echo "$SLURMD_NODENAME sees $CUDA_VISIBLE_DEVICES."')
    request = 'nodes = 2\ntasks = 4\ngpus = 2\nmemory = "1G"\nlauncher = "srun"\n'
    path = local_shell.write_run_file(SVM_GRID + FIXED_REQUEST + request)
    script = local_shell.run_command(f"hpcval submit {path} --dry-run")
    (local_shell.directory / "job.sh").write_text(script.replace('"${hpcval[@]}" batch "$plan"', "report"))
    local_shell.run_command(f"hpcval submit {path} --script job.sh")
    local_shell.wait_for_slurm_jobs()
    lines = [line for line in local_shell.run_command("hpcval log").splitlines() if " sees " in line]
    assert sorted(lines) == 2 * ["node1 sees 0,1."] + 2 * ["node2 sees 0,1."]


def test_the_workers_of_a_node_have_distinct_indices():
    pool, barrier = Pool([detect_resources()], InterruptToken()), threading.Barrier(3, timeout=20)
    pool.allocations = [Allocation(3, 2**30)]

    def get_worker_index(context):
        barrier.wait()
        return context.node_worker_index

    with pool.accept_tasks():
        results = [index for batch in pool.run_tasks([Task(get_worker_index)] * 3) for _, index in batch]
    assert sorted(results) == [0, 1, 2]
