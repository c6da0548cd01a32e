"""Broadcast of an object from rank 0, with one shared-memory copy of its large arrays per node."""

import pickle
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from hpcval.batch.parallel.buffers import (
    compute_offsets,
    has_free_shared_memory,
    pickle_out_of_band,
    split_storage,
)

MAX_MESSAGE_BYTES = 2**30
"""MPI counts are 32-bit integers."""


class Broadcaster:
    """Broadcasts picklable objects over `comm`. Construction and all methods are collective."""

    def __init__(self, comm: pkl5.Intracomm) -> None:
        self.comm = comm
        # A rank that shares memory with no other rank, according to MPI, forms a node by itself.
        self.node_comm = MPI.Intracomm(comm.Split_type(MPI.COMM_TYPE_SHARED))
        self._window = MPI.WIN_NULL

    def broadcast_object(self, value: Any) -> Any:
        """Return rank 0's `value` on every rank.

        On the other ranks, this invalidates the large arrays of the previously broadcast object.
        """
        self.free_window()
        pickled, large_buffers = pickle_out_of_band(value)
        pickled, byte_counts = self.comm.bcast((pickled, [buffer.nbytes for buffer in large_buffers]))
        received_buffers = self._broadcast_buffers(large_buffers, byte_counts) if byte_counts else []
        return value if self.comm.rank == 0 else pickle.loads(pickled, buffers=received_buffers)

    def free_window(self) -> None:
        """Free the shared memory of the last broadcast."""
        if self._window:
            self._window.Free()

    def _broadcast_buffers(self, root_buffers: list[memoryview], byte_counts: list[int]) -> list[memoryview]:
        """Return read-only copies of rank 0's `root_buffers`, which is empty on the other ranks."""
        total_bytes = compute_offsets(byte_counts)[-1]
        is_shared = self._allocate_window(total_bytes)
        is_receiver = not is_shared or self.node_comm.rank == 0
        if is_shared:
            storage = np.asarray(self._window.Shared_query(0)[0]).data
        else:
            storage = np.empty(total_bytes, np.uint8).data
        views = split_storage(storage, byte_counts)
        for view, root_buffer in zip(views, root_buffers, strict=False):
            view[:] = root_buffer
        receiver_comm = self.comm.Split(0 if is_receiver else MPI.UNDEFINED)
        if is_receiver:
            for offset in range(0, total_bytes, MAX_MESSAGE_BYTES):
                receiver_comm.Bcast([storage[offset : offset + MAX_MESSAGE_BYTES], MPI.BYTE])
            receiver_comm.Free()
        self.node_comm.Barrier()
        return [view.toreadonly() for view in views]

    def _allocate_window(self, byte_count: int) -> bool:
        """Allocate a shared window if the node has several ranks and enough space. Return whether it did."""
        if self.node_comm.size > 1 and all(self.node_comm.allgather(has_free_shared_memory(byte_count))):
            local_bytes = byte_count if self.node_comm.rank == 0 else 0
            self._window = MPI.Win.Allocate_shared(local_bytes, comm=self.node_comm)
        return bool(self._window)
