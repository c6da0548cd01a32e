"""The output of `hpcval report`: a self-contained HTML page, and optionally its plots as files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcval.batch.analysis.coefficients import has_final_coefficients, load_final_coefficients
from hpcval.batch.analysis.fold_aggregation import pool_confusion_matrix
from hpcval.batch.analysis.formatting import format_score, get_row_noun
from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.batch.analysis.ranking import find_top_candidates
from hpcval.batch.analysis.selection import SelectionSummary, summarize_selection
from hpcval.batch.common.provenance import get_timestamp
from hpcval.batch.output.candidate_table import assign_markers, build_candidate_table, format_marker_legend
from hpcval.batch.output.coefficient_table import COEFFICIENT_TABLE_CAPTION, build_coefficient_table
from hpcval.batch.output.confusion_tables import (
    build_class_score_table,
    describe_accuracy,
    get_test_confusion_matrix,
)
from hpcval.batch.output.report.methods_paragraph import format_methods_paragraph
from hpcval.batch.output.report.page import check_report_path, encode_plot, render_page, write_page
from hpcval.batch.output.report.report_plots import ReportPlot, iter_report_plots
from hpcval.batch.output.report.scene_images import SceneSection, build_scene_section
from hpcval.batch.output.selection_text import (
    describe_outcome,
    format_confidence_interval,
    format_run_heading,
)
from hpcval.batch.output.test_set_text import build_test_set_log_table, format_test_interval
from hpcval.batch.results.run_results import Results
from hpcval.batch.store import hdf5
from hpcval.batch.store.layout import get_model_path
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix
from hpcval.version import VERSION

TOP_CANDIDATE_COUNT = 12
MAX_TABLE_ROWS = 2000


def write_report(results: Results, path: Path, image_formats: Sequence[str] = ()) -> list[Path]:
    """Write the page and its plots, as `write_page` does."""
    check_report_path(path)
    summary = summarize_selection(results)
    plots = list(iter_report_plots(summary)) if summary else []
    scene = build_scene_section(results)
    plots += scene.plots
    return write_page(_render_html(results, summary, plots, scene), path, plots, image_formats)


def _render_html(
    results: Results, summary: SelectionSummary | None, plots: Sequence[ReportPlot], scene: SceneSection
) -> str:
    plan = results.plan
    plots_by_section = defaultdict(list)
    for plot in plots:
        plots_by_section[plot.section].append(encode_plot(plot))
    top_table, full_table = (
        build_candidate_table(results, summary, find_top_candidates(results, count), compact=True)
        for count in (TOP_CANDIDATE_COUNT, MAX_TABLE_ROWS)
    )
    validation_confusion = pool_confusion_matrix(results, summary.selected_index) if summary else None
    return render_page(
        "report.html.j2",
        run_name=plan.run.name,
        run_file_text=plan.run.text,
        heading=format_run_heading(results),
        is_complete=results.is_complete,
        has_repeats=plan.run.config.validation.repeats > 1,
        selected_name=summary.format_candidate_name(summary.selected_index) if summary else "",
        headline_scores=_collect_headline_scores(summary) if summary else [],
        outcome_sentences=describe_outcome(results, summary),
        diagnostics=summary.diagnostics if summary else [],
        plan_warnings=collect_plan_warnings(plan),
        candidate_count=len(plan.candidates),
        top_table=top_table,
        full_table=full_table,
        marker_legend=format_marker_legend(assign_markers(results, summary)),
        plots_by_section=plots_by_section,
        scene=scene,
        coefficients=_build_coefficient_section(results),
        validation_classes=_build_class_section(results, validation_confusion),
        test_classes=_build_class_section(results, get_test_confusion_matrix(results.test_evaluation)),
        test_set_log=build_test_set_log_table(results, results.test_log),
        methods_paragraph=format_methods_paragraph(summary) if summary and results.is_complete else "",
        provenance=_collect_provenance_fields(results),
    )


def _build_coefficient_section(results: Results) -> dict[str, Any] | None:
    if not has_final_coefficients(results):
        return None
    table = build_coefficient_table(load_final_coefficients(results))
    return {
        "caption": COEFFICIENT_TABLE_CAPTION,
        "table": replace(table, rows=table.rows[:MAX_TABLE_ROWS]),
        "term_count": len(table.rows),
    }


def _build_class_section(results: Results, confusion: ConfusionMatrix | None) -> dict[str, Any] | None:
    if confusion is None:
        return None
    is_scene = results.plan.dataset.schema.is_scene
    return {
        "caption": describe_accuracy(confusion, is_scene),
        "table": build_class_score_table(confusion, is_scene),
    }


def _collect_headline_scores(summary: SelectionSummary) -> list[tuple[str, str, str]]:
    """Return a `(title, formatted_score, note)` triple for each tile at the top of the report."""
    results, table, metric = summary.results, summary.results.table, summary.results.plan.metric
    tiles = []

    def add_tile(title: str, score: float | None, note: str) -> None:
        tiles.append((title, format_score(metric, score), note))

    add_tile(
        f"Validation {metric.title}",
        table.validation[summary.selected_index],
        f"standard error {format_score(metric, table.se[summary.selected_index])}",
    )
    if estimate := summary.estimate:
        add_tile("Bias-corrected estimate", estimate.value, format_confidence_interval(results, estimate))
    if nested := results.nested_estimate:
        add_tile("Nested estimate", nested.score, format_confidence_interval(results, nested))
    if test_evaluation := results.test_evaluation:
        add_tile(
            f"Test {metric.title}",
            test_evaluation.scores.get(metric.name),
            f"on {test_evaluation.row_count:,} {get_row_noun(results.plan)}s"
            f"{format_test_interval(results, test_evaluation)}",
        )
    add_tile("Constant model", summary.baseline_score, "baseline that ignores the features")
    return tiles


def _collect_provenance_fields(results: Results) -> dict[str, str]:
    plan = results.plan
    fields = {
        "Report": f"{get_timestamp()}, hpcval {VERSION}",
        "Data": f"{plan.dataset.file_name} (key {plan.dataset.key})",
        "Rows and splits": f"key {plan.spec.key}, seed {plan.run.config.seed}",
    }
    if results.has_final_model:
        record = hdf5.read_record(
            get_model_path(plan.run.store, results.final_model_key), with_arrays=False
        ).metadata["provenance"]
        fields["Final model"] = f"key {results.final_model_key}"
        fields["Fitted"] = f"{record['time']} by {record['user']} on {record['host']} ({record['machine']})"
        if record["job"]:
            fields["Fitted"] += f", job {record['job']}"
        fields["Software"] = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return fields
