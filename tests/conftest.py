"""Fixtures for all tests. A test with a missing prerequisite is skipped, except in CI, where it fails."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hpcval.threads import cap_thread_pools

cap_thread_pools()

pytest_plugins = [
    "tests.batch.studies.fixtures",
    "tests.batch.table_fixtures",
    "tests.cluster.slurm_fixtures",
    "tests.cluster.shell_fixtures",
]


@pytest.fixture(scope="session")
def require():
    """Return a function that returns `value`, or skips the test if it is false."""

    def check_available(value, description):
        if not value:
            (pytest.fail if os.environ.get("HPCVAL_REQUIRE_ALL") else pytest.skip)(f"needs {description}")
        return value

    return check_available


@pytest.fixture(scope="session")
def reference(require):
    """The directory of public data sets with published answers."""
    return Path(require(os.environ.get("HPCVAL_REFERENCE_DATA"), "HPCVAL_REFERENCE_DATA")).resolve()


@pytest.fixture(scope="session")
def torch(require):
    """The PyTorch module, which the `torch` extra installs."""
    require(importlib.util.find_spec("torch"), "PyTorch")
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def hpcval():
    """Run the real command in a process of its own, and check its exit status."""

    def run_command(*arguments, status=0, launcher=(), env=None, **options):
        process = subprocess.run(
            [*map(str, launcher), sys.executable, "-m", "hpcval", *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=600,
            env=os.environ | (env or {}),
            **options,
        )
        assert process.returncode == status, process.stdout + process.stderr
        assert status == 1 or "Traceback" not in process.stderr
        return process

    return run_command


def pytest_collection_modifyitems(config, items):
    """Slow tests run only when asked for: by HPCVAL_SLOW, or by `-m slow`."""
    if not (os.environ.get("HPCVAL_SLOW") or config.option.markexpr):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_make_parametrize_id(val, argname):
    """Test ids must be equal in all workers, but bytes may hold a timestamp, as a gzip header does."""
    return argname if isinstance(val, bytes) else None
