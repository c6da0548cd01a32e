"""Validation curve data: training and validation scores against one hyperparameter."""

from hpcval.batch.analysis.chart import Chart, Mark, Series, needs_log_scale, to_optional_floats
from hpcval.batch.analysis.formatting import PERCENT_METRICS, format_candidate, format_hyperparameter_value
from hpcval.batch.analysis.hyperparameters import (
    collect_distinct_values,
    find_candidates_along_axis,
    find_plottable_hyperparameters,
    get_model_grid_points,
    is_geometric,
    is_number,
)
from hpcval.batch.analysis.ranking import sort_worst_first
from hpcval.batch.results.run_results import Results


def build_validation_curve(results: Results, candidate_index: int, name: str) -> Chart:
    """Build the curve along hyperparameter `name`, with the others fixed at the candidate's values.

    If no other candidate shares those values, as in a random search, each value of `name` shows its best
    candidate.
    """
    plan, table, metric = results.plan, results.table, results.plan.metric
    candidate, points = plan.candidates[candidate_index], get_model_grid_points(plan, candidate_index)
    indices = find_candidates_along_axis(plan, candidate_index, name)
    if len(indices) > 1:
        varying_names = find_plottable_hyperparameters(results, candidate_index)
        title = format_candidate(candidate, [other for other in varying_names if other != name])
    else:
        indices = [*sort_worst_first(results, points), candidate_index]
        title = f"{candidate.label}, the best for each value"
    index_by_value = {repr(points[index][name]): index for index in indices if name in points[index]}
    values = collect_distinct_values((points[index] for index in index_by_value.values()), name)
    indices = [index_by_value[repr(value)] for value in values]

    is_numeric, is_percent = all(map(is_number, values)), metric.name in PERCENT_METRICS
    x = values if is_numeric else list(range(len(values)))
    style = "line" if is_numeric else "points"
    scale = 100 if is_percent else 1
    training_scores, validation_scores, standard_errors = (
        to_optional_floats(scale * column[indices]) for column in (table.train, table.validation, table.se)
    )
    nonzero_scores = [score for score in validation_scores if score]
    dropped_count = int((results.search_state.dropped_after[indices] > 0).sum())
    racing_note = f"Racing dropped {dropped_count:,} of these candidates; their scores are from fewer folds."
    return Chart(
        title=f"Validation curve of {title}",
        x_label=name,
        y_label=f"{metric.title} (%)" if is_percent else metric.title,
        series=[
            Series(name="training", x=x, y=training_scores, style=style),
            Series(name="validation", x=x, y=validation_scores, error=standard_errors, style=style),
        ],
        log_x=is_numeric and (needs_log_scale(values) or is_geometric(values)),
        log_y=not metric.higher_is_better and not is_percent and needs_log_scale(nonzero_scores),
        ticks=None if is_numeric else [format_hyperparameter_value(value) for value in values],
        marks=[
            Mark(name="selected model", x=x_value)
            for x_value, index in zip(x, indices, strict=True)
            if index == results.selected_index
        ],
        sentence=racing_note if dropped_count else "",
    )
