"""Reader for LIBSVM text: one row per line, as `label index:value ...`."""

import codecs
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.matrices import build_matrix_from_csr, needs_sparse_storage
from hpcval.batch.data.tables.table import Table
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix

if TYPE_CHECKING:
    from hpcval.batch.data.schema import Schema

_extension = import_module("hpcval.engine._sparse_text")
ffi, lib = _extension.ffi, _extension.lib

PARSE_BLOCK_BYTES = 2**20
"""Small enough to stay in the CPU cache."""
PREDICTION_BLOCK_BYTES = 2**22

_DTYPES = {"labels": "f8", "qids": "f8", "lines": "i8", "indptr": "i8", "indices": "i4", "values": "f8"}
"""The arrays of `LibsvmRows`, named as in the C parser's output struct."""
_ERROR_MESSAGES = {
    lib.SPARSE_TEXT_BAD_LABEL: "is not a label; start each row with one finite number",
    lib.SPARSE_TEXT_BAD_PAIR: "is not index:value with a non-negative integer index; is the line truncated?",
    lib.SPARSE_TEXT_BAD_VALUE: "needs a finite number after the colon; correct it, or omit the pair",
    lib.SPARSE_TEXT_INDEX_ORDER: "repeats an index or follows a higher one; write them in ascending order",
    lib.SPARSE_TEXT_INDEX_LIMIT: (
        f"has an index above the limit, {limits.MAX_FEATURE_INDEX:,}; renumber the features"
    ),
}
_LABEL_LIST = re.compile(r"([-+]?[\d.]+,)+[-+]?[\d.]*")
_MULTI_LABEL_MESSAGE = (
    "is a list of labels, and multi-label files are not supported; write one file per label, with 1 or 0 "
    "as each row's label. If the comma is a decimal mark, write a point"
)


@dataclass(frozen=True, eq=False)
class LibsvmRows:
    """Rows in CSR form, with labels and feature indices as written in the file."""

    labels: Array
    """Shape (row_count,); NaN for a row without a label."""
    qids: Array
    """Shape (row_count,); NaN for a row without a qid."""
    lines: Array
    """Shape (row_count,): each row's line number."""
    indptr: Array
    indices: Array
    values: Array
    ends_with_newline: bool = True

    @cached_property
    def max_index(self) -> int:
        return int(self.indices.max(initial=0))

    @cached_property
    def first_index(self) -> int:
        """0 if any row has index 0, else 1."""
        return int(self.indices.min(initial=1))

    def to_matrix(self, first_index: int, feature_count: int, sparse: bool, consume: bool = False) -> Matrix:
        """Return a matrix whose column j holds index `first_index + j`, for j below `feature_count`.

        Each distinct index outside that range gets an additional column. With `consume`, the matrix reuses
        and modifies this object's arrays instead of copying them.
        """
        row_count = len(self.labels)
        is_in_range = first_index <= self.first_index and self.max_index < first_index + feature_count
        if consume and is_in_range and not sparse and len(self.values) == row_count * feature_count:
            return self.values.reshape(row_count, feature_count)
        column_indices = np.subtract(self.indices, first_index, out=self.indices if consume else None)
        if not is_in_range:
            outside_mask = (column_indices < 0) | (column_indices >= feature_count)
            extra_indices, extra_positions = np.unique(column_indices[outside_mask], return_inverse=True)
            column_indices[outside_mask] = feature_count + extra_positions
            feature_count += len(extra_indices)
        return build_matrix_from_csr(self.values, column_indices, self.indptr, feature_count, sparse)


def read_libsvm(path: Path, allow_unlabelled: bool = False) -> LibsvmRows:
    """Read a whole file, which may be compressed."""
    # A bytearray grows in place, whereas concatenating the blocks at the end would need twice the memory.
    buffers = {name: bytearray() for name in _DTYPES}
    buffers["indptr"] += bytes(8)
    value_count, ends_with_newline = 0, None
    for block in _parse_blocks(SourceFile.from_path(path), PARSE_BLOCK_BYTES):
        for name, buffer in buffers.items():
            buffer += (block.indptr[1:] + value_count if name == "indptr" else getattr(block, name)).data
        value_count += len(block.values)
        ends_with_newline = block.ends_with_newline
        limits.check_memory(sum(map(len, buffers.values())), f"{path}: the rows up to line {block.lines[-1]}")
    if ends_with_newline is None:
        raise InputError(f"{path}: the file has no rows; export or copy it again")
    arrays = {name: np.frombuffer(buffer, _DTYPES[name]) for name, buffer in buffers.items()}
    rows = LibsvmRows(**arrays, ends_with_newline=ends_with_newline)
    if not allow_unlabelled and len(unlabelled_lines := rows.lines[np.isnan(rows.labels)]):
        raise InputError(f"{path}, line {unlabelled_lines[0]}: the row has no label; start it with one")
    return rows


