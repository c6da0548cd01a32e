"""The Python API: the functions of the commands, for notebooks and scripts."""

from hpcval.api.benchmark_outcome import BenchmarkOutcome
from hpcval.api.model import Model, load_model
from hpcval.api.outcome import Outcome, Row
from hpcval.api.run_files import results, run, verify
from hpcval.api.validation import validate

__all__ = [
    "BenchmarkOutcome",
    "Model",
    "Outcome",
    "Row",
    "load_model",
    "results",
    "run",
    "validate",
    "verify",
]
