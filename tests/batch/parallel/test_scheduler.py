import pytest

from hpcval.batch.parallel.scheduler import Scheduler, Task, allocate_workers


def test_workers_stay_in_a_group_and_take_the_longest_task_first():
    scheduler = Scheduler([Task(print, cost, group) for group in "ab" for cost in (1, 3, 2)])
    task_indices = [scheduler.assign_task(worker_index) for worker_index in (0, 1, 0, 0, 0, 1, 1)]
    assert task_indices == [1, 4, 2, 0, 5, 3, None]


@pytest.mark.parametrize("task_count", [1, 2, 3, 4, 7, 100])
@pytest.mark.parametrize("thread_counts", [[1], [6], [1, 1, 1], [4, 2, 3]])
@pytest.mark.parametrize("max_concurrent_tasks", [0, 2, 100])
def test_every_thread_has_one_worker_and_every_worker_has_a_task(
    task_count, thread_counts, max_concurrent_tasks
):
    workers = allocate_workers(task_count, thread_counts, [max_concurrent_tasks] * len(thread_counts))
    assert len(workers) <= task_count
    for rank, thread_count in enumerate(thread_counts):
        local_workers = [worker for worker in workers if rank in worker.ranks]
        assert sum(worker.thread_counts[worker.ranks.index(rank)] for worker in local_workers) == thread_count
