"""The Slurm backend: resource requests, job scripts and queue queries."""
