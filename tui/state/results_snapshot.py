"""The results of a run as last loaded from the store, with cheap detection of changes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcval.batch.analysis.selection import SelectionSummary, summarize_selection
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.planner.plan_builder import load_plan_for_browsing, override_selection
from hpcval.batch.planner.search_rounds import extend_plan
from hpcval.batch.results.prediction_store import PredictionStore
from hpcval.batch.results.run_results import Results, load_results, needs_class_scores
from hpcval.batch.store import layout


class SnapshotVersion(NamedTuple):
    """Everything that a snapshot depends on. Equal versions imply equal snapshots."""

    input_files: object
    store_files: object
    selection_overrides: dict[str, str]


@dataclass(frozen=True, eq=False)
class ResultsSnapshot:
    saved_plan: Plan
    """The plan with the run file's metric and rule; `results.plan` has the displayed ones."""
    results: Results
    """Without predictions other than class labels. Call `load_results` to get all of them."""
    decision: SelectionSummary | None
    needs_refit: bool
    """Whether the metric needs class scores that the stored fits lack."""
    version: SnapshotVersion

    @property
    def unsaved_selection(self) -> dict[str, str]:
        """The keys of [select] whose displayed values differ from the run file's, with those values."""
        plan, selection = self.results.plan, {}
        if plan.metric.name != self.saved_plan.metric.name:
            selection["metric"] = plan.metric.name
        if plan.rule != self.saved_plan.rule:
            selection["rule"] = plan.rule
        return selection

    @property
    def selection_options(self) -> list[str]:
        """The command-line options that apply `unsaved_selection`."""
        return [f"--{key}={value}" for key, value in self.unsaved_selection.items()]


def load_snapshot(
    run_file: Path, selection_overrides: dict[str, str], previous: ResultsSnapshot | None
) -> ResultsSnapshot:
    """Load the results of `run_file`. If nothing has changed, return `previous` after a few `stat` calls."""
    input_files = stat_files([run_file, *(previous.saved_plan.run.input_paths if previous else ())])
    if previous and previous.version.input_files == input_files:
        saved_plan = previous.saved_plan
    else:
        saved_plan = load_plan_for_browsing(run_file)
        input_files = [input_files[0], *stat_files(saved_plan.run.input_paths)]
    plan = override_selection(saved_plan, selection_overrides.get("metric"), selection_overrides.get("rule"))
    store = saved_plan.run.store
    result_files = [path for spec in plan.specs for path in PredictionStore(store, spec).list_files()]
    directories = [
        layout.get_test_log_directory(store),
        layout.get_models_directory(store),
        layout.get_class_scores_directory(store, plan.spec.key),
        layout.get_maps_directory(store, plan.spec.key),
    ]
    store_files = result_files, stat_files(directories)
    version = SnapshotVersion(input_files, store_files, selection_overrides)
    if previous and previous.version == version:
        return previous
    if saved_plan.has_open_round:
        saved_plan = extend_plan(saved_plan)
        plan = replace(saved_plan, metric_name=plan.metric_name, rule=plan.rule)
    results = load_results(plan)
    decision = summarize_selection(results)
    compact_results = _drop_predictions(results)
    if decision:
        decision = replace(decision, results=compact_results)
    return ResultsSnapshot(saved_plan, compact_results, decision, needs_class_scores(results), version)


def _drop_predictions(results: Results) -> Results:
    """Return a copy without continuous predictions and class scores, which would dominate idle memory.

    The cached properties that pages display are computed from the full `results` first.
    """
    predictions = results.predictions
    is_classification = bool(results.plan.training_data.rows.classes)
    values = predictions.values if is_classification else np.empty((len(predictions.values), 0))
    compact_results = Results(results.plan, replace(predictions, values=values, scores=None))
    nested_names = "nested_estimate", "nested_estimates_by_model"
    for name in ("search_state", "table", "progress", "selected_index", "test_log", *nested_names):
        vars(compact_results)[name] = getattr(results, name)
    _ = compact_results.test_evaluation  # Fill the caches that it depends on while still off the event loop.
    return compact_results


def stat_files(paths: list[Path]) -> list[object]:
    return [(path, path.exists() and (path.stat().st_mtime_ns, path.stat().st_size)) for path in paths]
