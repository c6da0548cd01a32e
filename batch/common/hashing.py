"""Content hashes. They name files in the store, so their values are part of the store format."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

KEY_LENGTH = 32


def hash_values(*values: Any) -> str:
    """Return a hexadecimal key: arrays are hashed by dtype, shape and bytes, anything else as JSON."""
    sha = hashlib.sha256()
    for value in values:
        is_array = isinstance(value, np.ndarray)
        sha.update(json.dumps([value.dtype.str, value.shape] if is_array else value, sort_keys=True).encode())
        if is_array:
            sha.update(np.ascontiguousarray(value).data)
    return sha.hexdigest()[:KEY_LENGTH]


def hash_file(path: Path) -> str:
    """Return a hexadecimal key of the file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:KEY_LENGTH]


def hash_file_xxh3(path: Path) -> str:
    """Like `hash_file`, but fast enough for data files. The digest is not cryptographic."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
