"""Cross-validation of an SVM problem without a store, as for svm-train's -v."""

from collections.abc import Sequence

from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.libsvm.svm_problem import SvmProblem
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.runner.cross_validation import cross_validate
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.scoring.out_of_fold import OutOfFoldPredictions
from hpcval.engine.settings import Params
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.splitting.splitters import split_kfold


def cross_validate_problem(
    problem: SvmProblem, fold_count: int, param_overrides: Sequence[Params], pool: Pool
) -> tuple[list[Candidate], OutOfFoldPredictions]:
    """Cross-validate one candidate for each item of `param_overrides`, which updates `problem.params`."""
    rows = problem.rows
    strata = rows.y if rows.classes else None
    splits = SplitTable.from_splits(len(rows), split_kfold(len(rows), fold_count, 1, 0, strata))
    candidates = [
        Candidate.create(SvmFamily.name, problem.params | overrides, {"scale": "none"}, 0)
        for overrides in param_overrides
    ]
    return candidates, cross_validate(rows, splits, candidates, pool)
