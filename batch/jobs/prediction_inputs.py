"""Snapshots of the input files of `predict` jobs."""

import json
import shutil
from pathlib import Path

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.data.formats.file_lists import MANIFEST_NAME, InputPaths, find_source, list_relative_names
from hpcval.batch.store import hdf5
from hpcval.batch.store.layout import get_prediction_inputs_directory, get_run_directory
from hpcval.engine.errors import InputError


def pin_prediction_input(store: Path, run_name: str, input_paths: InputPaths, save: bool) -> Path:
    """Return the absolute path of the store's copy of `input_paths`, keeping any `:variable` suffix.

    If `save` is true, also copy the files and their sidecar files there. Several files keep their relative
    paths, and the result is then a manifest that lists them.
    """
    source = find_source(input_paths)
    inputs_directory = get_prediction_inputs_directory(get_run_directory(store, run_name))
    directory = (inputs_directory / hash_values(source.compute_fingerprint())).resolve()
    paths = source.list_files()
    name_by_path = dict(zip(paths, list_relative_names(paths), strict=True))
    names = [
        name_by_path[member.path] + (f":{member.variable_name}" if member.variable_name else "")
        for member in source.members
    ]
    needs_manifest = len(names) > 1 or Path(names[0]).parent != Path()
    if save:
        for path, name in name_by_path.items():
            with hdf5.write_store_file(directory / name) as temporary_path:
                shutil.copyfile(path, temporary_path)
        if needs_manifest:
            with hdf5.write_store_file(directory / MANIFEST_NAME) as temporary_path:
                temporary_path.write_text(json.dumps(names))
    return directory / (MANIFEST_NAME if needs_manifest else names[0])


def verify_prediction_input(path: Path) -> None:
    """Raise DamagedFileError if the store's copy at `path` differs from the hash that names its directory."""
    try:
        is_intact = hash_values(find_source(path).compute_fingerprint()) == path.parent.name
    except InputError:
        is_intact = False
    if not is_intact:
        raise hdf5.DamagedFileError(path, "it differs from the submitted file", "submit the job again")
