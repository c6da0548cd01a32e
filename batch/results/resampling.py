"""The independent units of a plan's validation rows and test rows."""

import numpy as np

from hpcval.batch.experiment.plan import Plan
from hpcval.batch.experiment.row_metadata import RowMetadata
from hpcval.engine.rows import Array
from hpcval.engine.scoring.metric import MetricInput
from hpcval.engine.scoring.score_table import FoldScorer
from hpcval.engine.statistics.periods import assign_periods
from hpcval.engine.statistics.resampling_units import ResamplingUnits, find_validation_positions


def get_unit_name(plan: Plan) -> str:
    """Return the name of the units that `assign_validation_units` assigns."""
    if plan.run.config.validation.scheme == "forward":
        return "period"
    return {None: "row", "duplicate": "distinct row"}.get(plan.group_kind, str(plan.group_kind))


def get_series_times(plan: Plan) -> Array | None:
    """Return the time of each non-test row, or None unless validation is forward."""
    return plan.row_metadata.time_order_key if get_unit_name(plan) == "period" else None


def assign_validation_units(plan: Plan, scorer: FoldScorer, candidate_index: int) -> Array | None:
    """Return the unit of each row, shape (row_count,), or None if each row is a unit.

    The length of a period follows from the errors of the candidate at `candidate_index`.
    """
    groups, splits = plan.training_data.rows.groups, plan.splits
    if get_unit_name(plan) != "period":
        return groups
    positions = find_validation_positions(splits, scorer.predictions.done_mask[candidate_index])
    row_indices = splits.prediction_indices[positions]
    periods = np.zeros(splits.row_count, int)
    periods[row_indices] = assign_periods(
        plan.row_metadata.time_order_key[row_indices],
        None if groups is None else groups[row_indices],
        scorer.metric_input.take_candidates([candidate_index]).take_rows(positions),
    )
    return periods


def build_test_units(plan: Plan, inputs: MetricInput) -> ResamplingUnits:
    """Return the units of the test rows. `inputs` holds their predictions."""
    test_split, section = plan.test_split, plan.run.config.test
    assert test_split is not None and section is not None
    has_duplicates = plan.row_metadata.duplicate_groups is not None
    metadata = RowMetadata.from_dataset(test_split.dataset, has_duplicates).take(test_split.row_indices)
    row_indices, groups, times = np.arange(len(metadata)), metadata.split_groups, None
    if get_unit_name(plan) == "period":
        times = metadata.time_order_key
        groups = assign_periods(times, groups, inputs)
    elif metadata.coordinates is not None and metadata.groups is None:
        groups = metadata.resolve_groups(section if section.is_drawn else plan.run.config.validation)
    return ResamplingUnits.from_rows(row_indices, row_indices, groups, times)
