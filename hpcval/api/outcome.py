"""`Outcome`: a run's results, as the Python API returns them."""

import shutil
import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpcval.api.model import Model, PathLike
from hpcval.api.pickling import OutcomeState, restore_results, save_results
from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.batch.common.output_files import check_outputs
from hpcval.batch.config.section_validation import validate_section
from hpcval.batch.config.study_section import ImportanceSection
from hpcval.batch.output.notebook import format_results_html
from hpcval.batch.output.plain_text import wrap_paragraph
from hpcval.batch.output.results_json import serialize_results
from hpcval.batch.output.terminal.results import format_results, list_result_columns
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.planner.checks import verify_candidates
from hpcval.batch.results.model_files import write_model_file
from hpcval.batch.results.oof_table import build_oof_columns
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.class_scores import load_or_compute_oof_scores
from hpcval.batch.runner.refit import load_or_fit_final_model
from hpcval.batch.runner.test_evaluation import evaluate_test_set
from hpcval.engine.errors import InputError
from hpcval.engine.extras import import_optional
from hpcval.engine.rows import Array, parse_labels


@dataclass(frozen=True)
class Row:
    """One row of the validation table. An undefined score is NaN."""

    family: str
    params: dict[str, Any]
    preprocess: dict[str, Any]
    train: float
    validation: float
    se: float
    converged: bool
    folds: tuple[float, ...]
    label: str


