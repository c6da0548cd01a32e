"""Commands that list, remove and verify the contents of a store."""

from pathlib import Path
from typing import Annotated

import typer

from hpcval.commands.options import StoreOption

app = typer.Typer()


@app.command("runs")
def list_runs(store: StoreOption = None) -> None:
    """List the runs in a store and their disk usage."""
    from hpcval.batch.jobs.listing import format_usage_table
    from hpcval.batch.jobs.lookup import resolve_stores

    tables = ["\n".join(format_usage_table(path)) for path in resolve_stores(store)]
    print("\n\n".join(tables) or "There is no store here; name one with --store.")


@app.command("remove")
def remove_from_store(
    run: Annotated[str | None, typer.Argument(help="A run file or a run name.", show_default=False)] = None,
    store: StoreOption = None,
    leftovers: Annotated[
        bool, typer.Option("--leftovers", help="Remove old checkpoints, studies and temporary files instead.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Remove even if a job may be active, or a run starts from it.")
    ] = False,
) -> None:
    """Remove a run's results, models, study charts and logs. The run file and the test-set log remain."""
    from rich.filesize import decimal

    from hpcval.batch.jobs.control import check_run_is_idle
    from hpcval.batch.jobs.lookup import read_store_path, resolve_run, resolve_stores
    from hpcval.batch.results.cleanup import check_no_dependent_runs, remove_orphans, remove_run
    from hpcval.batch.store.layout import list_run_names
    from hpcval.batch.store.run_identity import separate_format_1_runs

    if leftovers == bool(run):
        raise typer.BadParameter("name a run, or give --leftovers")
    if run:
        if (run_file := Path(run)).is_file():
            separate_format_1_runs(store or read_store_path(run_file), run_file.stem)
        affected_runs = [resolve_run(run, store)]
        if not force:
            check_no_dependent_runs(*affected_runs[0])
        description = repr(affected_runs[0][1])
    else:
        affected_runs = [(path, name) for path in resolve_stores(store) for name in list_run_names(path)]
        description = "the leftovers"
    if not yes:
        typer.confirm(f"Remove {description} permanently?", abort=True, err=True)
    if not force:
        for run_store, run_name in affected_runs:
            check_run_is_idle(run_store, run_name)
    freed_bytes = remove_run(*affected_runs[0]) if run else sum(map(remove_orphans, resolve_stores(store)))
    print(f"Freed {decimal(freed_bytes)}.")


@app.command("verify")
def verify_stores(
    store: StoreOption = None,
    remove_damaged: Annotated[
        bool,
        typer.Option("--remove-damaged", help="Remove the damaged files, except the records of test sets."),
    ] = False,
) -> None:
    """Check every file of a store against its checksums. Exits with 2 if one is damaged."""
    from hpcval.batch.jobs.lookup import resolve_stores
    from hpcval.batch.jobs.verification import remove_damaged_files, verify_store
    from hpcval.engine.errors import InputError
    from hpcval.engine.text import format_count

    if not (stores := resolve_stores(store)):
        raise InputError("there is no store here; name one with --store")
    damaged_files = []
    for verification in map(verify_store, stores):
        for path in remove_damaged_files(verification) if remove_damaged else ():
            print(f"Removed {path}.")
        print(verification, flush=True)
        damaged_files += verification.damaged_files
    if damaged_files:
        first_file, count_text = damaged_files[0], format_count(len(damaged_files), "damaged file")
        raise InputError(f"found {count_text}; the first is {first_file.path}: {first_file.hint}")
