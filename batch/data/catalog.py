"""The datasets in a store. A pointer is a small file that holds the key of a dataset.

datasets/KEY.h5            the rows
datasets/sources/HASH.h5   pointer from a file's bytes and read options
datasets/names/NAME.h5     pointer from an import name
datasets/images/KEY/       a scene's cube, and the features computed from it
datasets/unlabelled/KEY/   the dataset's rows for self-training
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.schema import Schema
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError, suggest_name

MIN_KEY_PREFIX_LENGTH = 4
_DATASET_NAME = re.compile(r"\w[\w.+-]{0,63}", re.ASCII)


class CatalogEntry(NamedTuple):
    key: str
    names: tuple[str, ...]
    row_count: int
    schema: Schema
    size_bytes: int
    """The size in the store, excluding a scene's cube."""
    image_key: str
    file_name: str


def get_source_pointer_path(store: Path, *cache_key_parts: Any) -> Path:
    return layout.get_dataset_source_path(store, hash_values(*cache_key_parts))


def get_name_pointer_path(store: Path, name: str) -> Path:
    if not _DATASET_NAME.fullmatch(name):
        raise InputError(f"{name!r} is not a valid dataset name; use up to 64 letters, digits and . _ + -")
    return layout.get_dataset_name_path(store, name)


def open_dataset(store: Path, key: str) -> Dataset:
    try:
        return Dataset.from_record(*hdf5.read_record(layout.get_dataset_path(store, key)))
    except FileNotFoundError:
        raise hdf5.StoreError(
            f"{store}: dataset {key} is missing; run `hpcval batch` again to read it"
        ) from None


def save_dataset(dataset: Dataset, store: Path, pointer_path: Path | None = None) -> Dataset:
    """Write the files that are missing or damaged, each after the files that it refers to."""
    hdf5.create_store(store)
    for image_key, cube in dataset.unsaved_cubes.items():
        if not hdf5.is_intact(cube_path := layout.get_cube_path(store, image_key)):
            hdf5.write_record(cube_path, {}, {"cube": cube})
    for image_key, reference in dataset.unsaved_references.items():
        hdf5.write_record(layout.get_cube_path(store, image_key), reference)
    if not hdf5.is_intact(dataset_path := layout.get_dataset_path(store, dataset.key)):
        hdf5.write_record(dataset_path, dataset.to_record(), dataset.to_arrays())
    if pointer_path is not None:
        hdf5.write_record(pointer_path, dataset.to_pointer_record())
    return replace(dataset, unsaved_cubes={}, unsaved_references={})


def follow_pointer(store: Path, pointer_path: Path) -> Dataset | None:
    """Return the dataset that a pointer refers to, or None if either file is missing."""
    try:
        pointer = hdf5.read_record(pointer_path).metadata
        record, arrays = hdf5.read_record(layout.get_dataset_path(store, pointer["key"]))
    except FileNotFoundError, NotADirectoryError:
        return None
    except hdf5.DamagedFileError as error:
        raise hdf5.DamagedFileError(
            error.path, error.cause, "import the data again with `hpcval data import`"
        ) from error
    return Dataset.from_record(record | pointer, arrays)


def load_cached_dataset(store: Path, pointer_path: Path, save: bool) -> Dataset | None:
    """Like `follow_pointer`, but return None for a damaged file too; with `save`, also for a damaged cube."""
    with hdf5.skip_damaged_file():
        dataset = follow_pointer(store, pointer_path)
        if dataset and dataset.image_key and save:
            hdf5.verify_record(layout.get_cube_path(store, dataset.image_key))
        return dataset
    return None


def load_image_record(image_key: str, store: Path) -> hdf5.Record:
    """Return an image's record: the array "cube", or else metadata that refers to the image's files."""
    try:
        return hdf5.read_record(layout.get_cube_path(store, image_key))
    except FileNotFoundError:
        raise hdf5.StoreError(
            f"{store}: the training scene is missing from the store; run `hpcval batch` again"
        ) from None


def derive_dataset_name(path: Path) -> str:
    """Return the file name as a valid dataset name, without format and compression suffixes."""
    stem = re.sub(r"(\.\w{3,7}|\.h5)?(\.(gz|bz2|xz))?(:.*)?$", "", path.name, count=1)
    stem = re.sub(r"(_?B)?(\[.*\])?\*", "", stem)  # A glob of band files
    return re.sub(r"[^\w.+-]+", "-", stem, flags=re.ASCII).strip(".+-")[:64] or "data"


