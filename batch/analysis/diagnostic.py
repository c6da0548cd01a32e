"""A diagnostic: one finding about a run, with its advice."""

from dataclasses import dataclass
from typing import Literal

from hpcval.batch.analysis.grid_refinement import GridChange

DiagnosticKind = Literal[
    "giveaway",  # Target leakage.
    "duplicates",
    "test-duplicates",
    "constant",
    "inconclusive",  # Too little data for the comparison with the constant model.
    "task",  # Counts taken as classes.
    "overfitting",
    "underfitting",
    "edge",
    "unconverged",
    "final-unconverged",
]
"""The values of `decision.advice[].kind` in the JSON output."""


@dataclass(frozen=True)
class Diagnostic:
    kind: DiagnosticKind
    message: str
    changes: tuple[GridChange, ...] = ()
    """Suggested edits to the run file."""
    finding: str = ""
    """For leakage: the fact without the advice, as a sentence of the methods paragraph."""
