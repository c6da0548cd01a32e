"""Simulated scaling to many workers: measured task times are replayed through the real scheduler."""

import heapq
import multiprocessing
import os
from collections.abc import Hashable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean, median
from threading import Barrier
from typing import Any

from benchmarks.datasets import generate_land_cover
from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.svm_grid import FOLD_COUNT, SvmGrid
from benchmarks.timing import build_mpi_launcher, time_batch, time_call
from hpcval.batch.parallel.scheduler import Scheduler, Task
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.runner.tasks import build_part_tasks, build_task
from hpcval.engine.context import TaskContext

MEMORY_BYTES = 2**32
ROUND_TRIP_SECONDS = 0.004
"""The latency between a remote worker's tasks: each side of the exchange sleeps for at most 2 ms."""
SAMPLE_SECONDS = 10
"""The approximate total time of the tasks on which contention is measured."""


def load_tasks(run_file: Path) -> list[Task[Any]]:
    spec = load_plan(run_file, save=True).spec
    tasks: list[Task[Any]] = []
    for batch in sorted(spec.partition(), key=lambda batch: batch.fold_indices[0]):
        tasks += build_part_tasks(spec, batch) or [build_task(spec, batch)]
    return tasks


def time_tasks_on_core(run_file: Path, task_indices: range, barrier: Barrier, core: int) -> float:
    """Return the seconds of the tasks' second pass, which starts together with the other processes' pass."""
    os.sched_setaffinity(0, [core])
    tasks, context = load_tasks(run_file), TaskContext(memory_bytes=MEMORY_BYTES)

    def run_tasks() -> None:
        for task_index in task_indices:
            tasks[task_index].call(context)

    run_tasks()
    barrier.wait(timeout=100 * SAMPLE_SECONDS)
    return time_call(run_tasks)[0]


def measure_slowdown(run_file: Path, task_indices: range) -> float:
    """Return the tasks' time with one process on every core, divided by their time alone; a median of 3."""

    def time_on_cores(cores: list[int]) -> float:
        with multiprocessing.Manager() as manager, ProcessPoolExecutor(len(cores)) as executor:
            time_tasks = partial(time_tasks_on_core, run_file, task_indices, manager.Barrier(len(cores)))
            return mean(executor.map(time_tasks, cores))

    cores = sorted(os.sched_getaffinity(0))
    return median(time_on_cores(cores) / time_on_cores(cores[-1:]) for _ in range(3))


