"""The stored charts of finished studies: one record for each study and set of options."""

from collections.abc import Sequence
from pathlib import Path

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.base_section import Section
from hpcval.batch.experiment.pinned_plans import save_plan
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.results.references import compute_study_key
from hpcval.batch.store import hdf5, layout


def save_study_charts(plan: Plan, name: str, options: Section, charts: Sequence[Chart]) -> None:
    metadata = {
        "study": name,
        "options": options.model_dump(),
        "charts": [chart.to_record() for chart in charts],
    }
    save_plan(plan)  # The pinned plan makes the charts part of the run.
    hdf5.write_record(_get_directory(plan) / f"{name}-{hash_values(metadata['options'])}.h5", metadata)


def load_study_charts(plan: Plan) -> list[Chart]:
    """Return the distinct charts of the studies on exactly this data, folds, candidates, metric and rule."""
    try:
        studies = [hdf5.read_metadata(path) for path in hdf5.list_records(_get_directory(plan))]
    except hdf5.DamagedFileError as error:
        hint = "run that study again, or discard its charts with `hpcval verify --remove-damaged`"
        raise hdf5.DamagedFileError(error.path, error.cause, hint) from error
    records = {hash_values(record): record for study in studies for record in study["charts"]}
    return [Chart.from_record(record) for record in records.values()]


def _get_directory(plan: Plan) -> Path:
    key = compute_study_key(
        plan.spec.key,
        plan.candidates,
        plan.metric.name + (plan.user_scores.source_digest if plan.user_scores else ""),
        plan.rule,
        plan.run.text,
    )
    return layout.get_studies_directory(plan.run.store, key)
