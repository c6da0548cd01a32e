"""A panel with the validation errors of a run file, or else its folds, fit count and estimated time."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from rich.console import Group
from rich.text import Text

from hpcval.batch.config.errors import ConfigIssue
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.output.plan_summary import describe_data, describe_fit_count
from hpcval.batch.runner.resource_estimate import format_duration
from hpcval.batch.runner.run_maps import render_run_folds
from hpcval.engine.text import format_count
from hpcval.tui.forms.split_diagram import render_split_diagram
from hpcval.tui.state.plan_preview import PlanPreview
from hpcval.tui.theme import ERROR, MUTED, WARNING
from hpcval.tui.widgets.canvas import Canvas
from hpcval.tui.widgets.scene_map import render_scene_map

MIN_DETAILED_HEIGHT = 12
MAX_DIAGRAM_HEIGHT = 13
MAX_MAPPED_FOLDS = 20


class PlanPanel(Canvas):
    def show_placeholder(self, message: str) -> None:
        self.border_title = self.border_subtitle = ""
        self.show_text(message, MUTED)

    def show_issues(self, issues: Sequence[ConfigIssue]) -> None:
        self.border_title = format_count(len(issues), "error")
        self.border_subtitle = "press ! to go to the first"
        self.show_text("\n".join(f"! {issue}" for issue in issues), ERROR)

    def show_preview(self, plan_preview: PlanPreview, use_letters: bool) -> None:
        plan, workload = plan_preview.plan, plan_preview.workload
        candidates_text = format_count(len(workload.candidates), "candidate")
        fits_text = (
            describe_fit_count(plan) if plan is workload else format_count(workload.evaluation_count, "fit")
        )
        self.border_title = f"{candidates_text}, {fits_text}; {describe_remaining_time(plan_preview)}"
        self.border_subtitle = Text(describe_data(plan))
        has_map = _has_spatial_folds(plan)
        self.set_class(has_map, "has-map")
        self.set_renderer(
            partial(_render_fold_map, plan_preview, use_letters)
            if has_map
            else partial(_render_plan, plan_preview)
        )


def describe_remaining_time(plan_preview: PlanPreview) -> str:
    estimate = plan_preview.estimate
    if not estimate.fit_count:
        return "all are done"
    qualifier = "about" if estimate.is_measured else "very roughly"
    duration = f"{qualifier} {format_duration(estimate.predict_seconds(1))} on one core"
    if estimate.fit_count == plan_preview.workload.evaluation_count:
        return duration
    return f"{estimate.fit_count:,} remaining, {duration}"


def _has_spatial_folds(plan: Plan) -> bool:
    """Whether the rows have positions, and few enough folds for each to have a colour."""
    fold_count = np.count_nonzero(plan.splits.repeat_indices == plan.splits.repeat_indices[0])
    is_spatial = plan.dataset.schema.is_scene or plan.group_kind == "block"
    return is_spatial and bool(fold_count <= MAX_MAPPED_FOLDS)


def _render_fold_map(plan_preview: PlanPreview, use_letters: bool, width: int, height: int) -> Group:
    scheme, warnings = plan_preview.scheme_description, plan_preview.warnings
    heading = Text(scheme[0].upper() + scheme[1:])
    if warnings:
        heading.append(f"; {format_count(len(warnings), 'note')} below (tab)", WARNING)
    fold_map = render_scene_map(render_run_folds(plan_preview.plan), use_letters, width, height, [heading])
    notes = (Text.assemble(("Note: ", WARNING), warning) for warning in warnings)
    return Group(fold_map, *notes, Text(str(plan_preview.estimate), MUTED))


def _render_plan(plan_preview: PlanPreview, width: int, height: int) -> Text:
    scheme, warnings = plan_preview.scheme_description, plan_preview.warnings
    heading = Text(scheme[0].upper() + scheme[1:])
    parts = [heading, render_split_diagram(plan_preview.plan, width, min(height - 1, MAX_DIAGRAM_HEIGHT))]
    parts += [Text.assemble(("Note: ", WARNING), warning) for warning in warnings]
    if height >= MIN_DETAILED_HEIGHT:
        return Text("\n\n").join([*parts, Text(str(plan_preview.estimate), MUTED)])
    if warnings:
        heading.append(f"; {format_count(len(warnings), 'note')} below (tab)", WARNING)
    return Text("\n").join(parts)
