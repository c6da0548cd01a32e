"""The bias-variance decomposition along a hyperparameter, on the run's data."""

import numpy as np

from hpcval.batch.analysis.chart import Chart, Mark
from hpcval.batch.analysis.formatting import format_number
from hpcval.batch.config.study_section import BiasVarianceSection
from hpcval.batch.studies.context import StudyContext
from hpcval.batch.studies.series import build_series
from hpcval.batch.studies.sweep import find_sweep
from hpcval.engine.studies.bias_variance import decompose_error
from hpcval.engine.studies.resampling import split_training_halves


def run_bias_variance_study(context: StudyContext, options: BiasVarianceSection) -> list[Chart]:
    sweep, rows = find_sweep(context, options.setting), context.rows
    splits = split_training_halves(rows, context.bounded_splits, options.repeats, context.seed)
    (predictions,) = context.evaluate([context.build_spec(sweep.candidates, splits)])
    error, variance = decompose_error(predictions, rows)
    converged_mask = predictions.converged.all(axis=1) & np.isfinite(error)
    sweep = sweep.filter_converged(converged_mask.tolist())
    error, variance = error[converged_mask], variance[converged_mask]
    best_index, bias_and_noise = int(error.argmin()), error - variance
    summary = (
        f"From {sweep.format_point(0)} to {sweep.format_point(-1)}, variance goes from "
        f"{format_number(variance[0], 3)} to {format_number(variance[-1], 3)}, and bias and noise from "
        f"{format_number(bias_and_noise[0], 3)} to {format_number(bias_and_noise[-1], 3)}. "
        f"Their sum is lowest at {sweep.format_point(best_index)}. "
        "Noise and bias are not separable, since the true target function is unknown. "
        f"Each model was trained on half a fold, about {len(splits.get_training_indices(0)):,} rows."
    )
    components = {"error": error, "squared bias + noise": bias_and_noise, "variance": variance}
    chart = sweep.build_chart(
        title=f"Bias and variance of {sweep.candidates[0].label}",
        y_label="error rate" if rows.classes else "mean squared error",
        series=[build_series(name, sweep.x, values) for name, values in components.items()],
        marks=[Mark(name="least error", x=sweep.x[best_index])],
        sentence=summary,
    )
    return [chart]
