"""Datasets: reading data files, describing their columns, and caching the result in the store."""
