"""Background jobs: the JobBackend interface, its local and Slurm implementations, and job records."""