def read_keys_by_name(store: Path) -> dict[str, str]:
    """Return the key of each imported dataset."""
    paths = hdf5.list_records(layout.get_dataset_names_directory(store))
    return {path.stem: pointer["key"] for path, pointer in hdf5.read_intact_metadata(paths).items()}


def list_datasets(store: Path) -> list[CatalogEntry]:
    """Return an entry for each dataset, named datasets first."""
    keys_by_name, entries = read_keys_by_name(store), []
    paths = hdf5.list_records(layout.get_datasets_directory(store))
    for path, record in hdf5.read_intact_metadata(paths).items():
        entry = CatalogEntry(
            key=path.stem,
            names=tuple(name for name, key in keys_by_name.items() if key == path.stem),
            row_count=record["content"]["shape"][0],
            schema=Schema.from_record(record["schema"]),
            size_bytes=path.stat().st_size,
            image_key=record["content"]["image"],
            file_name=record["origin"],
        )
        entries.append(entry)
    return sorted(entries, key=lambda entry: (not entry.names, entry.names, entry.file_name))


def find_dataset(store: Path, name_or_key: str) -> Dataset | None:
    """Return the dataset with this import name or unique key prefix."""
    if name_or_key in read_keys_by_name(store):
        return follow_pointer(store, get_name_pointer_path(store, name_or_key))
    key = _find_key(store, name_or_key)
    return open_dataset(store, key) if key else None


def build_not_found_error(store: Path, name_or_key: str) -> InputError:
    names = read_keys_by_name(store)
    hint = suggest_name(name_or_key, names) if names else "see `hpcval data list` and `hpcval data import`"
    return InputError(f"{store}: there is no dataset {name_or_key!r}; {hint}")


def remove_dataset(store: Path, name_or_key: str, runs_by_key: Mapping[str, Sequence[str]]) -> None:
    """Remove a dataset that no run in `runs_by_key` uses. If it has other names, remove only this name."""
    keys_by_name = read_keys_by_name(store)
    if not (key := keys_by_name.get(name_or_key) or _find_key(store, name_or_key)):
        raise build_not_found_error(store, name_or_key)
    if run_names := runs_by_key.get(key):
        raise InputError(
            f"{store}: the results of {', '.join(run_names)} need dataset {name_or_key!r}; remove them "
            "first with `hpcval remove`"
        )
    if name_or_key in keys_by_name and list(keys_by_name.values()).count(key) > 1:
        get_name_pointer_path(store, name_or_key).unlink()
        return
    for pointer_path, pointer in hdf5.read_intact_metadata(layout.list_dataset_pointers(store)).items():
        if pointer["key"] == key:
            pointer_path.unlink()
    image_keys = {entry.key: {entry.image_key, entry.schema.image_key} for entry in list_datasets(store)}
    layout.get_dataset_path(store, key).unlink(missing_ok=True)
    if re.fullmatch("[0-9a-f]+", key):
        shutil.rmtree(layout.get_unlabelled_directory(store, key), ignore_errors=True)
    unreferenced_keys = image_keys.pop(key, set()).difference({""}, *image_keys.values())
    for image_key in unreferenced_keys:
        if re.fullmatch("[0-9a-f]+", image_key):
            shutil.rmtree(layout.get_image_directory(store, image_key), ignore_errors=True)


def _find_key(store: Path, prefix: str) -> str | None:
    paths = hdf5.list_records(layout.get_datasets_directory(store))
    keys = [path.stem for path in paths if path.stem.startswith(prefix)]
    return keys[0] if len(keys) == 1 and len(prefix) >= MIN_KEY_PREFIX_LENGTH else None


def save_unlabelled(dataset: Dataset, training: Dataset, store: Path) -> Dataset:
    if not hdf5.is_intact(path := layout.get_unlabelled_path(store, training.key, dataset.key)):
        hdf5.write_record(path, dataset.to_record(), dataset.to_arrays())
    return dataset


def open_unlabelled(store: Path, training: Dataset, key: str) -> Dataset:
    try:
        return Dataset.from_record(*hdf5.read_record(layout.get_unlabelled_path(store, training.key, key)))
    except FileNotFoundError:
        raise hdf5.StoreError(
            f"{store}: the unlabelled rows are missing; run `hpcval batch` on the run file to read them again"
        ) from None
