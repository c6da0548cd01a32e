"""Large buffers that a worker reuses, because page faults cost as much as computing kernel values."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from hpcval.engine.context import SingleEntryCache, TaskContext
from hpcval.engine.families.svm.bindings import round_up_to_panel
from hpcval.engine.families.svm.dual import DualProblem
from hpcval.engine.families.svm.pairwise_matrix import PairwiseMatrix
from hpcval.engine.families.svm.solver import Workspace


class BufferPool:
    def __init__(self) -> None:
        self._idle_workspaces: list[Workspace] = []
        self._idle_matrices: list[PairwiseMatrix] = []

    @contextmanager
    def borrow_workspace(self, largest_dual: DualProblem, memory_bytes: int) -> Iterator[Workspace]:
        """Lend a workspace to one thread."""
        self._idle_matrices.clear()  # The current fold did not take it, so it is outside the memory plan.
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = None
        if workspace is None or not workspace.can_reuse_for(largest_dual, memory_bytes):
            workspace = Workspace(largest_dual, memory_bytes)
        yield workspace
        self._idle_workspaces.append(workspace)

    def allocate_pairwise_matrix(self, row_count: int, owner: object) -> PairwiseMatrix:
        """Return a matrix for `row_count` points, which is reused once `owner` has been deleted."""
        size = round_up_to_panel(row_count)
        if self._idle_matrices and len(self._idle_matrices[-1].buffer) == size:
            matrix = self._idle_matrices.pop()
        else:
            self._idle_matrices.clear()
            self._idle_workspaces.clear()
            matrix = PairwiseMatrix(size)
        weakref.finalize(owner, self._idle_matrices.append, matrix)
        return matrix


_POOLS_BY_WORKER = weakref.WeakValueDictionary[SingleEntryCache, BufferPool]()


def get_buffer_pool(context: TaskContext) -> BufferPool:
    """Return the pool of the worker that runs `context`.

    The pool lives only while it is referenced, normally by the worker's current fold. It is therefore freed
    when the worker turns to another family.
    """
    return _POOLS_BY_WORKER.setdefault(context.fold_cache, BufferPool())
