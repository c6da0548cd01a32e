"""Benchmarks against the fastest peers. `make bench` runs them; docs/performance.md has the results."""
