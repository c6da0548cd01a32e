"""Fault tolerance: SIGKILL at random times, and real time limits on a Slurm cluster.

Both take minutes, so they run only with --full.
"""

import errno
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measurement import Measurement
from benchmarks.paths import STORE_NAME, create_temporary_directory, get_reference_path
from benchmarks.timing import (
    HPCVAL_COMMAND,
    run_command,
    time_batch,
    time_call,
)
from hpcval.batch.common.hashing import hash_values
from hpcval.batch.experiment.evaluation_spec import EvaluationBatch
from hpcval.batch.jobs.slurm.partitions import query_partitions_if_available
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.run_results import Results, load_results
from hpcval.batch.runner import evaluation, prediction_buffer
from hpcval.batch.store import checkpoints, hdf5
from hpcval.commands.app import app
from hpcval.engine.family import FoldPredictions


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    if full:
        yield measure_random_kills(200)
        yield measure_requeueing()


def measure_random_kills(kill_count: int) -> Measurement:
    """Kill and resume `hpcval batch` `kill_count` times, and check the store after each kill.

    Every second kill waits for a temporary file to appear, since few random kills would interrupt a write.
    """
    rng, counts = random.Random(0), Counter[str]()
    with create_temporary_directory() as directory:
        run_file, store = directory / "run.toml", directory / STORE_NAME
        run_file.write_text(
            f'[data]\npath = "{get_reference_path("svmguide3")}"\n[validation]\nfolds = 5\n'
            '[[model]]\nfamily = "svm"\n'
            "C = { log2 = [-5, 9, 2] }\ngamma = { log2 = [-15, 3, 2] }\n"
        )
        run_command([*HPCVAL_COMMAND, "batch", run_file])
        expected_hash = _hash_results(run_file)
        shutil.rmtree(store)
        done_mask = _load_run_results(run_file).predictions.done_mask
        run_seconds = time_call(lambda: _start_batch(run_file).join())[0]
        shutil.rmtree(store)
        while counts["kills"] < kill_count:
            temporary_files = _list_temporary_files(store)
            exit_status, computed_tasks = _run_until_killed(
                run_file, rng.uniform(0, run_seconds / 2), counts["kills"] % 2 == 1, temporary_files
            )
            counts["recomputed"] += sum(int(done_mask[task].sum()) for task in computed_tasks)
            counts["corrupt"] += sum(map(_is_corrupt, store.rglob("*.h5")))
            if exit_status not in (0, -signal.SIGKILL):  # The run could not resume from the store.
                counts["corrupt"] += 1
            previous_mask, done_mask = done_mask, _load_run_results(run_file).predictions.done_mask
            counts["lost"] += int((previous_mask & ~done_mask).sum())
            if exit_status == -signal.SIGKILL:
                counts["kills"] += 1
                counts["after_save"] += bool(done_mask.any())
            counts["during_write"] += bool(_list_temporary_files(store) - temporary_files)
            if exit_status == 0:
                counts["runs"] += 1
                counts["equal"] += _hash_results(run_file) == expected_hash
                shutil.rmtree(store)
                done_mask = np.zeros_like(done_mask)
    agreement = (
        f"{counts['lost']} saved fits lost, {counts['recomputed']} recomputed; "
        f"{counts['after_save']} kills followed saved fits, "
        f"and {counts['during_write']} interrupted a write; "
        f"{counts['equal']} of {counts['runs']} finished runs match an uninterrupted run"
    )
    return Measurement(
        f"{kill_count} kills", counts["corrupt"], target="0", agreement=agreement, unit="corrupt files"
    )


