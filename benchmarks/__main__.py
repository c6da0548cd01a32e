"""Run the benchmarks and print a Markdown table. A topic is a module that defines `run_benchmarks`."""

import argparse
import compileall
import importlib
import pkgutil
import sys
import time
from pathlib import Path

import hpcval
from benchmarks.measurement import TABLE_HEADER
from hpcval.threads import cap_thread_pools

SLOW_TOPICS = (
    "calibration",
    "cnn_accuracy",
    "cores",
    "estimate",
    "memory",
    "paper",
    "reading",
    "scale",
    "svm_large",
    "svm_linear",
    "tile",
    "tpe",
    "width",
)
"""Topics that run only by name or with --full, so that the quick set takes about ten minutes."""


def compile_package() -> None:
    """Write hpcval's bytecode, so that no timed process compiles it."""
    for path in Path(hpcval.__file__).parent.iterdir():
        if path.is_dir():
            compileall.compile_dir(path, quiet=1)
        else:
            compileall.compile_file(path, quiet=1)


def list_modules(full: bool) -> list[str]:
    excluded = {"__main__"} if full else {"__main__", *SLOW_TOPICS}
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if module.name not in excluded]


def main() -> None:
    cap_thread_pools()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--full", action="store_true", help="use all data sets and sizes; takes hours")
    parser.add_argument("topics", nargs="*")
    arguments = parser.parse_args()
    compile_package()
    print(TABLE_HEADER)
    for topic in arguments.topics or list_modules(arguments.full):
        start_time = time.monotonic()
        module = importlib.import_module(f"benchmarks.{topic}")
        if not hasattr(module, "run_benchmarks"):
            continue
        try:
            for measurement in module.run_benchmarks(arguments.full):
                print(measurement, flush=True)
        except FileNotFoundError as error:
            print(f"| {topic} | skipped: {error.filename} is missing | | | | |", flush=True)
        print(f"{topic} took {time.monotonic() - start_time:.0f} s", file=sys.stderr)


main()
