import pytest

from hpcval.batch.parallel import resources as resources_module
from hpcval.batch.parallel.resources import NodeResources, compute_allocation, detect_resources


def test_ranks_on_a_node_divide_its_cpus_and_memory():
    node_a, node_b = (NodeResources(name, frozenset(range(8)), 8, 2**34) for name in "ab")
    resources_by_rank = [node_a] * 4 + [node_b]
    allocations = [compute_allocation(node, resources_by_rank, None, None) for node in resources_by_rank]
    assert [allocation.thread_count for allocation in allocations] == [2, 2, 2, 2, 8]
    assert 2**32 < 4 * compute_allocation(node_a, resources_by_rank, None, 2**33).memory_bytes < 2**33


def test_slurm_limits_are_detected(monkeypatch):
    for name, value in {"JOB_ID": 1, "MEM_PER_CPU": 100, "CPUS_ON_NODE": 4, "CPUS_PER_TASK": 1}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    resources = detect_resources()
    assert (resources.cpu_limit, resources.memory_bytes) == (1, 400 * 2**20)


@pytest.mark.parametrize(
    ("membership", "text_by_path", "expected_cpu_limit"),
    [
        ("0::/user/job", {"user/cpu.max": "250000 100000\n", "user/job/cpu.max": "max 100000\n"}, 3),
        ("4:cpu,cpuacct:/user/job", {"cpu/user/cpu.cfs_quota_us": "400000\n"}, 4),
        ("4:cpu,cpuacct:/user/job", {"cpu/user/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_cpu_quota_is_read_from_either_cgroup_version(
    tmp_path, monkeypatch, membership, text_by_path, expected_cpu_limit
):
    for name, text in {
        "membership": membership,
        "cpu/user/cpu.cfs_period_us": "100000\n",
        **text_by_path,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources_module, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources_module, "CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    assert detect_resources().cpu_limit == expected_cpu_limit