class Outcome:
    """A run's results."""

    def __init__(self, results: Results, labels: Array | None = None, owns_store: bool = False) -> None:
        """With `owns_store`, the store is temporary, and is removed with this object."""
        self._results, self._labels, self._owns_store = results, labels, owns_store
        if owns_store:
            weakref.finalize(self, shutil.rmtree, results.plan.run.store, ignore_errors=True)

    def __reduce__(self) -> tuple[Callable[..., Outcome], tuple[Any, ...]]:
        return _restore_outcome, (save_results(self._results, self._owns_store), self._labels)

    def __repr__(self) -> str:
        """The table and the decision as `hpcval results` prints them, after the notes on the data."""
        notes = (note for note in self.notes if note not in self._results.plan.notes)
        return "\n".join([*(wrap_paragraph(note, "Note: ") for note in notes), format_results(self._results)])

    def _repr_html_(self) -> str:
        return format_results_html(self._results, self.notes)

    @property
    def classes(self) -> Array:
        """The labels, in the order of the columns of `predict_proba`; empty for regression."""
        classes = self._results.plan.training_data.rows.classes
        return parse_labels(classes) if self._labels is None or not classes else self._labels

    @property
    def notes(self) -> list[str]:
        """Warnings about the data, such as excluded rows and columns, and about the folds."""
        return collect_plan_warnings(self._results.plan)

    @property
    def complete(self) -> bool:
        return self._results.is_complete

    @property
    def metric(self) -> str:
        return self._results.plan.metric.name

    @property
    def table(self) -> list[Row]:
        return [
            self._build_row(candidate_index) for candidate_index in range(len(self._results.plan.candidates))
        ]

    @property
    def winner(self) -> Row:
        """The selected model. Raises InputError while the run is not complete."""
        return self._build_row(self._results.plan.candidates.index(self._results.selected_candidate))

    def to_dict(self) -> dict[str, Any]:
        """Return everything that `hpcval results --format json` prints, the decision included."""
        return serialize_results(self._results)

    def to_frame(self) -> Any:
        """Return the table of `hpcval results --format csv` as a pandas data frame."""
        return _build_data_frame(list_result_columns(self._results))

    def oof_predictions(self) -> Any:
        """Return the selected model's out-of-fold predictions as a pandas data frame.

        If the run's metric stored no class scores, the selected model is refitted on each fold for them.
        """
        with self._open_pool() as pool:
            scores = load_or_compute_oof_scores(self._results, pool)
        return _build_data_frame(build_oof_columns(self._results, scores, self.classes))

    def feature_importance(self, repeats: int = 5) -> Any:
        """Return the columns feature, importance, se and selected of `hpcval study importance`."""
        from hpcval.batch.studies.chart_store import save_study_charts
        from hpcval.batch.studies.context import StudyContext
        from hpcval.batch.studies.importance import build_importance_charts, compute_feature_importance

        plan = self._results.plan
        options = validate_section(ImportanceSection, {"repeats": repeats}, Path("feature_importance"))
        verify_candidates(plan)
        with self._open_pool() as pool:
            context = StudyContext(plan, pool)
            table = compute_feature_importance(context, options)
            save_study_charts(plan, "importance", options, build_importance_charts(context, table))
        return _build_data_frame(list(table._asdict().items()))

    def plot_predictions(self) -> Any:
        """Return a matplotlib figure of ROC, precision-recall and calibration, or of a regression's fit."""
        from hpcval.batch.analysis.prediction_charts import build_prediction_charts
        from hpcval.batch.output.report.chart_figures import draw_charts

        with self._open_pool() as pool:
            scores = load_or_compute_oof_scores(self._results, pool)
        if not (charts := build_prediction_charts(self._results, self._results.selected_index or 0, scores)):
            raise InputError("the selected model has no class scores to plot; choose a model that gives them")
        return draw_charts(*charts)

    def write_report(self, path: PathLike) -> None:
        """Write the page of `hpcval report`, after computing any class scores that its plots lack."""
        from hpcval.batch.output.report.html_report import write_report

        if self._results.has_final_selection:
            with self._open_pool() as pool:
                load_or_compute_oof_scores(self._results, pool)
        write_report(self._results, Path(path))

    def predict(self, x: Any, *, force: bool = False) -> Array:
        """Return the final model's predictions for `x`; see `Model.predict`."""
        return self._load_model().predict(x, force=force)

    def predict_proba(self, x: Any, *, force: bool = False) -> Array:
        """Like `predict`, but return probabilities of shape (row_count, class_count); see `classes`."""
        return self._load_model().predict_proba(x, force=force)

    def predict_file(self, path: PathLike, output: PathLike | None = None, **options: Any) -> None:
        """Predict the rows or the scene at `path` into files; see `Model.predict_file`."""
        self._load_model().predict_file(path, output, **options)

    def export_model(self, path: PathLike, *, include_rows: bool = False) -> None:
        """Write the final model for `load_model`, and warn if the file discloses training rows."""
        run, labels = self._results.plan.run, self.classes.tolist()
        check_outputs([Path(path)], run.input_paths)
        has_json_labels = all(isinstance(label, str | int | float) for label in labels)
        with self._open_pool() as pool:
            final_model = load_or_fit_final_model(self._results, pool)
        for note in write_model_file(
            Path(path), final_model, include_rows, labels if has_json_labels else None
        ):
            warnings.warn(note, stacklevel=2)

    def test(self) -> dict[str, float | None]:
        """Return the held-out test scores by metric, and record the evaluation in the test-set log."""
        if self._labels is not None and self._results.plan.test_split is None:
            raise InputError('there is no test set; pass `validate` a keyword such as test={"fraction": 0.2}')
        with self._open_pool() as pool:
            evaluation = evaluate_test_set(self._results, pool)
        self._results = replace(self._results)  # Drops the cached test-set log.
        return evaluation.scores

    def _open_pool(self) -> AbstractContextManager[Pool]:
        resources = self._results.plan.run.config.resources
        return open_thread_pool(resources.threads, resources.memory)

    def _load_model(self) -> Model:
        with self._open_pool() as pool:
            final_model = load_or_fit_final_model(self._results, pool)
        return Model(final_model, self.classes, self._results.plan.run.config.resources, self._results)

    def _build_row(self, candidate_index: int) -> Row:
        candidate, table = self._results.plan.candidates[candidate_index], self._results.table
        train, validation, se = (
            float(column[candidate_index]) for column in (table.train, table.validation, table.se)
        )
        converged, folds = (
            bool(table.converged[candidate_index]),
            tuple(table.fold_scores[candidate_index].tolist()),
        )
        return Row(
            candidate.family_name,
            dict(candidate.params),
            dict(candidate.preprocess),
            train,
            validation,
            se,
            converged,
            folds,
            candidate.label,
        )


def _restore_outcome(state: OutcomeState, labels: Array | None) -> Outcome:
    return Outcome(restore_results(state), labels, owns_store=bool(state.store_files))


def _build_data_frame(columns: Sequence[tuple[str, Any]]) -> Any:
    """Names may repeat, as when a class is called "target"."""
    pandas = import_optional("pandas", "tables", "a data frame")
    frame = pandas.DataFrame({index: values for index, (_, values) in enumerate(columns)})
    return frame.set_axis([name for name, _ in columns], axis="columns")
