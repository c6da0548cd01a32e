"""Write one member of a benchmark as an ordinary run file."""

from pathlib import Path

from hpcval.batch.benchmark.definition import Member
from hpcval.batch.config.editor import RunFileEditor
from hpcval.engine.errors import InputError


def write_member_run_file(member: Member, path: Path) -> None:
    """Create `path`. It shares the benchmark's store, and so its predictions, model and test-set log."""
    run = member.plan.run
    if path.suffix != ".toml" or path.parent.resolve() != run.directory.resolve():
        raise InputError(
            f"{path}: must be a .toml file in {run.directory.resolve()}, since the paths in it are relative"
        )
    editor = RunFileEditor(path, run.text, "")
    for table_name, defaults in member.plan.split_defaults.items():
        if "buffer" in defaults:  # It may be that of another method's window.
            editor.set((table_name, "buffer"), defaults["buffer"])
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(editor.text)
    except OSError as error:
        raise InputError(f"{path}: cannot be created: {error.strerror}; choose another name") from None