def measure_requeueing(c: float = 4096) -> Measurement:
    """Submit one fit and its refit, which together exceed the time limit of one minute.

    TMPDIR must be on a file system that the compute nodes share.
    """
    if not query_partitions_if_available():
        raise FileNotFoundError(errno.ENOENT, "not found", "a running Slurm cluster")
    with create_temporary_directory() as directory:
        run_file = directory / "run.toml"
        run_file.write_text(
            f'[data]\npath = "{get_reference_path("a9a.xz")}"\n[validation]\nscheme = "holdout"\n'
            f'[[model]]\nfamily = "svm"\nC = {c}\ngamma = 0.0078125\n'
            '[slurm]\ntime = "1"\ncpus = 1\nmemory = "1G"\n'
        )
        job_id = run_command([*HPCVAL_COMMAND, "submit", run_file]).split()[2].rstrip(".")
        while reason := run_command(["squeue", "--noheader", f"--jobs={job_id}", "--format=%r"]).strip():
            if reason == "BeginTime":  # Skip Slurm's two-minute delay of a requeued job.
                time.sleep(2)  # A node rejects a job during the second in which it killed that job.
                subprocess.run(
                    ["scontrol", "update", f"jobid={job_id}", "StartTime=now"], capture_output=True
                )
            time.sleep(5)
        log = run_command([*HPCVAL_COMMAND, "log", run_file, "--lines", "1000"])
        if "The selected model is" not in log:
            raise RuntimeError(f"the job did not finish:\n{log}")
        requeued_hash = _hash_results(run_file)
        time_batch(run_file)
        is_identical = requeued_hash == _hash_results(run_file)
    slot_count = 1 + log.count("requeueing")
    agreement = "predictions and final model match an uninterrupted run" if is_identical else "RESULTS DIFFER"
    return Measurement(
        "One long fit and its refit, limit 1 min", slot_count, agreement=agreement, unit="time slots"
    )


def _run_until_killed(
    run_file: Path, delay_seconds: float, during_write: bool, temporary_files: set[Path]
) -> tuple[int, list[Any]]:
    """Start a run and kill it. Return its exit status and a `done_mask` index for each computed task."""
    process = _start_batch(run_file)
    process.join(delay_seconds)
    while (
        during_write and process.is_alive() and not _list_temporary_files(run_file.parent) - temporary_files
    ):
        time.sleep(0.002)
    process.kill()
    process.join()
    computed_tasks = re.findall(r"^computed (.*\]\])$", (run_file.parent / "log").read_text(), re.MULTILINE)
    return process.exitcode, [np.ix_(*json.loads(task)) for task in computed_tasks]


def _start_batch(run_file: Path) -> multiprocessing.process.BaseProcess:
    """Fork a run. A fork has no imports to do, so the kills interrupt computation."""
    (run_file.parent / "log").write_text("")
    process = multiprocessing.get_context("fork").Process(target=_run_logged_batch, args=(run_file,))
    process.start()
    return process


def _run_logged_batch(run_file: Path) -> None:
    """Run `hpcval batch` and log each task. Save and compact often, so that kills interrupt writes."""
    log, original_put = os.open(run_file.parent / "log", os.O_WRONLY), prediction_buffer.PredictionBuffer.put

    def log_and_put(
        buffer: prediction_buffer.PredictionBuffer, batch: EvaluationBatch, predictions: FoldPredictions
    ) -> int:
        os.write(log, f"computed {[batch.candidate_indices, batch.fold_indices]}\n".encode())
        return original_put(buffer, batch, predictions)

    os.dup2(log, 1)
    os.dup2(log, 2)
    prediction_buffer.PredictionBuffer.put = log_and_put
    evaluation.SAVE_INTERVAL_SECONDS = checkpoints.CHECKPOINT_INTERVAL_SECONDS = 0.02
    prediction_buffer.SAVES_PER_COMPACTION = 2
    prediction_buffer.MAX_FILES_AFTER_COMPACTION = evaluation.MAX_FILES_AFTER_COMPACTION = 2
    app(["batch", str(run_file), "--threads", "1"])


def _list_temporary_files(directory: Path) -> set[Path]:
    return set(directory.rglob(".*.tmp"))


def _load_run_results(run_file: Path) -> Results:
    return load_results(load_plan(run_file, save=False))


def _is_corrupt(path: Path) -> bool:
    try:
        hdf5.read_record(path)
    except hdf5.StoreError:
        return True
    return False


def _hash_results(run_file: Path) -> str:
    """Return a hash of the out-of-fold predictions and the final model."""
    results = _load_run_results(run_file)
    model = open_model(results.plan.run.store, results.final_model_key).model
    return hash_values(results.predictions.values, *model.arrays.values())