def parse_libsvm(text: bytes, source: object, line_number: int = 1) -> LibsvmRows:
    """Parse `text`, which starts at `line_number` of `source`."""
    return _Parser(source, line_number).parse(text + b"\n", len(text) + 1)


def read_libsvm_chunks(source: SourceFile) -> Iterator[LibsvmRows]:
    """Yield the rows in chunks that own their arrays."""
    return (copy.deepcopy(block) for block in _parse_blocks(source, PREDICTION_BLOCK_BYTES))


def build_libsvm_table(rows: LibsvmRows, source: SourceFile, training_schema: Schema | None = None) -> Table:
    """Return `rows` as a table, in the columns of `training_schema` if it is given. This consumes `rows`."""
    if training_schema:
        first_index, feature_count = training_schema.first_index, training_schema.feature_count
        sparse = training_schema.is_sparse
    else:
        first_index, feature_count = rows.first_index, rows.max_index + 1 - rows.first_index
        sparse = needs_sparse_storage(len(rows.labels), feature_count, len(rows.values))
    columns = {"label": rows.labels}
    if not np.isnan(rows.qids).all():
        columns["qid"] = rows.qids
    try:
        matrix = rows.to_matrix(first_index, feature_count, sparse, consume=True)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return Table(str(source), list(columns), list(columns.values()), rows.lines, matrix=matrix)


def _parse_blocks(source: SourceFile, block_bytes: int) -> Iterator[LibsvmRows]:
    """Yield the rows of each block. The next block overwrites their arrays."""
    parser = _Parser(source, 1)
    with source.open_stream() as stream:
        remainder = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        while (block := stream.read(max(block_bytes, len(remainder)))) or remainder:
            text = remainder + (block or b"\n")
            # A carriage return at the very end may be the first half of CRLF.
            end = (text.rfind(b"\n") + 1) or (text.rfind(b"\r", 0, -1) + 1)
            rows = parser.parse(text, end)
            ends_with_newline = bool(block) or remainder.endswith((b"\r", b"\n"))
            remainder = text[end:]
            limits.check_line_length(len(remainder), source, parser.out.line_number)
            if len(rows.labels):
                yield replace(rows, ends_with_newline=ends_with_newline)


class _Parser:
    """The C parser and its output arrays, which are reused to avoid page faults on fresh memory."""

    def __init__(self, source: object, line_number: int) -> None:
        self.source, self.out = source, ffi.new("sparse_text *", {"line_number": line_number})
        self.capacity_bytes = -1

    def parse(self, text: bytes, size_bytes: int) -> LibsvmRows:
        if size_bytes > self.capacity_bytes:
            self._allocate_arrays(size_bytes + size_bytes // 8)
        out, arrays = self.out, self.arrays
        if status := lib.sparse_text_parse(text, size_bytes, limits.MAX_FEATURE_INDEX, out):
            token = re.split(rb"[ \t\r\n]", text[out.error_offset : out.error_offset + 40])[0].decode(
                errors="replace"
            )
            is_multi_label = status == lib.SPARSE_TEXT_BAD_LABEL and _LABEL_LIST.fullmatch(token)
            message = _MULTI_LABEL_MESSAGE if is_multi_label else _ERROR_MESSAGES[status]
            raise InputError(f"{self.source}, line {out.line_number}: {token!r} {message}")
        value_count = arrays["indptr"][out.row_count]
        lengths = {"indptr": out.row_count + 1, "indices": value_count, "values": value_count}
        return LibsvmRows(
            **{name: array[: lengths.get(name, out.row_count)] for name, array in arrays.items()}
        )

    def _allocate_arrays(self, capacity_bytes: int) -> None:
        # Pages that the parser never touches take no physical memory.
        self.capacity_bytes = capacity_bytes
        self.arrays: dict[str, Any] = {
            name: np.zeros(capacity_bytes // 2 + 2, dtype) for name, dtype in _DTYPES.items()
        }
        for name, array in self.arrays.items():
            setattr(self.out, name, ffi.cast("void *", array.ctypes.data))
