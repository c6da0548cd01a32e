"""Splitters, the split table and preprocessed fold data."""
