"""Export of a plan's splits, for inspection or for use in other software."""

from collections.abc import Iterator

import numpy as np

from hpcval.batch.experiment.plan import Plan
from hpcval.engine.errors import InputError


def iter_split_csv_lines(plan: Plan) -> Iterator[str]:
    """Yield the lines of a CSV file with the columns repeat, fold, row and role.

    `row` is the 0-based index among the file's data rows. A fold trains on the rows that it does not list,
    except those of the test set and its buffer.
    """
    file_indices, splits = plan.dataset.file_row_indices, plan.splits
    yield "repeat,fold,row,role\n"
    if plan.test_split and plan.test_split.dataset is plan.dataset:
        yield from (f",,{row},test\n" for row in file_indices[plan.test_split.row_indices])
        yield from (
            f",,{row},unused\n"
            for row in np.delete(file_indices, np.r_[plan.non_test_indices, plan.test_split.row_indices])
        )
    for fold_index, repeat_index in enumerate(splits.repeat_indices):
        indices_by_role = {
            "validation": splits.get_validation_indices(fold_index),
            "unused": splits.get_unused_indices(fold_index),
        }
        for role, indices in indices_by_role.items():
            yield from (
                f"{repeat_index},{fold_index},{row},{role}\n"
                for row in file_indices[plan.non_test_indices[indices]]
            )


def iter_fold_number_lines(plan: Plan) -> Iterator[str]:
    """Return the lines of a predefined-folds file: each non-test row's validation fold, or -1 if none.

    Test rows have no line: every number, -1 included, would make them training rows of some fold.
    """
    splits = plan.splits
    if splits.repeat_indices.any() or len(splits.unused_indices):
        raise InputError(
            f"{plan.run.path}: one fold number per row cannot represent repeats, a spatial buffer or forward "
            "chaining; drop --numbers"
        )
    fold_indices = np.full(splits.row_count, -1)
    fold_indices[splits.prediction_indices[splits.validation_mask]] = splits.prediction_fold_indices[
        splits.validation_mask
    ]
    return (f"{fold_index}\n" for fold_index in fold_indices)
