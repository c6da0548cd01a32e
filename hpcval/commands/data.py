"""`hpcval data`: manage the store's datasets, and preview a file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpcval.commands.options import COMMAND_LINE, DEFAULT_STORE
from hpcval.engine.errors import InputError

if TYPE_CHECKING:
    from hpcval.batch.config.data_section import DataSection

app = typer.Typer(help="Import, list, show and remove datasets.", no_args_is_help=True, rich_markup_mode=None)

StoreOption = Annotated[Path, typer.Option(help="The store's directory.")]
TargetOption = Annotated[str | None, typer.Option(help="The column, variable or attribute to predict.")]
LabelsOption = Annotated[
    str | None, typer.Option(help="A scene's ground-truth map, polygons or points; or a file of targets.")
]
TaskOption = Annotated[str | None, typer.Option(help="classification or regression.")]
KeysOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Any other key of [data], such as groups=speaker; repeatable."
    ),
]


@app.command("import")
def import_file(
    files: Annotated[list[str], typer.Argument(help="The data file, or a scene's band files.")],
    name: Annotated[str | None, typer.Option(help="Its name in the store; by default the file's.")] = None,
    target: TargetOption = None,
    labels: LabelsOption = None,
    task: TaskOption = None,
    keys: KeysOption = None,
    replace: Annotated[bool, typer.Option("--replace", help="Reuse a name that other data has.")] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Read a file into the store. A run file can then give `name` in place of `path`."""
    from hpcval.batch.data.catalog import derive_dataset_name
    from hpcval.batch.data.loading import import_dataset
    from hpcval.batch.data.preview import preview_dataset
    from hpcval.batch.output.terminal.dataset import print_dataset_preview

    name = name or derive_dataset_name(Path(files[0]))
    section = build_data_section(keys, path=files, target=target, labels=labels, task=task)
    with explain_key_options():
        dataset = import_dataset(section, Path(), store, name, replace)
    print_dataset_preview(preview_dataset(dataset, max_columns=0))
    print(f'Imported as {name}. Use it with name = "{name}" under [data].')


@app.command("list")
def print_datasets(store: StoreOption = DEFAULT_STORE) -> None:
    """List the store's datasets, and the runs that use them."""
    from hpcval.batch.data.catalog import list_datasets
    from hpcval.batch.experiment.pinned_plans import find_dataset_users
    from hpcval.batch.output.terminal.dataset import print_dataset_catalog

    print_dataset_catalog(list_datasets(store), find_dataset_users(store), store)


@app.command("show")
def show_dataset(
    names: Annotated[
        list[str],
        typer.Argument(help="A data file, a scene's band files, a run file, or a dataset's name or key."),
    ],
    target: TargetOption = None,
    labels: LabelsOption = None,
    task: TaskOption = None,
    keys: KeysOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Show how data is read: its size, columns, classes and missing values. Writes nothing."""
    from hpcval.batch.benchmark.workload import parse_run_file
    from hpcval.batch.config.run_file import Run, read_run_file
    from hpcval.batch.data import catalog
    from hpcval.batch.data.preview import preview_data
    from hpcval.batch.output.terminal.dataset import print_dataset_preview

    data, has_read_options = names[0], bool(target or labels or task or keys or names[1:])
    if not has_read_options and data.lower().endswith(".toml"):
        file = parse_run_file(read_run_file(Path(data)), Path(data))
        for run in [file] if isinstance(file, Run) else [entry.run for entry in file.datasets]:
            print_dataset_preview(preview_data(run.config.data, run.directory, run.store))
    elif not has_read_options and not Path(data).is_file() and (dataset := catalog.find_dataset(store, data)):
        print_dataset_preview(preview_data(dataset))
    else:
        section = build_data_section(keys, path=names, target=target, labels=labels, task=task)
        with explain_key_options():
            print_dataset_preview(preview_data(section, Path(), store))


@app.command("remove")
def remove_dataset(
    dataset: Annotated[str, typer.Argument(help="A dataset's name, or the start of its key.")],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Remove a dataset that no run uses. Its source file is not touched."""
    from hpcval.batch.data import catalog
    from hpcval.batch.experiment.pinned_plans import find_dataset_users

    catalog.remove_dataset(store, dataset, find_dataset_users(store))
    print(f"Removed {dataset}.")


def build_data_section(
    keys: list[str] | None, target: str | None, path: list[str], **options: str | None
) -> DataSection:
    from hpcval.batch.config.data_section import DataSection
    from hpcval.batch.config.section_validation import validate_section

    values: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    values = {"path": path[0] if len(path) == 1 else path, **values}
    if target is not None:
        values["target"] = int(target) if target.removeprefix("-").isdecimal() else target
    for key, _, text in (item.partition("=") for item in keys or ()):
        value, field = _parse_value(text), DataSection.model_fields.get(key.strip())
        takes_only_text = field is not None and field.annotation in (str, str | None)
        values[key.strip()] = text if takes_only_text and not isinstance(value, str) else value
    return validate_section(DataSection, values, COMMAND_LINE)


@contextmanager
def explain_key_options() -> Iterator[None]:
    """Add the command-line syntax to an error that names a key of [data], since there is no run file yet."""
    from hpcval.batch.config.data_section import DataSection

    try:
        yield
    except InputError as error:
        names = re.findall(r"(\w+)(?:`| = )", str(error))
        if not (keys := [name for name in names if name in DataSection.model_fields and name != "path"]):
            raise
        if keys[0] in ("target", "labels", "task"):
            hint = f"`{keys[0]}` is --{keys[0]}"
        else:
            hint = """a key is given as in --set groups=patient or --set 'ignore=["name"]'"""
        raise InputError(f"{error}\nOn the command line, {hint}") from error


def _parse_value(text: str) -> Any:
    """Parse `text` as a TOML value; if it is none, return it as a string."""
    import tomllib

    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
