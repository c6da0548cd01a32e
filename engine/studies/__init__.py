"""Numerical code of the studies: resampling, and statistics of the resulting predictions."""