class Simulation:
    """The tasks of a run, in fold order. The times of the first `timed_fold_count` folds are used for all."""

    def __init__(self, run_file: Path, timed_fold_count: int) -> None:
        self.tasks = load_tasks(run_file)
        timed_task_count = len(self.tasks) * timed_fold_count // FOLD_COUNT
        self.warm_seconds = [0.0] * timed_task_count
        """Each task's time in a worker that has already prepared the task's fold."""
        self._cold_seconds: dict[int, float] = {}
        scheduler = Scheduler(self.tasks[:timed_task_count])
        context, current_group = TaskContext(memory_bytes=MEMORY_BYTES), None
        while (task_index := scheduler.assign_task(0)) is not None:
            task = self.tasks[task_index]
            if task.group != current_group:
                current_group = task.group
                task.call(context)
            self.warm_seconds[task_index] = self._time_task(task_index, context)
        self.slowdown = measure_slowdown(run_file, self._sample_first_fold())
        """The factor by which a task's time grows when every core of the node is busy."""

    def _sample_first_fold(self) -> range:
        fold_task_count = len(self.tasks) // FOLD_COUNT
        return range(
            0, fold_task_count, max(1, round(sum(self.warm_seconds[:fold_task_count]) / SAMPLE_SECONDS))
        )

    def measure_cold_seconds(self, task_index: int) -> float:
        """Return the task's time in a worker that must prepare the fold in newly allocated memory.

        Take the minimum of two runs, as a virtual machine may first have to obtain that memory from its host.
        """
        if task_index not in self._cold_seconds:
            self._cold_seconds[task_index] = min(
                self._time_task(task_index, TaskContext(memory_bytes=MEMORY_BYTES)) for _ in range(2)
            )
        return max(self._cold_seconds[task_index], self.warm_seconds[task_index])

    def simulate_makespan(self, worker_count: int) -> float:
        """Return the seconds until the last worker finishes. The scheduler sees only the estimated costs."""
        scheduler, clock_seconds = Scheduler(self.tasks), 0.0
        idle_events = [(0.0, worker_index) for worker_index in range(worker_count)]
        group_by_worker: dict[int, Hashable] = {}
        while idle_events:
            clock_seconds, worker_index = heapq.heappop(idle_events)
            if (task_index := scheduler.assign_task(worker_index)) is None:
                continue
            timed_index, group = task_index % len(self.warm_seconds), self.tasks[task_index].group
            if group_by_worker.get(worker_index) == group:
                task_seconds = self.warm_seconds[timed_index]
            else:
                task_seconds = self.measure_cold_seconds(timed_index)
            task_seconds *= self.slowdown if worker_count > 1 else 1
            group_by_worker[worker_index] = group
            latency_seconds = ROUND_TRIP_SECONDS if worker_index > 0 else 0.0
            heapq.heappush(idle_events, (clock_seconds + task_seconds + latency_seconds, worker_index))
        return clock_seconds

    def _time_task(self, task_index: int, context: TaskContext) -> float:
        return time_call(partial(self.tasks[task_index].call, context))[0]


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    yield from compare_with_real_runs(SvmGrid.from_reference_data("satimage"))
    if full:
        yield from simulate_efficiency(SvmGrid("land cover", generate_land_cover(80_000)))


def simulate_efficiency(grid: SvmGrid) -> Iterator[Measurement]:
    with create_temporary_directory() as directory:
        simulation = Simulation(grid.write_run_file(directory), timed_fold_count=1)
        serial_seconds = simulation.simulate_makespan(1)
        for worker_count in (64, 128, 256, 512):
            seconds = simulation.simulate_makespan(worker_count)
            workload = f"Standard grid on {grid.name}, {worker_count} workers (simulated from 1 fold's times)"
            detail = (
                f"{seconds:.1f} s; one worker takes {serial_seconds:,.0f} s for the "
                f"{len(simulation.tasks):,} tasks, and {max(simulation.warm_seconds):.1f} s for the longest; "
                f"contention between {len(os.sched_getaffinity(0))} cores adds {simulation.slowdown - 1:.0%}"
            )
            efficiency_percent = 100 * serial_seconds / worker_count / seconds
            yield Measurement(workload, efficiency_percent, target="80 %", agreement=detail, unit="%")


def compare_with_real_runs(grid: SvmGrid) -> Iterator[Measurement]:
    """Validate the simulation. Overhead such as start-up and reading is timed on a run of one candidate."""
    with create_temporary_directory() as directory:
        run_file = grid.write_run_file(directory)
        simulation = Simulation(run_file, FOLD_COUNT)
        simulated_seconds = {rank_count: simulation.simulate_makespan(rank_count) for rank_count in (1, 2)}
        measured_seconds = {
            rank_count: time_batch(run_file, rank_count, build_mpi_launcher(rank_count))[0]
            for rank_count in (1, 2)
        }
        text_without_grid = run_file.read_text().split("C =")[0]
        run_file.write_text(text_without_grid.replace("[validation]", "[validation]\nfolds = 2"))
        overhead_seconds, _ = time_batch(run_file)
    for rank_count, seconds in measured_seconds.items():
        workload = f"Grid on {grid.name}, {rank_count} rank(s), measured"
        yield Measurement(
            workload, seconds, "simulated", overhead_seconds + simulated_seconds[rank_count], "1x"
        )
