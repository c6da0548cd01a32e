"""Checksums of a whole file, block by block, so that a partial read verifies only what it reads.

The file's header holds HEADER_TEXT, the big-endian XXH3-64 digest of each block of the rest, and zeros.
"""

import io
import os
from collections.abc import Buffer
from functools import lru_cache
from typing import IO, override

import xxhash

HEADER_TEXT = b"hpcval record: XXH3 checksums, then HDF5\n".ljust(64, b"\0")
DIGEST_BYTES = 8
MAX_BLOCK_COUNT = 120
HEADER_BYTES = len(HEADER_TEXT) + MAX_BLOCK_COUNT * DIGEST_BYTES
MIN_BLOCK_BYTES = 2**18


class ChecksumError(ValueError):
    """A file differs from its checksums."""


def write_checksums(file: IO[bytes]) -> None:
    """Fill the first HEADER_BYTES of `file`, which is open for reading and writing."""
    offsets = _list_block_offsets(file)
    digests = b"".join(_hash_block(file, offset, offsets.step) for offset in offsets)
    file.seek(0)
    file.write((HEADER_TEXT + digests).ljust(HEADER_BYTES, b"\0"))


class VerifyingReader(io.RawIOBase):
    """A view of a file with checksums. No byte is returned before its block has been verified."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._offsets = file, _list_block_offsets(file)
        file.seek(0)
        text, self._digests = file.read(len(HEADER_TEXT)), file.read(DIGEST_BYTES * len(self._offsets))
        if text != HEADER_TEXT or not self._offsets or any(file.read(HEADER_BYTES - file.tell())):
            raise ChecksumError("wrong header or size")
        stat = os.fstat(file.fileno())
        is_large = self._offsets.step > MIN_BLOCK_BYTES
        self._verified_indices = (
            _get_verified_indices(stat.st_ino, stat.st_ctime_ns, self._digests) if is_large else set()
        )
        self.verify_range(HEADER_BYTES, HEADER_BYTES + 1)

    def verify_range(self, start: int = 0, stop: int = 2**63) -> None:
        """Raise ChecksumError if a block that overlaps the bytes from `start` to `stop` is damaged."""
        offsets = self._offsets
        first_index, last_index = ((offset - HEADER_BYTES) // offsets.step for offset in (start, stop - 1))
        for index in range(first_index, min(last_index + 1, len(offsets))):
            if index not in self._verified_indices:
                position, expected = self._file.tell(), self._digests[index * DIGEST_BYTES :][:DIGEST_BYTES]
                if _hash_block(self._file, offsets[index], offsets.step) != expected:
                    raise ChecksumError(f"wrong checksum of block {index + 1} of {len(offsets)}")
                self._verified_indices.add(index)
                self._file.seek(position)

    @override
    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)

    @override
    def readinto(self, buffer: Buffer, /) -> int:
        position = self._file.tell()
        self.verify_range(position, position + memoryview(buffer).nbytes)
        return self._file.readinto(buffer)


@lru_cache(maxsize=1024)
def _get_verified_indices(inode: int, ctime_ns: int, digests: bytes) -> set[int]:
    """Return the set that all readers of one version of a file share, so that reopening it is cheap."""
    return set()


def _list_block_offsets(file: IO[bytes]) -> range:
    size = file.seek(0, os.SEEK_END)
    return range(HEADER_BYTES, size, max(MIN_BLOCK_BYTES, size // MAX_BLOCK_COUNT + 1))


def _hash_block(file: IO[bytes], offset: int, byte_count: int) -> bytes:
    checksum = xxhash.xxh3_64()
    file.seek(offset)
    while part := file.read(min(byte_count, MIN_BLOCK_BYTES)):
        checksum.update(part)
        byte_count -= len(part)
    return checksum.digest()
