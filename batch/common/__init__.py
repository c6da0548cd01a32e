"""Plumbing that every other package uses: paths, atomic writes, hashing, provenance and logging."""
