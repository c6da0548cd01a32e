"""Metrics, out-of-fold predictions, the score table and the selection rules."""
