"""Create run files."""

from pathlib import Path

from hpcval.engine.errors import InputError


def create_run_file(directory: Path, name: str, text: str) -> Path:
    """Write `text` to `directory/name.toml` and return the path. Never overwrite an existing file."""
    name = name.removesuffix(".toml")
    if not name or name[0] in ".-" or "/" in name or not name.isprintable():
        raise InputError(f"{name!r} is not a valid run name; begin with a letter or digit, and use no slash")
    path = directory / f"{name}.toml"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} already exists; choose another name") from None
    return path
