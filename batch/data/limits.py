"""Input size limits, which are checked before the time or the memory is spent."""

import os
from functools import cache

from hpcval.batch.parallel.resources import detect_resources, is_login_node
from hpcval.engine.errors import InputError

MAX_FEATURE_INDEX = 2**25
MAX_COLUMN_COUNT = 1_000_000
MAX_LEVEL_COUNT = 10_000
"""Applies to the levels of a text column and to the classes of a target."""
MAX_PIXEL_COUNT = 500_000_000
MAX_LINE_BYTES = 2**27
MAX_COMPRESSION_RATIO = 500
MIN_RATIO_CHECK_BYTES = 2**26
"""Up to this decompressed size, any compression ratio is accepted."""


def check_memory(required_bytes: float, description: str) -> None:
    """Reject data larger than half of the memory, since reading it makes one copy."""
    if required_bytes > (limit_bytes := _get_memory_bytes() / 2):
        raise InputError(
            f"{description} would take {required_bytes / 2**30:,.1f} GiB, and the limit is half of the "
            f"available memory, {limit_bytes / 2**30:,.1f} GiB; use a subset of the data, or request more "
            "memory"
        )


def check_compression_ratio(compressed_bytes: int, decompressed_bytes: int, source: object) -> None:
    if decompressed_bytes > max(MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise InputError(
            f"{source}: the file expands to more than {MAX_COMPRESSION_RATIO} times its size, which is the "
            "limit; if the file is valid, decompress it or save it in another format first"
        )


def check_line_length(line_bytes: int, source: object, line_number: int) -> None:
    if line_bytes > MAX_LINE_BYTES:
        raise InputError(
            f"{source}, line {line_number}: the line is longer than the limit of "
            f"{MAX_LINE_BYTES // 2**20} MiB; write one row per line"
        )


def check_column_count(column_count: int, source: object) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{source}: {column_count:,} columns are above the limit of {MAX_COLUMN_COUNT:,}; use an array "
            "file"
        )


@cache
def _get_memory_bytes() -> int:
    """Return the job's memory limit, or the physical memory on a login node.

    A login node's small allocation does not apply, since data is read there in order to submit a job.
    """
    return (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if is_login_node()
        else detect_resources().memory_bytes
    )
