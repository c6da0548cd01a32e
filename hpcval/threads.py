"""Limit numerical libraries to one thread each, since hpcval does its own threading."""

import os

THREAD_POOL_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")


def cap_thread_pools() -> None:
    """Call before NumPy loads: OpenBLAS starts a thread per core on import, which can exceed a login
    node's process limit."""
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in THREAD_POOL_LIBRARIES})
