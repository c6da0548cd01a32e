"""Bias correction, paired tests and leakage detection, none of which refits a model."""
