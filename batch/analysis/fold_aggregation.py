"""Aggregates over a candidate's folds: the pooled confusion matrix, out-of-bag error and best epoch."""

from collections import defaultdict

import numpy as np

from hpcval.batch.results.run_results import Results
from hpcval.engine.rows import Array
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix


def pool_confusion_matrix(results: Results, candidate_index: int) -> ConfusionMatrix | None:
    """Return the confusion matrix of the candidate's stored out-of-fold predictions; None for regression."""
    rows = results.plan.training_data.rows
    if not rows.classes:
        return None
    return ConfusionMatrix.from_predictions(
        results.predictions, rows, candidate_index, results.table.evaluation_mask[candidate_index]
    )


def aggregate_fit_statistics(results: Results) -> dict[str, Array]:
    """Return the mean "out_of_bag" and the median "best_epoch" over folds, from `Model.note`.

    Each array has shape `(candidate_count,)`, with NaN for a candidate that does not report the statistic.
    A statistic that no candidate reports is omitted.
    """
    statistics, scored_mask = {}, results.table.evaluation_mask
    for name, aggregate in (("out_of_bag", np.mean), ("best_epoch", np.median)):
        values_by_candidate = defaultdict(list)
        for (candidate_index, fold_index), note in results.predictions.notes.items():
            if note.get(name) is not None and scored_mask[candidate_index, fold_index]:
                values_by_candidate[candidate_index].append(note[name])
        if values_by_candidate:
            column = np.full(len(scored_mask), np.nan)
            column[list(values_by_candidate)] = [aggregate(values) for values in values_by_candidate.values()]
            statistics[name] = column
    return statistics
