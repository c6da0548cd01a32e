"""The coefficients of a selected linear model, and their regularisation path."""

from dataclasses import replace

import numpy as np

from hpcval.batch.analysis.chart import Chart, Mark, Series, to_optional_floats
from hpcval.batch.analysis.hyperparameters import find_candidates_along_axis
from hpcval.batch.data.features import get_feature_names
from hpcval.batch.results.final_models import open_model
from hpcval.batch.results.run_results import Results
from hpcval.engine.errors import InputError
from hpcval.engine.families.linear.coefficients import (
    Coefficients,
    compute_coefficient_path,
    extract_coefficients,
)

MAX_PATH_SERIES = 8


def has_final_coefficients(results: Results) -> bool:
    return results.has_final_model and results.selected_candidate.family.has_coefficients


def load_final_coefficients(results: Results) -> Coefficients:
    """Return the final model's coefficients. Raise InputError if it has none or is not fitted yet."""
    plan, candidate = results.plan, results.selected_candidate
    if not candidate.family.has_coefficients:
        name = f"bagged {candidate.family_name}" if "bags" in candidate.params else candidate.family_name
        raise InputError(
            f"{plan.run.path}: the selected model is {name}; only a linear model without bagging has "
            "coefficients"
        )
    if not results.has_final_model:
        raise InputError(
            f"{plan.run.path}: the selected model has not been refitted yet; set this metric and rule under "
            "[select], then run `hpcval batch`"
        )
    final = open_model(plan.run.store, results.final_model_key)
    names = get_feature_names(final.schema, candidate.preprocess)
    coefficients = extract_coefficients(
        final.model, final.params, final.preprocessing_arrays, names, final.schema.level_names, final.classes
    )
    if transform := final.params.get("target_transform"):
        return replace(coefficients, outputs=[f"{transform}(target)"])
    return coefficients


def build_coefficient_path_chart(results: Results) -> Chart | None:
    """Fit the grid's lambda path on all non-test rows and chart the largest coefficients.

    Return None if lambda does not vary, or under self-training, where each lambda has its own pseudo-labels.
    """
    plan, candidate, schema = results.plan, results.selected_candidate, results.plan.dataset.schema
    path_indices = find_candidates_along_axis(plan, results.selected_index or 0, "lambda")
    lambdas = sorted(plan.candidates[index].params["lambda"] for index in path_indices)
    if len(lambdas) < 2 or candidate.unlabelled_key:
        return None
    rows, names = (
        candidate.family.transform_rows(plan.training_data.get_rows(candidate.preprocess), candidate.params),
        get_feature_names(schema, candidate.preprocess),
    )
    path = compute_coefficient_path(
        rows, candidate.preprocess, candidate.params, lambdas, names, schema.level_names
    )
    output_names, term_names = path[0].outputs, path[0].scaled.names[1:]
    # Shape (term_count * output_count, lambda_count), without the intercept.
    values = np.stack([solution.scaled.values[1:].ravel() for solution in path], axis=1)
    selected_lambda = candidate.params["lambda"]
    selected_magnitudes = np.abs(values[:, lambdas.index(selected_lambda)])
    largest_indices = np.lexsort((-np.abs(values).max(axis=1), -selected_magnitudes))[:MAX_PATH_SERIES]

    def build_series(index: int) -> Series:
        term_index, output_index = divmod(index, len(output_names))
        name = term_names[term_index]
        if len(output_names) > 1:
            name += f" for {output_names[output_index]}"
        return Series(name=name, x=lambdas, y=to_optional_floats(values[index]))

    title = "Coefficient path"
    if len(values) > MAX_PATH_SERIES:
        title += f": the {MAX_PATH_SERIES} largest of {len(values):,}"
    nonzero_count = np.count_nonzero(selected_magnitudes)
    return Chart(
        title=title,
        x_label="lambda",
        y_label="coefficient of the preprocessed feature",
        series=[build_series(index) for index in largest_indices.tolist()],
        log_x=True,
        marks=[Mark(name="selected model", x=selected_lambda)],
        sentence=f"Nonzero coefficients in the selected model: {nonzero_count:,} of {len(values):,}.",
    )
