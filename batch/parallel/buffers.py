"""Pickling that leaves out large arrays, so that several processes can share one copy of them."""

import pickle
import shutil
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

MIN_SHARED_BUFFER_BYTES = 2**22
ALIGNMENT_BYTES = 64
SHARED_MEMORY_DIRECTORY = Path("/dev/shm")


def has_free_shared_memory(byte_count: int) -> bool:
    """Writing to a mapping of a full /dev/shm raises SIGBUS, so callers check the free space first."""
    return (
        SHARED_MEMORY_DIRECTORY.is_dir()
        and shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free > 1.1 * byte_count
    )


def pickle_out_of_band(value: Any) -> tuple[bytes, list[memoryview]]:
    """Return the pickle of `value`, and the large buffers that `pickle.loads` needs with it."""
    large_buffers: list[memoryview] = []

    def route_buffer(buffer: pickle.PickleBuffer) -> bool:
        is_in_band = buffer.raw().nbytes < MIN_SHARED_BUFFER_BYTES
        if not is_in_band:
            large_buffers.append(buffer.raw())
        return is_in_band

    return pickle.dumps(value, 5, buffer_callback=route_buffer), large_buffers


def compute_offsets(byte_counts: Sequence[int]) -> list[int]:
    """Return the aligned offsets of consecutive buffers, followed by their total size."""
    return list(accumulate((count + -count % ALIGNMENT_BYTES for count in byte_counts), initial=0))


def split_storage(storage: memoryview, byte_counts: Sequence[int]) -> list[memoryview]:
    """Return a view of `storage` for each buffer, at its offset."""
    offsets = compute_offsets(byte_counts)[:-1]
    return [storage[offset : offset + count] for offset, count in zip(offsets, byte_counts, strict=True)]
