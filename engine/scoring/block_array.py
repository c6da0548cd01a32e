"""A read-only array that holds one block of its first axis in memory at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hpcval.engine.rows import Array


class BlockArray(NDArrayOperatorsMixin):
    """Indexing follows NumPy's rules, and reads only the blocks that the first index selects.

    `read_block(block_index)` returns the `block_size` entries of the first axis from
    `block_index * block_size` on. Any operation other than indexing reads the whole array.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        block_size: int,
        read_block: Callable[[int], Array],
    ) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)
        self._block_size, self._read_block = block_size, read_block

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(output, BlockArray) for output in options.get("out", ())):
            return NotImplemented
        arrays = (operand[:] if isinstance(operand, BlockArray) else operand for operand in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getitem__(self, key: Any) -> Any:
        first_key, *other_keys = key if isinstance(key, tuple) else (key,)
        if first_key is None or first_key is Ellipsis:
            return self[:][key]
        indices = np.asarray(np.arange(len(self))[first_key])
        block_indices, offsets = np.divmod(indices.ravel(), self._block_size)
        selected = np.empty((indices.size, *self.shape[1:]), self.dtype)
        for block_index in np.unique(block_indices).tolist():
            mask = block_indices == block_index
            selected[mask] = self._read_block(block_index)[offsets[mask]]
        if isinstance(first_key, slice):
            return selected[:, *other_keys]
        local_key = np.arange(indices.size).reshape(indices.shape) if indices.ndim else 0
        return selected[local_key, *other_keys]
