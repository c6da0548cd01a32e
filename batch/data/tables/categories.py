"""`Categories`: a categorical column as names and integer codes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcval.batch.data.tables.table import normalize_name
from hpcval.engine.rows import Array


class Categories(NamedTuple):
    names: tuple[str, ...]
    """In scikit-learn's order: by value if all are numbers, else by code point."""
    codes: Array
    """Shape (row_count,): each row's index in `names`, or -1 for a missing value."""

    def take_rows(self, row_indices: Array) -> Categories:
        """Return the given rows, without the names that none of them uses."""
        codes = self.codes[row_indices]
        used_codes = np.flatnonzero(np.bincount(codes + 1, minlength=len(self.names) + 1)[1:])
        new_codes = np.full(len(self.names) + 1, -1, np.int32)  # The last element maps -1 to itself.
        new_codes[used_codes] = np.arange(len(used_codes))
        return Categories(tuple(self.names[code] for code in used_codes), new_codes[codes])

    def align_to(self, known_names: Sequence[str]) -> Categories:
        """Recode so that `known_names` come first. A variant spelling of a known name maps to that name."""
        exact_codes = {name: code for code, name in enumerate(known_names)}
        normalized_codes = {normalize_spelling(name): code for name, code in exact_codes.items()}
        if len(normalized_codes) < len(exact_codes):  # Spelling distinguishes the known names.
            normalized_codes = {}
        names, new_codes = list(known_names), []
        for name in self.names:
            code = exact_codes.get(name, normalized_codes.get(normalize_spelling(name)))
            if code is None:
                code = len(names)
                names.append(name)
            new_codes.append(code)
        return Categories(tuple(names), np.array([*new_codes, -1], np.int32)[self.codes])

    def to_floats(self) -> Array:
        """Return the codes as float64, with NaN for a missing value."""
        return np.where(self.codes < 0, np.nan, self.codes)


def normalize_spelling(name: str) -> str:
    """Return the form that variant spellings share. Genotypes such as AA, Aa and aa keep their case."""
    if re.fullmatch(r"-?[0-9]+", name):
        return re.sub(r"^(-?)0+(?=.)", r"\1", name)
    is_genotype = len(name) == 2 and name[0].lower() == name[1].lower()
    return name if is_genotype else normalize_name(name).rstrip(".")
