"""The Typer application, assembled from the command groups."""

from typing import Annotated

import typer

from hpcval.commands import benchmark, cluster, data, libsvm, model, results, run, store, study
from hpcval.version import VERSION

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (run, benchmark, results, model, cluster, store):
    app.add_typer(group.app)
for group in (run, benchmark, results, model, cluster, store, data, study, libsvm):
    for command in group.app.registered_commands:  # By default, --help truncates the summary to one line.
        command.short_help = (command.callback.__doc__ or "").partition("\n")[0]
app.add_typer(data.app, name="data")
app.add_typer(study.app, name="study")
app.add_typer(libsvm.app, name="libsvm")


@app.callback(invoke_without_command=True)
def handle_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Select a model and its regularisation by cross-validation. With no command, opens the TUI."""
    if version:
        print(f"hpcval {VERSION}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from hpcval.tui.app import open_tui

        open_tui()
