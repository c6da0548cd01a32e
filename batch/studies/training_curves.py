"""Error and loss by epoch or boosting round, from the curves that the folds recorded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcval.batch.analysis.chart import Chart, Mark, Series
from hpcval.batch.analysis.formatting import format_number
from hpcval.batch.results.run_results import Results

type Curve = dict[str, Any]
"""The lists "epoch", "training_error", "training_loss", "validation_error" and "validation_loss"."""
MISSING_CURVE_HINT = (
    "a model with `bags` records none, and one with `class_weight`, `self_training` or `target_transform` "
    "needs early_stopping = true"
)


def build_training_curve_charts(results: Results, candidate_index: int | None = None) -> list[Chart]:
    """Return the charts of a candidate, by default the selected one; none if it recorded no curve.

    The folds are averaged. With early stopping they end at different epochs, so only the first is shown.
    """
    candidate_index = results.selected_index if candidate_index is None else candidate_index
    if candidate_index is None:
        return []
    notes = results.predictions.get_notes(candidate_index)
    curve_notes = [note for note in notes if "validation_loss" in note.get("curve", ())]
    if not curve_notes:
        return []
    candidate, first_note = results.plan.candidates[candidate_index], curve_notes[0]
    unit, best_epoch = candidate.family.iteration_name, first_note.get("best_epoch")
    curves = [note["curve"] for note in (curve_notes if best_epoch is None else [first_note])]
    curve = _average_curves([curve for curve in curves if curve["epoch"] == first_note["curve"]["epoch"]])
    if best_epoch is None:
        validation_name = "validation"
        summaries = {quantity: _describe_curve(curve, quantity, unit) for quantity in ("error", "loss")}
    else:
        validation_name = "inner split"
        summaries = {"error": "", "loss": _describe_early_stopping(notes, unit)}
    return [
        Chart(
            title=f"{quantity.capitalize()} of {candidate.label} by {unit}",
            x_label=unit,
            y_label=quantity,
            series=[
                Series(name="training", x=curve["epoch"], y=curve[f"training_{quantity}"]),
                Series(name=validation_name, x=curve["epoch"], y=curve[f"validation_{quantity}"]),
            ],
            marks=[
                _mark_minimum(curve, quantity)
                if best_epoch is None
                else Mark(name="stopping point", x=best_epoch)
            ],
            sentence=summary,
        )
        for quantity, summary in summaries.items()
    ]


def _average_curves(curves: Sequence[Curve]) -> Curve:
    return {name: np.mean([curve[name] for curve in curves], axis=0).tolist() for name in curves[0]}


def _mark_minimum(curve: Curve, quantity: str) -> Mark:
    return Mark(name="lowest", x=curve["epoch"][np.argmin(curve[f"validation_{quantity}"])])


def _describe_curve(curve: Curve, quantity: str, unit: str) -> str:
    training, validation = curve[f"training_{quantity}"], curve[f"validation_{quantity}"]
    summary = (
        f"Training {quantity} ends at {format_number(training[-1], 3)} and validation {quantity} at "
        f"{format_number(validation[-1], 3)}; its lowest was {format_number(min(validation), 3)}, "
        f"at {unit} {_mark_minimum(curve, quantity).x:g}."
    )
    if validation[-1] > 1.1 * min(validation):
        return f"{summary} From there the model overfits: regularise it, or use early stopping."
    return summary


def _describe_early_stopping(notes: Sequence[dict[str, Any]], unit: str) -> str:
    best_epochs = [note["best_epoch"] for note in notes if "best_epoch" in note]
    summary = f"The first fold, shown here, kept {unit} {best_epochs[0]}."
    if len(best_epochs) > 1:
        summary += f" The folds kept {min(best_epochs)} to {max(best_epochs)}; the refit uses their median."
    return summary
