"""Atomic writes, lock-free reads and format checks of store records."""

import fcntl

import h5py
import numpy as np
import pytest

from hpcval.batch.store import hdf5
from hpcval.batch.store.checksums import HEADER_BYTES, MIN_BLOCK_BYTES


def test_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(TypeError):
        hdf5.write_record(tmp_path / "a.h5", {}, {"bad": np.array([object()])})
    assert not list(tmp_path.iterdir())


def test_locked_file_is_readable(tmp_path):
    hdf5.write_record(tmp_path / "a.h5", {"key": 1})
    with (tmp_path / "a.h5").open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert hdf5.read_metadata(tmp_path / "a.h5") == {"key": 1}


def test_opening_a_record_for_writing_does_not_damage_it(tmp_path):
    hdf5.write_record(tmp_path / "a.h5", {}, {"values": np.arange(5000)})
    h5py.File(tmp_path / "a.h5", "r+").close()
    assert hdf5.is_intact(tmp_path / "a.h5")


def test_newer_format_is_not_reported_as_damage(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(hdf5, "STORE_FORMAT", hdf5.STORE_FORMAT + 1)
        hdf5.write_record(tmp_path / "a.h5", {})
    with pytest.raises(hdf5.StoreError, match="newer hpcval"):
        hdf5.read_intact_record(tmp_path / "a.h5")


def test_record_is_plain_hdf5(tmp_path):
    values = np.arange(MIN_BLOCK_BYTES // 2)
    hdf5.write_record(tmp_path / "a.h5", {"key": 1}, {"group/values": values})
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["facts"][()] == b'{"key": 1}' and np.array_equal(file["group/values"], values)
    assert np.array_equal(hdf5.read_record(tmp_path / "a.h5").arrays["group/values"], values)


def test_damage_at_any_offset_is_detected(tmp_path):
    path = tmp_path / "a.h5"
    hdf5.write_record(path, {"key": 1}, {"values": np.arange(10)})
    content = path.read_bytes()
    offsets = [*range(0, len(content), 97), *range(len(content) - 9, len(content))]
    flipped = (content[:offset] + bytes([content[offset] ^ 4]) + content[offset + 1 :] for offset in offsets)
    for damaged in (
        *flipped,
        b"",
        b"x",
        content[:-8],
        content[HEADER_BYTES:],
        content + b"x",
        bytes(len(content)),
    ):
        path.write_bytes(damaged)
        with pytest.raises(hdf5.DamagedFileError, match=r"a\.h5.*damaged"):
            hdf5.read_record(path)
        assert not hdf5.is_intact(path)


def test_partial_read_verifies_only_its_blocks(tmp_path):
    path = tmp_path / "a.h5"
    hdf5.write_record(path, {"key": 1}, {"values": np.ones(5 * MIN_BLOCK_BYTES, np.uint8)})
    with path.open("r+b") as file:
        file.seek(HEADER_BYTES + 3 * MIN_BLOCK_BYTES)
        file.write(bytes(2048))
    with hdf5.open_record(path) as (metadata, file):
        assert metadata == {"key": 1} and file["values"][:MIN_BLOCK_BYTES].all()
    for read in (hdf5.read_record, hdf5.verify_record):
        with pytest.raises(hdf5.DamagedFileError, match="checksum of block 4 of 6"):
            read(path)
