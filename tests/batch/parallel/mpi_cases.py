"""A program that test_mpi.py runs under mpiexec, with the name of a case as its argument."""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np


def get_rank(context=None):
    return int(os.environ["PMI_RANK"])


def collect_results(pool, calls):
    from hpcval.batch.parallel.scheduler import Task

    return [result for completed in pool.run_tasks([Task(call) for call in calls]) for _, result in completed]


def inspect_array(array, context):
    return array[0], array[-1], context.worker_group.map(lambda _: get_mapping_permissions(array), range(3))


def get_last_value_by_rank(array, context):
    return context.worker_group.map(lambda _: array[-1], range(3))


def get_mapping_permissions(array):
    """Return the permissions of the memory mapping that contains `array`; "s" marks shared memory."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        address_range, permissions = line.split()[:2]
        start, end = (int(address, 16) for address in address_range.split("-"))
        if start <= array.ctypes.data < end:
            return permissions
    return None


def measure_idle_cpu_usage(context):
    """Return each rank's CPU utilisation while rank 0 sleeps and the others wait for it."""
    cpu_start, wall_start = time.process_time(), time.monotonic()
    context.worker_group.map(time.sleep, [1.5, 0, 0])
    utilisation = (time.process_time() - cpu_start) / (time.monotonic() - wall_start)
    return context.worker_group.map(lambda _: utilisation, range(3))


def fail_on_rank_1(context, ignore_cancellation=False):
    if get_rank() == 1:
        return 1 / 0
    while ignore_cancellation or not context.stop:
        time.sleep(0.01)
    return context.stop.check()


def fail_in_map(context):
    return context.worker_group.map(lambda divisor: 1 / divisor, [1, 0, 1])


def check_all_ranks_run_tasks(pool):
    assert set(collect_results(pool, [get_rank] * 30)) == {0, 1, 2}


def check_array_broadcast(pool, value_count=2**21):
    array = np.zeros(value_count)
    array[[0, -1]] = 3, 4
    first_value, last_value, permissions = pool.run_single(partial(inspect_array, array))
    assert (first_value, last_value) == (3, 4)
    assert pool.run_single(partial(get_last_value_by_rank, array)) == [4, 4, 4]
    assert value_count > 2**21 or permissions[1:] == ["rw-s", "rw-s"]


def check_no_busy_waiting(pool):
    assert max(pool.run_single(measure_idle_cpu_usage)) < 0.2


CASES = {
    "all_ranks": check_all_ranks_run_tasks,
    "shared_memory": check_array_broadcast,
    "array_above_2_gib": partial(check_array_broadcast, value_count=2**28 + 2**20),
    "idle": check_no_busy_waiting,
    "failure": lambda pool: collect_results(pool, [fail_on_rank_1] * 9),
    "failure_in_worker_group": lambda pool: pool.run_single(fail_in_map),
    "failure_with_blocked_task": lambda pool: collect_results(
        pool, [partial(fail_on_rank_1, ignore_cancellation=True)] * 9
    ),
}

if __name__ == "__main__":
    from hpcval.batch.parallel.launch import open_pool

    with open_pool() as pool:
        pool.set_limits(1, None)
        CASES[sys.argv[1]](pool)
        print("ok")
else:
    from sklearn.dummy import DummyClassifier

    class FailingClassifier(DummyClassifier):
        def fit(self, x, y):
            raise ZeroDivisionError("intentional ZeroDivisionError")
