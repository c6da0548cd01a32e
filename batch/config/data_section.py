"""The run file's [data] table."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hpcval.batch.config.base_section import Section

Column = str | int
"""A name in any letter case, or a number from 1; -1 is the last column."""


class DataSection(Section):
    """The labelled data. Most files need `path` alone, and tables `target` too."""

    path: str | list[str] | None = Field(default=None, min_length=1)
    """The data file; its format is detected. `file.mat:cube` picks one variable of an array file. For a
    scene, also a list or a glob of the files of its bands, dates and tiles."""
    name: str | None = None
    """A dataset that `hpcval data import` put into the store, in place of `path` and all other keys."""
    target: Column | None = None
    """The column, variable or attribute to predict: a name, or a number from 1; -1 is the last column."""
    positive: str | int | bool | None = Field(default=None, exclude=True)
    """The positive class of a two-class target. 1, true, yes and positive need not be named."""
    features: list[Column] | None = Field(default=None, min_length=1)
    """The feature columns; by default all that have no other role, except dates and row identifiers."""
    ignore: list[Column] = Field(default=[])
    """Columns to leave out of the default features. For a matrix or LIBSVM text, feature numbers."""
    groups: Column | None = None
    """The column or variable whose rows stay on one side of every split; "qid" in LIBSVM text."""
    labels: str | list[str] | None = Field(default=None, min_length=1)
    """A scene's ground-truth maps, polygons or points, or the file that holds the targets of an array."""
    unlabelled_path: str | None = Field(default=None, min_length=1, exclude=True)
    """A file of further rows for `self_training`, with the features of `path`. Any target is ignored."""
    task: Literal["classification", "regression"] | None = None
    """By default, classification for text or up to 20 distinct integers, and regression for fractions."""
    weights: Column | None = None
    """The column or variable that holds the sample weights for training."""
    auxiliary: list[Column] = Field(default=[])
    """Further targets, which a multi-task network learns beside `target`."""
    time: Column | None = None
    """The column or variable that orders the rows in time: numbers, or dates such as 2024-01-31."""
    time_format: str | None = None
    """How other dates are written, such as "%d/%m/%Y"."""
    coordinates: list[Column] | None = Field(default=None, min_length=2, max_length=2)
    """The two columns or variables with the position of each row; splits then use spatial blocks."""
    class_names: list[str] | dict[str, str] | None = None
    """Names for the labels 1, 2, 3..., or a table such as { 0 = "water", 4 = "wood" }."""
    categorical: list[Column] = Field(default=[])
    """Columns whose values are categories exactly as written, even if they look like numbers."""
    numeric: list[Column] | Literal["all"] = Field(default=[])
    """Columns that are measurements, even if they look like dates, identifiers or subjects."""
    missing: list[str | float] | None = None
    """What marks a missing value, such as [-999]. In text columns it replaces NA, N/A, NaN, null and ?."""
    delimiter: str | None = Field(default=None, min_length=1, max_length=1)
    """The character between fields, or " " for any white space; detected by default."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark; detected by default."""
    header: int | None = Field(default=None, ge=0)
    """The line that holds the column names, or 0 if none does; detected by default."""
    footer: int | None = Field(default=None, ge=0)
    """The number of rows at the end of the table, such as totals, that are not data."""
    sheet: str | None = None
    """The sheet of a workbook; by default the one that holds the named columns."""
    encoding: str = "utf-8"
    """The encoding of a text table, such as "cp1252" or "utf-16"."""
    drop_bands: list[int | str] = Field(default=[])
    """Bands of a scene to leave out, by name or counted from 1, such as ["104-108", 220, "B09"]."""
    no_data: float | None = None
    """A stored pixel value that means no measurement, besides the one that the image's file declares."""
    unlabelled: list[int] | None = None
    """The values of a ground-truth map that mean no label; by default [0], unless it declares another."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.name is None and self.path is None:
            raise ValueError('no data is named; write path = "..." with the data file')
        if self.name is not None and (
            keys := [key for key in self.list_specified_keys() if key not in ("name", "positive")]
        ):
            raise ValueError(f"`{keys[0]}` has no effect on an imported dataset; give it on import instead")
        if self.features and self.ignore:
            raise ValueError("`ignore` has no effect beside `features`; keep one of them")
        if self.delimiter in ('"', "\n", "\r"):
            raise ValueError(f'{self.delimiter!r} cannot be the delimiter; write one such as ";" or "\\t"')
        try:
            "".encode(self.encoding)
        except LookupError, ValueError:
            raise ValueError(f'encoding {self.encoding!r} is not known; write one such as "cp1252"') from None
        return self

    def list_specified_keys(self) -> list[str]:
        """Return the keys that differ from their defaults."""
        return list(self.model_dump(exclude_defaults=True))

    def list_role_columns(self) -> list[Column]:
        """Return the columns that have a role other than that of a feature."""
        columns = (self.target, self.groups, self.weights, self.time, *self.auxiliary)
        return [*(column for column in columns if column is not None), *(self.coordinates or ())]
