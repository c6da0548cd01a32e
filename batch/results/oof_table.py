"""The selected model's out-of-fold predictions as the columns of a table."""

import numpy as np

from hpcval.batch.common.csv_cells import name_class_columns
from hpcval.batch.results.run_results import Results
from hpcval.engine.rows import Array


def build_oof_columns(
    results: Results, scores: Array | None, labels: Array | None = None
) -> list[tuple[str, Array]]:
    """Return the columns row, repeat, fold, target and prediction, and one of `scores` for each class.

    `row` is the 0-based index among the data's rows; the table is sorted by repeat and row. `scores` has
    shape (prediction_count, class_count). `labels` replaces the class names in target and prediction.
    """
    plan, splits, rows = results.plan, results.plan.splits, results.plan.training_data.rows
    candidate_index = plan.candidates.index(results.selected_candidate)
    fold_indices, row_indices = splits.prediction_fold_indices, splits.prediction_indices
    repeat_indices = splits.repeat_indices[fold_indices]
    done_mask = results.predictions.done_mask[candidate_index][fold_indices]
    positions = np.lexsort((row_indices, repeat_indices))
    positions = positions[(splits.validation_mask & done_mask)[positions]]
    row_indices = row_indices[positions]
    y_true, y_pred = rows.y[row_indices], results.predictions.values[candidate_index][positions]
    if rows.classes:
        labels = np.array(rows.classes) if labels is None else labels
        y_true, y_pred = labels[y_true], labels[y_pred]
    dataset_indices = plan.non_test_indices[row_indices]
    columns = [
        ("row", plan.dataset.file_row_indices[dataset_indices]),
        ("repeat", repeat_indices[positions]),
        ("fold", fold_indices[positions]),
        ("target", y_true),
        ("prediction", y_pred),
    ]
    if scores is not None:
        columns += zip(name_class_columns(rows.classes, dict(columns)), scores[positions].T, strict=True)
    return columns
