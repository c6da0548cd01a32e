"""The cache of drawn splits. Once stored, a split is fixed for every run and every library version."""

from collections.abc import Callable, Mapping
from pathlib import Path

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.store import hdf5, layout
from hpcval.engine.splitting.split_table import SplitTable


def load_or_draw_splits(
    store: Path, parameters: Mapping[str, object], draw_splits: Callable[[], SplitTable], save: bool
) -> SplitTable:
    """Return the stored splits for `parameters`; otherwise draw them and, with `save`, store them."""
    record = load_or_draw_record(store, parameters, lambda: hdf5.Record({}, draw_splits().to_arrays()), save)
    return SplitTable.from_arrays(record.arrays)


def load_or_draw_record(
    store: Path, parameters: Mapping[str, object], draw_record: Callable[[], hdf5.Record], save: bool
) -> hdf5.Record:
    """Like `load_or_draw_splits`, for a draw that has metadata of its own."""
    path = layout.get_splits_path(store, hash_values(parameters))
    if record := hdf5.read_intact_record(path):
        return record
    record = draw_record()
    if save:
        hdf5.write_record(path, {**parameters, **record.metadata}, record.arrays)
    return record
