"""Cross-validation in memory: the tasks of an ordinary run, without a store."""

from collections.abc import Sequence

from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.experiment.evaluation_spec import EvaluationSpec
from hpcval.batch.experiment.training_data import TrainingData
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.runner.tasks import build_task
from hpcval.engine.rows import Rows
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.splitting.split_table import SplitTable


def cross_validate(
    rows: Rows, splits: SplitTable, candidates: Sequence[Candidate], pool: Pool, with_scores: bool = False
) -> OutOfFoldPredictions:
    """Return the predictions of every candidate on every fold of `splits`."""
    spec = EvaluationSpec(TrainingData("unstored", rows), splits, candidates, with_scores)
    predictions, batches = spec.allocate_predictions(), spec.partition()
    for finished in pool.run_tasks([build_task(spec, batch) for batch in batches]):
        for task_index, result in finished:
            batch = batches[task_index]
            predictions.put(batch.candidate_indices, batch.fold_indices, result)
    return predictions
