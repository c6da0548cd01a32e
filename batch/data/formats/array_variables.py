"""The named arrays (variables) of an array file, and the selection of one of them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.tables.table import normalize_name
from hpcval.engine.errors import InputError, suggest_name

FULL_SLICE = slice(None)
_MATLAB_CONVERSIONS = {
    "string": "cellstr({name})",
    "categorical": "cellstr({name})",
    "datetime": "posixtime({name})",
    "duration": "seconds({name})",
}


@dataclass(frozen=True, eq=False)
class Variable:
    source: SourceFile
    name: str
    shape: tuple[int, ...]
    load_array: Callable[[], Any]
    """Returns an object that supports slicing."""
    is_on_disk: bool = False
    """Whether a slice is read directly from the file, without loading the whole array."""
    is_sparse: bool = False
    is_transposed: bool = False
    """Whether the file stores the axes in reverse order, as MATLAB's HDF5 files do."""
    is_struct_field: bool = False
    """Whether this is a field of a MATLAB struct before v7.3. Inference prefers other variables."""
    unsupported_class: str = ""
    """The MATLAB class of a variable that cannot be read."""

    def __str__(self) -> str:
        return f"{self.name} ({' x '.join(map(str, self.shape))})"

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1 or (len(self.shape) == 2 and 1 in self.shape)

    def read(self, selection: slice = FULL_SLICE, axis: int = 0) -> Any:
        """Return the `selection` along `axis`. A sparse variable supports only axis 0."""
        if self.is_sparse:
            with self.source.translate_reader_errors():
                return self._array if selection == FULL_SLICE else self._array[selection]
        length = self.shape[axis]
        fraction = len(range(length)[selection]) / max(1, length) if self.is_on_disk else 1
        limits.check_memory(4 * fraction * math.prod(self.shape), f"{self.source}: {self}")
        index = tuple(selection if dimension == axis else FULL_SLICE for dimension in range(len(self.shape)))
        with self.source.translate_reader_errors():
            if self.is_transposed:
                return np.asarray(self._array[index[::-1]]).T
            return np.asarray(self._array[index])

    @cached_property
    def _array(self) -> Any:
        array = self.load_array()
        if not self.is_sparse:
            return array
        if hasattr(array, "check_format"):
            array.check_format()
        limits.check_memory(64 * max(array.shape), f"{self.source}: {self}")
        return array.tocsr()


class Variables(dict[str, Variable]):
    """A file's readable variables by name, without scalars and empty arrays."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        super().__init__()
        self.unsupported: list[Variable] = []
        for variable in variables:
            if variable.unsupported_class:
                self.unsupported.append(variable)
            elif variable.shape and 0 not in variable.shape:
                self[variable.name] = variable

    def find_matches(self, name: str) -> list[Variable]:
        """Return the variable with exactly this `name`, else those that match in any letter case.

        A dot may separate a struct or a group from its member. Raise an error for an unsupported variable.
        """
        variables = [*self.values(), *self.unsupported]
        matches = [
            variable for variable in variables if _normalize_path(variable.name) == _normalize_path(name)
        ]
        matches = [variable for variable in matches if variable.name == name] or matches
        if len(matches) == 1 and matches[0].unsupported_class:
            raise InputError(f"{matches[0].source}: {describe_unsupported(matches[0])}")
        return matches

    def describe_contents(self) -> str:
        contents = ", ".join(map(str, list(self.values())[:20])) or "no array"
        return "; ".join([f"the file holds {contents}", *map(describe_unsupported, self.unsupported[:3])])


def describe_unsupported(variable: Variable) -> str:
    name, matlab_class = variable.name.replace("/", "."), variable.unsupported_class
    if matlab_class in _MATLAB_CONVERSIONS:
        hint = f"save {_MATLAB_CONVERSIONS[matlab_class].format(name=name)} instead"
    elif matlab_class in ("table", "timetable"):
        hint = f"export it with write{matlab_class}({name}, 'data.csv') or parquetwrite"
    else:
        hint = "save its data as a numeric matrix, or as a cell vector of char"
    return f"{name!r} is a MATLAB {matlab_class}, which cannot be read; {hint}"


def prefer_top_level(variables: list[Variable]) -> list[Variable]:
    return [variable for variable in variables if not variable.is_struct_field] or variables


def get_variable(variables: Variables, name: str, source: SourceFile) -> Variable:
    """Return the variable with exactly this `name`, else the only one that matches in any letter case."""
    if len(matches := variables.find_matches(name)) == 1:
        return matches[0]
    raise InputError(f"{source}: there is no variable {name!r}; {suggest_name(name, variables)}")


def list_eligible_variables(variables: Variables, source: SourceFile) -> list[Variable]:
    """Return the variable that the path names as FILE:NAME, or else all variables."""
    if source.variable_name:
        return [get_variable(variables, source.variable_name, source)]
    return list(variables.values())


def require_single_variable(
    candidates: list[Variable], variables: Variables, purpose: str, source: SourceFile
) -> Variable:
    """Return the only one of `candidates`, or raise an error that names `purpose` and lists `variables`."""
    if len(candidates := prefer_top_level(candidates)) == 1:
        return candidates[0]
    contents = variables.describe_contents()
    hint = f"select one, as in {source.path.name}:{candidates[0].name}" if candidates else "check the file"
    raise InputError(f"{source}: {len(candidates)} variables could be {purpose}; {contents}; {hint}")


def _normalize_path(name: str) -> str:
    return normalize_name(name).replace(".", "/").strip("/")
