"""The TUI in a real pseudo-terminal: start-up time, input latency and idle resource usage."""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.measurement import Measurement
from benchmarks.paths import create_temporary_directory
from benchmarks.timing import (
    HPCVAL_COMMAND,
    pin_to_cores,
    run_command,
    time_command,
)

RUN_COUNT = 20
DRAW_TIMEOUT_SECONDS = 60
COMMON_TOML = '[data]\npath = "points.csv"\ntarget = "y"\n[[model]]\nfamily = "linear"\n'
LARGE_GRID_TOML = "degree = [1, 2, 3, 4]\nlambda = { log10 = [-4, 0.998, 0.002] }\n"
DOWN, PAGE_DOWN, END, HOME = "\x1b[B", "\x1b[6~", "\x1b[F", "\x1b[H"
HOME_PAGE_KEY, RESULTS_PAGE_KEY = "H", "R"


class Terminal:
    """The master side of a pseudo-terminal in which the TUI runs."""

    def __init__(self, process: subprocess.Popen[bytes], master_fd: int) -> None:
        self.process, self.master_fd = process, master_fd

    def read_output(self, timeout_seconds: float) -> bytes:
        readable_fds, _, _ = select.select([self.master_fd], [], [], timeout_seconds)
        return os.read(self.master_fd, 2**16) if readable_fds else b""

    def wait_for_text(self, text: str, keys: str = "") -> float:
        """Send `keys`, and return the seconds until the output contains `text`."""
        start_time, output = time.perf_counter(), b""
        os.write(self.master_fd, keys.encode())
        while text.encode() not in output:
            if time.perf_counter() - start_time > DRAW_TIMEOUT_SECONDS:
                raise RuntimeError(f"the TUI did not draw {text!r} within {DRAW_TIMEOUT_SECONDS} s")
            output += self.read_output(1)
        return time.perf_counter() - start_time

    def drain_output(self, idle_seconds: float = 1.0) -> None:
        while self.read_output(idle_seconds):
            pass

    def measure_idle_usage(self, page_name: str, idle_seconds: float) -> Iterator[Measurement]:
        def read_cpu_seconds() -> float:
            fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        self.drain_output(3)
        initial_cpu_seconds, deadline, output_bytes = read_cpu_seconds(), time.monotonic() + idle_seconds, 0
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            output_bytes += len(self.read_output(remaining_seconds))
        cpu_percent = 100 * (read_cpu_seconds() - initial_cpu_seconds) / idle_seconds
        resident_page_count = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        yield Measurement(f"TUI idle on {page_name}: CPU", cpu_percent, target="under 1%", unit="% of a core")
        yield Measurement(f"TUI idle on {page_name}: output", output_bytes, target="0 bytes", unit="bytes")
        megabytes = resident_page_count * os.sysconf("SC_PAGE_SIZE") / 1e6
        yield Measurement(f"TUI idle on {page_name}: memory", megabytes, target="under 150 MB", unit="MB")


@contextmanager
def start_tui(directory: Path, column_count: int = 200, line_count: int = 50) -> Iterator[Terminal]:
    master_fd, slave_fd = pty.openpty()
    fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", line_count, column_count, 0, 0))
    env = os.environ | {
        "TERM": "xterm-256color",
        "LC_ALL": "C.UTF-8",
        "COLUMNS": str(column_count),
        "LINES": str(line_count),
    }
    with pin_to_cores(1):
        process = subprocess.Popen(
            HPCVAL_COMMAND, cwd=directory, env=env, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd
        )
    try:
        yield Terminal(process, master_fd)
    finally:
        process.kill()
        process.wait()
        os.close(master_fd)
        os.close(slave_fd)


def _write_runs(directory: Path) -> None:
    """Write and compute RUN_COUNT runs: one with 10,000 candidates, and the others with one each."""
    x = np.random.RandomState(0).normal(size=(200, 3))
    table = np.c_[x[:, :2], x[:, 0] ** 2 + x[:, 1] + x[:, 2]]
    np.savetxt(directory / "points.csv", table, "%.4f", ",", header="a,b,y", comments="")
    (directory / "large.toml").write_text(COMMON_TOML + LARGE_GRID_TOML)
    for run_index in range(1, RUN_COUNT):
        (directory / f"small-{run_index}.toml").write_text(COMMON_TOML + f"lambda = {run_index}\n")
    for path in directory.glob("*.toml"):
        run_command([*HPCVAL_COMMAND, "batch", path])


def _measure_key_latency(terminal: Terminal) -> Iterator[Measurement]:
    """Time each key until its effect reaches the terminal. The pause between keys lets the charts redraw."""

    def time_keys(keys: str, text: str = "▸") -> float:
        terminal.drain_output()
        return 1000 * terminal.wait_for_text(text, keys)

    move_latencies = [time_keys(key) for key in (DOWN, DOWN, PAGE_DOWN, PAGE_DOWN, END, HOME) * 2]
    sort_latencies = []
    for arrow in "↑↓↑":
        time_keys("s", "Sort by")
        time_keys(END)
        sort_latencies.append(time_keys("\r", f"lambda{arrow}"))
    time_keys("/degree<", "degree<")
    filter_latencies = []
    for digit in "234":
        filter_latencies.append(time_keys(digit, f"{2500 * (int(digit) - 1):,} of 10,000"))
        terminal.drain_output()
        os.write(terminal.master_fd, b"\x7f")
    os.write(terminal.master_fd, b"\x1b")
    for action, latencies in (
        ("moves the cursor", move_latencies),
        ("sorts", sort_latencies),
        ("filters", filter_latencies),
    ):
        workload = f"TUI, 10,000 candidates: a key that {action} (median; slowest {max(latencies):.0f} ms)"
        yield Measurement(workload, statistics.median(latencies), target="within 100 ms", unit="ms")


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    help_seconds = [time_command([*HPCVAL_COMMAND, "--help"])[0] for _ in range(5)]
    yield Measurement("hpcval --help", statistics.median(help_seconds), target="within 0.2 s")
    with create_temporary_directory() as directory:
        _write_runs(directory)
        startup_seconds = []
        for _ in range(5):
            start_time = time.perf_counter()
            with start_tui(directory) as terminal:
                terminal.wait_for_text("finished")
                startup_seconds.append(time.perf_counter() - start_time)
        yield Measurement(
            f"TUI: Home displayed, with {RUN_COUNT} runs",
            statistics.median(startup_seconds),
            target="within 1 s",
        )
        with start_tui(directory) as terminal:
            terminal.wait_for_text("finished")
            idle_seconds = 60 if full else 5
            yield from terminal.measure_idle_usage("Home", idle_seconds)
            terminal.wait_for_text("1 candidate by", DOWN + RESULTS_PAGE_KEY)
            yield from terminal.measure_idle_usage("the Results of a small run", idle_seconds)
            terminal.wait_for_text("finished", HOME_PAGE_KEY)
            terminal.wait_for_text("large.toml", HOME)
            yield Measurement(
                "TUI: Results displayed, with 10,000 candidates",
                terminal.wait_for_text("10,000 candidates", RESULTS_PAGE_KEY),
            )
            terminal.drain_output(3)
            yield from _measure_key_latency(terminal)
            yield from terminal.measure_idle_usage("the Results of 10,000 candidates", idle_seconds)
