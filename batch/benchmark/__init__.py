"""Benchmarks: datasets x draws x methods, each an ordinary plan, computed and tested together."""
