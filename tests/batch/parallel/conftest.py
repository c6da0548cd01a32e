import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build_launcher(require):
    """Return a function that gives the mpiexec command for a rank count."""
    mpiexec = require(
        shutil.which("mpiexec", path=Path(sys.executable).parent), "the mpiexec of the mpich extra"
    )
    return lambda rank_count: [mpiexec, "-n", str(rank_count)]
