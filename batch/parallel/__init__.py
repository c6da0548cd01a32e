"""Thread and MPI pools, task scheduling, resource limits and signal handling."""
