"""Array type aliases, and the labelled data that every family is fitted on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcval.engine.errors import InputError
from hpcval.engine.patches import PatchMatrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Array = NDArray[Any]
type Arrays = dict[str, Array]
type Matrix = Array | csr_array[Any, Any]
Task = Literal["classification", "regression"]


class PairedValues(NamedTuple):
    """One attribute of the labelled rows and of the unlabelled rows."""

    labelled: Array
    unlabelled: Array

    def take(self, labelled_indices: Array, unlabelled_indices: Array) -> PairedValues:
        return PairedValues(self.labelled[labelled_indices], self.unlabelled[unlabelled_indices])


@dataclass(frozen=True, eq=False)
class UnlabelledRows:
    """Rows without a target, and what ties them to the labelled rows of a `Rows`."""

    x: Matrix
    """Shape (row_count, feature_count), at the same stage of preprocessing as `Rows.x`."""
    groups: Array | None = None
    """Ids that continue those of `Rows.groups`, shape (row_count,). Required if those are given."""
    coordinates: PairedValues | None = None
    """Given if the folds have a spatial buffer, of `buffer_width`."""
    buffer_width: float = 0
    times: PairedValues | None = None
    """Given if the folds are forward in time."""

    def __len__(self) -> int:
        return int(self.x.shape[0])

    def take(self, row_indices: Array, labelled_indices: Array) -> UnlabelledRows:
        """Return the rows at `row_indices`, to go with the labelled rows at `labelled_indices`."""
        return replace(
            self,
            x=self.x[row_indices],
            groups=None if self.groups is None else self.groups[row_indices],
            coordinates=self.coordinates and self.coordinates.take(labelled_indices, row_indices),
            times=self.times and self.times.take(labelled_indices, row_indices),
        )


@dataclass(frozen=True, eq=False)
class Rows:
    """Features and targets, with optional groups, sample weights and auxiliary targets."""

    x: Matrix
    """Features in float64, shape (row_count, feature_count). Before preprocessing, NaN is a missing value
    and a categorical column holds level indices."""
    y: Array
    """Indices into `classes` (int32) or the continuous target (float64), shape (row_count,)."""
    classes: tuple[str, ...] = ()
    """Display names of the classes; empty for regression. A fold's training rows may lack some classes."""
    levels: tuple[int, ...] = ()
    """The level count of each feature, 0 for a numeric one; empty if all features are numeric."""
    groups: Array | None = None
    """Group ids, shape (row_count,). No split, inner splits included, separates the rows of a group."""
    weights: Array | None = None
    """Sample weights for training, shape (row_count,)."""
    auxiliary: Array | None = None
    """Additional targets for multi-task families, shape (row_count, auxiliary_count)."""
    auxiliary_levels: tuple[int, ...] = ()
    """The class count of each auxiliary target, 0 for a continuous one."""
    labels: tuple[str, ...] = ()
    """Class labels as written in the data; `classes` may hold names assigned to them."""
    positive_index: int | None = None
    """Two classes: the index of the positive one, if it is known."""
    columns: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The name and the level names of each feature before preprocessing; empty if the data has no names."""
    unlabelled: UnlabelledRows | None = None
    """Given only to self-training."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    def take(self, row_indices: Array) -> Rows:
        """Return the subset of rows at `row_indices`, without `unlabelled`."""
        per_row = {name: getattr(self, name) for name in ("x", "y", "groups", "weights", "auxiliary")}
        subsets = {name: array[row_indices] for name, array in per_row.items() if array is not None}
        return replace(self, unlabelled=None, **subsets)

    def require_positive_index(self, feature: str) -> int:
        """Return `positive_index`, or raise an InputError that says why `feature` needs it."""
        if len(self.classes) != 2:
            raise InputError(f"{feature} needs two classes, and the target has {len(self.classes)}")
        if self.positive_index is None:
            first, second = self.classes
            raise InputError(
                f"{feature} depends on which class is positive; set positive = {first!r} or {second!r} "
                "under [data]"
            )
        return self.positive_index

    def compute_class_sizes(self) -> Array:
        """Return the row count of each class, shape (class_count,); empty for regression."""
        return np.bincount(self.y, minlength=len(self.classes)) if self.classes else np.zeros(0, int)


def dense(x: Matrix) -> Array:
    """Return `x` as a NumPy array, without copying if it already is one."""
    return x if isinstance(x, np.ndarray) else x.toarray()


def stack_rows(*matrices: Matrix) -> Matrix:
    """Concatenate `matrices` vertically. The result is sparse if any of them is."""
    if isinstance(matrices[0], PatchMatrix):
        patches: Matrix = PatchMatrix.concatenate(matrices)
        return patches
    if all(isinstance(x, np.ndarray) for x in matrices):
        return np.concatenate([dense(x) for x in matrices])
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(x) for x in matrices], format="csr")


def parse_labels(labels: Sequence[str]) -> Array:
    """Return the labels as integers if they all are, and otherwise as strings. A code like "007" is text."""
    are_integers = all(re.fullmatch(r"[+-]?(0|[1-9]\d{0,17})", label) for label in labels)
    return np.array([int(label) for label in labels] if are_integers else labels)
