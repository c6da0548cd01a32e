"""The Submit page: edit the Slurm request and job script, then submit it or start a detached local job."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.widgets import Static

from hpcval.batch.benchmark.workload import load_workload
from hpcval.batch.config.editor import RunFileEditor
from hpcval.batch.config.errors import ConfigError, ConfigIssue
from hpcval.batch.config.slurm_section import SlurmSection
from hpcval.batch.config.slurm_units import format_time_limit
from hpcval.batch.jobs import control
from hpcval.batch.jobs.slurm import job_spec
from hpcval.batch.jobs.slurm.client import SlurmError, has_slurm
from hpcval.batch.jobs.slurm.defaults import merge_defaults
from hpcval.batch.jobs.slurm.partitions import Partition, query_partitions
from hpcval.engine.errors import InputError
from hpcval.tui.forms.fields import FormField, iter_section_fields
from hpcval.tui.forms.form import Form
from hpcval.tui.forms.plan_panel import describe_remaining_time
from hpcval.tui.pages.editor_base import EditorPage
from hpcval.tui.state.plan_preview import PlanPreview
from hpcval.tui.theme import ERROR, MUTED
from hpcval.tui.widgets.dialogs import ConfirmDialog
from hpcval.tui.widgets.text_inputs import TextEditor
from hpcval.tui.widgets.virtual_table import TableColumn, TableRow, VirtualTable

NO_SLURM_MESSAGE = "Slurm is not available: sbatch is not on the PATH. Press h to run on this host."
LIMIT_TITLES = ("Time limit", "Nodes", "CPUs/node", "MB/node", "Idle CPUs")
PARTITION_COLUMNS = [
    TableColumn("Partition", min_width=9),
    TableColumn("State"),
    *(TableColumn(title, align_right=True) for title in LIMIT_TITLES),
]


class SubmitPage(EditorPage):
    NAME = "submit"
    HELP = (
        "The request is the [slurm] table of the run file. Omitted values, shown in (parentheses), come from "
        "the site defaults and the resource estimate. The script is generated from the request until you "
        "edit it. Submitting and running on this host both save the run file, and compute only the fits "
        "that are not in the store."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "submit_job", "submit", tooltip="Submit the script to Slurm; asks first"),
        Binding("h", "run_locally", "run here", tooltip="Run on this host, detached from the terminal"),
        Binding("e", "focus_script(True)", "edit script", tooltip="View or edit the job script"),
        Binding("escape", "focus_script(False)", "back"),
        Binding("U", "revert_script", show=False, tooltip="Discard the edits to the script"),
        Binding("u", "undo_edit", show=False, tooltip="Undo the last edit to the request"),
        Binding("w,ctrl+s", "save_file", show=False, tooltip="Save the run file without submitting"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.estimate_label = Static(id="estimate")
        self.script_area = TextEditor(id="script")
        self.partition_table = VirtualTable("partitions", "Querying Slurm…")
        self.available_partitions: Sequence[Partition] = ()
        self.slurm_spec: job_spec.SlurmJobSpec | None = None

    def compose_body(self) -> ComposeResult:
        self.partition_table.add_class("panel").border_title = "Partitions"
        self.form.add_class("panel").border_title = "Request"
        self.script_area.add_class("panel").border_title = "Script"
        self.partition_table.can_focus = False
        self.script_area.soft_wrap = False
        yield self.estimate_label
        yield Container(
            Vertical(self.partition_table, self.form, id="request"), self.script_area, id="submit"
        )

    @property
    def is_local_only(self) -> bool:
        return self.has_class("no-slurm")

    @property
    def is_script_edited(self) -> bool:
        return self.slurm_spec is not None and self.script_area.text != self.slurm_spec.script

    def reset_content(self) -> None:
        super().reset_content()
        if self.is_wide:
            self.form.expanded_keys.add(("slurm",))
        self._set_slurm_spec(None)
        self.estimate_label.update(Text(self.unavailable_message or "Checking the run…", MUTED))

    def load_content(self) -> None:
        super().load_content()
        self.action_focus_script(False)
        self.fetch_latest(
            "partitions", _try_query_partitions, self._show_partitions, self.partition_table.show_placeholder
        )

    def _show_partitions(self, available_partitions: Sequence[Partition] | None) -> None:
        self.available_partitions = available_partitions or ()
        self.set_class(available_partitions is None, "no-slurm")
        rows = [_format_partition_row(partition) for partition in self.available_partitions]
        self.partition_table.set_rows(PARTITION_COLUMNS, rows, NO_SLURM_MESSAGE)
        self.refresh_bindings()
        if self.editor:
            self.handle_text_change(self.editor)

    def build_fields(self, content: dict[str, Any]) -> list[FormField]:
        defaults = self.slurm_spec.request.model_dump() if self.slurm_spec else {}
        if not defaults.get("partition"):
            default_names = (
                partition.name for partition in self.available_partitions if partition.is_default
            )
            defaults["partition"] = next(default_names, None)
        partition_names = tuple(partition.name for partition in self.available_partitions)
        fields = [FormField(("slurm",), "Slurm", is_heading=True)]
        for field in iter_section_fields(SlurmSection, ("slurm",), content.get("slurm")):
            choices = partition_names if field.label == "partition" else ()
            fields.append(replace(field, default=defaults.get(field.label), choices=choices))
        return fields

    def handle_text_change(self, editor: RunFileEditor) -> None:
        self.set_equivalent_command("submit", self.run_argument, *(["--here"] if self.is_local_only else []))
        self.validate_text(editor)

    def handle_validation(self, issues: list[ConfigIssue]) -> None:
        if issues:
            self._set_slurm_spec(None)
            hint = "" if issues[0].key[:1] == ("slurm",) else " (press F4 to fix it)"
            self.estimate_label.update(Text(f"! {issues[0]}{hint}", ERROR))
        self.update_form(issues)

    def show_plan_preview(self, plan_preview: PlanPreview) -> None:
        workload = plan_preview.workload

        def prepare_request() -> tuple[job_spec.SlurmJobSpec, RunFileEditor] | list[ConfigIssue]:
            """Return the job specification and its autosaved script, or the errors in the request."""
            try:
                slurm_spec = job_spec.build_job_spec(
                    workload,
                    merge_defaults(workload.run),
                    plan_preview.estimate,
                    self.available_partitions,
                    is_preview=True,
                )
            except ConfigError as error:
                return error.issues
            return slurm_spec, RunFileEditor.resume(_get_script_path(slurm_spec))

        def show_request(outcome: tuple[job_spec.SlurmJobSpec, RunFileEditor] | list[ConfigIssue]) -> None:
            if isinstance(outcome, list):
                self.handle_validation(outcome)
            else:
                slurm_spec, autosaved = outcome
                self._set_slurm_spec(
                    slurm_spec, autosaved.text if autosaved.base_stamp == workload.key else None
                )

        def show_failure(message: str) -> None:
            self.handle_validation([ConfigIssue(("slurm",), message)])

        summary = f": {workload.evaluation_count:,} fits; {describe_remaining_time(plan_preview)}"
        self.estimate_label.update(Text.assemble((workload.run.name, "bold"), summary))
        if not self.is_local_only:
            self.fetch_latest("request", prepare_request, show_request, show_failure)

    def _set_slurm_spec(
        self, slurm_spec: job_spec.SlurmJobSpec | None, edited_script: str | None = None
    ) -> None:
        """Display the script of `slurm_spec`, or an edited script if there is one for the same plan."""
        if (
            self.is_script_edited
            and self.slurm_spec
            and slurm_spec
            and slurm_spec.workload.key == self.slurm_spec.workload.key
        ):
            edited_script = self.script_area.text
        self.slurm_spec = slurm_spec
        self.script_area.sync_text(edited_script or (slurm_spec.script if slurm_spec else ""))
        self._update_script_title()
        self.update_form(self.issues)

    def _update_script_title(self) -> None:
        self.script_area.border_title = "Script (edited; U reverts)" if self.is_script_edited else "Script"

    def on_text_area_changed(self) -> None:
        if slurm_spec := self.slurm_spec:
            self._update_script_title()
            script = RunFileEditor(
                _get_script_path(slurm_spec), self.script_area.text, slurm_spec.workload.key
            )
            self.schedule_autosave(
                script.path, script.save_draft if self.is_script_edited else script.discard_draft
            )

    @on(Form.Edited)
    def _warn_script_regenerated(self, event: Form.Edited) -> None:
        if event.is_final and self.is_script_edited:
            self.notify(
                "The script was regenerated for the new request; press u to restore your edited script."
            )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "focus_script":
            return not self.is_local_only and parameters[0] != self.script_area.has_focus
        return not (action == "submit_job" and self.is_local_only)

    def action_focus_script(self, focused: bool) -> None:
        self.set_focus(self.script_area if focused else self.form.field_table)

    def on_descendant_focus(self) -> None:
        self.set_class(self.script_area.has_focus, "script-focused")

    def action_revert_script(self) -> None:
        self.script_area.load_text(self.slurm_spec.script if self.slurm_spec else "")

    def action_run_locally(self) -> None:
        def start_detached(path: Path) -> None:
            command = "submit", self.run_argument, "--here"
            self.run_operation(
                lambda: control.start_local_job(load_workload(path, save=True)),
                self._show_jobs_page,
                *command,
            )

        if editor := self.editor:
            self.save_file(partial(start_detached, editor.path))

    def action_submit_job(self) -> None:
        slurm_spec, script = self.slurm_spec, self.script_area.text
        if slurm_spec is None or self.editor is None or slurm_spec.workload.run.text != self.editor.text:
            self.notify("Fix the error first." if self.issues else "The script is not ready yet.")
            return

        def start_submission() -> None:
            self.run_operation(partial(_submit_with_script, slurm_spec, script), self._show_jobs_page)

        message = (
            "This submits your edited script." if self.is_script_edited else f"{slurm_spec.resource_summary}."
        )
        dialog = ConfirmDialog(f"Submit {slurm_spec.workload.run.name}?", message)
        self.open_dialog(dialog, lambda _: self.save_file(start_submission))

    async def _show_jobs_page(self, _: object) -> None:
        await self.host.action_show_page("jobs")


def _submit_with_script(slurm_spec: job_spec.SlurmJobSpec, script: str) -> None:
    """Submit `script` if the saved run file still gives the plan of `slurm_spec`, and delete its autosave."""
    workload = load_workload(slurm_spec.workload.run.path, save=True)
    if workload.key != slurm_spec.workload.key:
        raise InputError(
            "The run file or its data has changed since the script was generated; reopen Submit."
        )
    control.submit_job(*job_spec.finalize_preview(replace(slurm_spec, workload=workload), script))
    RunFileEditor(_get_script_path(slurm_spec), "", "").discard_draft()


def _get_script_path(slurm_spec: job_spec.SlurmJobSpec) -> Path:
    return slurm_spec.workload.run.path.with_suffix(".sh")


def _try_query_partitions() -> list[Partition] | None:
    """Return the cluster's partitions, or None if Slurm is not installed."""
    try:
        return query_partitions() if has_slurm() else None
    except SlurmError as error:
        raise InputError(f"Slurm is not responding: {error}") from None


def _format_partition_row(partition: Partition) -> TableRow:
    limits = (
        partition.max_node_count,
        partition.max_cpus_per_node,
        partition.max_memory_megabytes,
        partition.idle_cpu_count,
    )
    return [
        f"{partition.name} (default)" if partition.is_default else partition.name,
        partition.state,
        format_time_limit(partition.max_time_seconds) if partition.max_time_seconds else "none",
        *(f"{limit:,}" for limit in limits),
    ]
