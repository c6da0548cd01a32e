"""Numerical code on arrays, with no dependency on files, MPI, Slurm or the terminal."""
