"""Text cells that Arrow converted while it split a block. Their text is recovered only on demand."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, override

import numpy as np

from hpcval.batch.data.tables.cells import CELL_SEPARATOR, ArrowText, convert_arrow_floats
from hpcval.engine.rows import Array


class _ConvertedText(ArrowText):
    def __init__(self, converted: Any, read_text: Callable[[], Any], character_count: int) -> None:
        """`read_text` splits the block again, and `character_count` is an estimate for memory limits."""
        self._converted, self._read_text, self._character_count = converted, read_text, character_count

    @cached_property
    @override
    def array(self) -> Any:
        return self._read_text()

    @override
    def __len__(self) -> int:
        return self._character_count


class FloatText(_ConvertedText):
    """Cells that are all plain numbers or missing, as an Arrow float64 array."""

    @override
    def __contains__(self, character: str) -> bool:
        return character != "," and super().__contains__(character)

    @override
    def join_bytes(self) -> bytes:
        return ArrowText(self.array).join_bytes()

    @override
    def cast_to_floats(self) -> Array:
        return convert_arrow_floats(self._converted)


class DictionaryText(_ConvertedText):
    """Cells with few distinct texts, as an Arrow dictionary array without nulls."""

    @override
    def __contains__(self, character: str) -> bool:
        return character in ArrowText(self._converted.dictionary)

    @override
    def join_bytes(self) -> bytes:
        texts, codes = self.factorize()
        return CELL_SEPARATOR.join(np.array(texts, object)[codes].tolist()).encode()

    @override
    def factorize(self) -> tuple[list[str], Array]:
        texts = str(ArrowText(self._converted.dictionary)).split(CELL_SEPARATOR)
        return texts, np.frombuffer(self._converted.indices.buffers()[1], np.int32, len(self._converted))

    @override
    def cast_to_floats(self) -> Array | None:
        texts, codes = self.factorize()
        if any("_" in text for text in texts):  # Python would accept 1_000.
            return None
        try:
            values: Array = np.array([float(text or "nan") for text in texts])[codes]
        except ValueError:
            return None
        return values
