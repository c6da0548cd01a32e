"""The Indian Pines table as one benchmark, against a run file for each method and draw in one store."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measurement import Measurement
from benchmarks.paths import SCENE_DIRECTORY, create_temporary_directory
from benchmarks.timing import HPCVAL_COMMAND, measure_cpu_seconds, remove_store
from hpcval.batch.benchmark.workload import load_benchmark


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    with create_temporary_directory() as directory:
        for source in [SCENE_DIRECTORY / "paper.toml", *SCENE_DIRECTORY.glob("*.mat")]:
            shutil.copy(source, directory)
        path = directory / "paper.toml"
        seconds, document = _time_batch_and_test(path)
        scores = {
            item["method"]: item["scores"] for item in document["benchmark"] if item["metric"] == "error"
        }
        members = load_benchmark(path, save=False).members
        remove_store(path)
        separate_seconds, is_identical = 0.0, True
        for index, member in enumerate(members):
            member_path = path.with_name(f"run-{index}.toml")
            member_path.write_text(member.plan.run.text)
            member_seconds, document = _time_batch_and_test(member_path)
            separate_seconds += member_seconds
            is_identical &= document["test"]["score"] == scores[member.method_label][member.draw - 1]
    yield Measurement(
        "Indian Pines, 4 methods x 10 draws, `batch` and `test`",
        seconds,
        f"{len(members)} separate runs",
        separate_seconds,
        "2x",
        "identical scores" if is_identical else "SCORES DIFFER",
        "CPU s",
    )


def _time_batch_and_test(path: Path) -> tuple[float, dict[str, Any]]:
    batch_seconds, _ = measure_cpu_seconds([*HPCVAL_COMMAND, "batch", path])
    test_seconds, output = measure_cpu_seconds([*HPCVAL_COMMAND, "test", path, "--format=json"])
    return batch_seconds + test_seconds, json.loads(output)
