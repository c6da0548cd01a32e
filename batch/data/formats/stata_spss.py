"""Reader for Stata (.dta) and SPSS (.sav, .zsav) files."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from hpcval.batch.config.data_section import Column
from hpcval.batch.data import limits
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.tables.number_parsing import format_numeric_label
from hpcval.batch.data.tables.table import Table
from hpcval.engine.extras import import_optional

type KnownLevels = Mapping[Column, Collection[str]]
"""The levels of some columns; none for a column that must be numeric."""

_BYTES_PER_VALUE = 40
"""pyreadstat returns lists of Python objects."""


def read_stata_spss_chunks(
    source: SourceFile, encoding: str | None, known_levels: KnownLevels
) -> Iterator[Any]:
    """Yield the rows as one `pyarrow.Table`, in which declared missing values are null.

    A column whose values all have value labels is categorical, with the labels as levels. For a column in
    `known_levels`, the labels apply if they are among its levels, so that a file to
    predict is read like the training file.
    """
    import pyarrow as pa

    description = "a Stata file" if source.format == "stata" else "an SPSS file"
    pyreadstat = import_optional("pyreadstat", "tables", f"{source}: reading {description}")
    read_file = pyreadstat.read_dta if source.format == "stata" else pyreadstat.read_sav
    with source.decompress_to_path() as path, source.translate_reader_errors():
        _, metadata = read_file(path, metadataonly=True, encoding=encoding, output_format="dict")
        value_count = (metadata.number_rows or 0) * metadata.number_columns
        limits.check_memory(_BYTES_PER_VALUE * value_count, f"{source}: {value_count:,} values")
        columns, metadata = read_file(path, encoding=encoding, output_format="dict")
        header = Table(str(source), list(columns), [], np.arange(0))
        levels_by_index = {
            index: levels for column, levels in known_levels.items() for index in header.find_columns(column)
        }
        arrays = {}
        for index, (name, values) in enumerate(columns.items()):
            labels = _make_labels_distinct(metadata.variable_value_labels.get(name, {}))
            if labels and _should_apply_labels(values, labels, levels_by_index.get(index)):
                level_names = [labels.get(value) or _format_code(value) for value in values]
                arrays[name] = pa.array(level_names, pa.string()).dictionary_encode()
            else:
                arrays[name] = pa.array(values, from_pandas=True)
    yield pa.table(arrays)


def _should_apply_labels(
    values: list[Any], labels: Mapping[Any, str], levels: Collection[str] | None
) -> bool:
    if levels is not None:
        return not set(levels).isdisjoint(labels.values())
    return all(value in labels or not _format_code(value) for value in set(values))


def _make_labels_distinct(labels: Mapping[Any, str]) -> dict[Any, str]:
    """Append the code to a label that several codes share. A blank label is no label."""
    label_counts = Counter(label.strip() for label in labels.values())
    return {
        code: label if label_counts[label] == 1 else f"{label} ({_format_code(code)})"
        for code, raw_label in labels.items()
        if (label := raw_label.strip())
    }


def _format_code(code: object) -> str:
    """Return "" for a missing value."""
    if code is None or code != code:
        return ""
    return format_numeric_label(code) if isinstance(code, int | float) else str(code)
