"""The storage of one column: a numeric array, or text cells with the type that the file declares, if any."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hpcval.engine.rows import Array

CELL_SEPARATOR = "\0"

type TextCells = str | ChunkedText
"""A `str` holds cells joined by CELL_SEPARATOR: about one byte per character, and searchable in one call."""
type Cells = TextCells | Array
type DeclaredType = Literal["text", "category", "time"]
"""In cells of a declared type, only an empty cell is missing. The cells of a "time" are in ISO 8601."""


@dataclass(frozen=True)
class ArrowText:
    """Text cells in an Arrow array. `str`, `len` and `in` behave as for the joined cells.

    The buffers are read directly, since Arrow's conversions to NumPy import pandas.
    """

    array: Any
    """A binary array with offset 0."""

    def __str__(self) -> str:
        return self.join_bytes().decode()

    def __len__(self) -> int:
        return int(self.array.total_values_length) + len(self.array) - 1

    def __contains__(self, character: str) -> bool:
        return character.encode() in self.array.buffers()[2].to_pybytes()

    def join_bytes(self) -> bytes:
        """Return the cells joined by NUL bytes."""
        _, offset_buffer, data_buffer = self.array.buffers()
        offsets = np.frombuffer(offset_buffer, np.int32, len(self.array) + 1)
        data_mask = np.ones(len(self), bool)
        data_mask[offsets[1:-1] + np.arange(len(self.array) - 1)] = False
        joined = np.zeros(len(data_mask), np.uint8)
        joined[data_mask] = np.frombuffer(data_buffer, np.uint8, offsets[-1])
        return joined.tobytes()

    def factorize(self) -> tuple[list[str], Array]:
        """Return the distinct texts in order of appearance, and each cell's index among them."""
        encoded = self.array.dictionary_encode("encode")
        texts = str(ArrowText(encoded.dictionary)).split(CELL_SEPARATOR)
        return texts, np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))

    def cast_to_floats(self) -> Array | None:
        """Return the values if every cell is empty or a plain number with a decimal point, else None."""
        from pyarrow import ArrowInvalid

        try:
            self.array[:8].cast("float64")  # Arrow is slow to fail on a long array.
            # Arrow would accept nan(x) as a number.
            return None if "(" in self else convert_arrow_floats(self.array.cast("float64"))
        except ArrowInvalid:
            return None


@dataclass(frozen=True)
class ChunkedText:
    """Text cells in chunks, so that the chunks that are Arrow arrays are converted without joining them."""

    chunks: Sequence[str | ArrowText]
    declared_type: DeclaredType | None = None
    """None if the type has to be inferred from the cells."""

    def __str__(self) -> str:
        return CELL_SEPARATOR.join(map(str, self.chunks))

    def __len__(self) -> int:
        return sum(map(len, self.chunks))

    def __contains__(self, character: str) -> bool:
        return any(character in chunk for chunk in self.chunks)


def get_chunks(cells: TextCells) -> Sequence[str | ArrowText]:
    return cells.chunks if isinstance(cells, ChunkedText) else [cells]


def get_declared_type(cells: Cells) -> DeclaredType | None:
    return cells.declared_type if isinstance(cells, ChunkedText) else None


def declare_type(cells: TextCells, declared_type: DeclaredType | None) -> ChunkedText:
    return ChunkedText(get_chunks(cells), declared_type)


def join_cells(texts: Sequence[str]) -> str:
    """Join `texts` by CELL_SEPARATOR. A separator inside a text becomes a space."""
    joined = CELL_SEPARATOR.join(texts)
    if joined.count(CELL_SEPARATOR) < len(texts):
        return joined
    return CELL_SEPARATOR.join(text.replace(CELL_SEPARATOR, " ") for text in texts)


def convert_to_cells(values: Iterable[object]) -> Cells:
    """Return a numeric array unchanged, and any other values as text cells."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return values
    cells = join_cells([format_cell(value) for value in values])
    is_time = isinstance(values, np.ndarray) and values.dtype.kind == "M"
    return declare_type(cells, "time") if is_time else cells


def format_cell(value: object) -> str:
    """Return `value` as text; None and NaN are empty."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None or value != value else str(value)


def take_first_cells(cells: Cells, count: int) -> Cells:
    if isinstance(cells, np.ndarray):
        return cells[:count]
    return declare_type(join_cells(str(cells).split(CELL_SEPARATOR)[:count]), get_declared_type(cells))


def concatenate_cells(parts: Sequence[Cells]) -> Cells:
    """Concatenate the parts of one column. The result is text unless all parts are numeric."""
    if len(parts) == 1:
        return parts[0]
    if len(arrays := [part for part in parts if isinstance(part, np.ndarray)]) == len(parts):
        return np.concatenate(arrays)
    texts = (
        join_cells([*map(format_cell, part)]) if isinstance(part, np.ndarray) else part for part in parts
    )
    chunked = ChunkedText(
        [chunk for text in texts for chunk in get_chunks(text)], get_declared_type(parts[0])
    )
    return chunked if any(isinstance(part, ChunkedText) for part in parts) else str(chunked)


def factorize_cells(cells: TextCells) -> tuple[list[str], Array]:
    """Return the distinct texts in order of appearance, and each cell's index among them."""
    code_by_text: dict[str, int] = defaultdict(itertools.count().__next__)

    def encode_texts(texts: list[str]) -> Array:
        return np.fromiter(map(code_by_text.__getitem__, texts), np.intp, len(texts))

    codes = []
    for chunk in get_chunks(cells):
        if isinstance(chunk, str):
            codes.append(encode_texts(chunk.split(CELL_SEPARATOR)))
        else:
            chunk_texts, chunk_codes = chunk.factorize()
            codes.append(encode_texts(chunk_texts)[chunk_codes])
    return list(code_by_text), np.concatenate(codes)


def convert_arrow_floats(array: Any) -> Array:
    """Convert an Arrow float64 array with offset 0 to NumPy, with NaN for null."""
    validity_buffer, value_buffer = array.buffers()
    values = np.frombuffer(value_buffer, np.float64, len(array))
    if not validity_buffer:
        return values
    valid_mask = np.unpackbits(np.frombuffer(validity_buffer, np.uint8), count=len(array), bitorder="little")
    return np.where(valid_mask, values, np.nan)
