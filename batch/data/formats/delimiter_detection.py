"""Detection of a text table's delimiter from its first lines."""

from collections.abc import Sequence
from typing import NamedTuple

from hpcval.batch.data.formats.field_splitting import WHITE_SPACE, normalize_records, split_rows
from hpcval.batch.data.formats.header_detection import count_matching_names, estimate_column_count
from hpcval.batch.data.formats.table_builder import is_blank_row
from hpcval.batch.data.tables.number_parsing import is_number_like

CANDIDATE_DELIMITERS = "\t;|,"
"""A tie goes to the earlier one, since a comma may also be a decimal mark."""


class _DelimiterScore(NamedTuple):
    """How well a delimiter splits the sample. Scores compare lexicographically; higher is better."""

    name_count: int = 0
    """The largest number of expected column names in one row."""
    row_count: int = 0
    """The number of rows with the most common field count, if that exceeds 1."""
    number_count: int = 0
    """The number of numeric fields in the last ten of these rows."""


def detect_delimiter(sample: str, expected_names: Sequence[str]) -> str:
    """Return the delimiter that best splits `sample`, which consists of whole lines."""
    # All delimiters that do not occur in the sample have the same score, so only the first one competes.
    absent = [delimiter for delimiter in CANDIDATE_DELIMITERS if delimiter not in sample]
    scores = {
        delimiter: _score_delimiter(sample, delimiter, expected_names)
        for delimiter in CANDIDATE_DELIMITERS
        if delimiter not in absent[1:]
    }
    best_delimiter = max(scores, key=scores.__getitem__)
    best, white_space = scores[best_delimiter], _score_delimiter(sample, WHITE_SPACE, expected_names)
    if white_space.name_count != best.name_count or not best.row_count:
        return WHITE_SPACE if white_space > best else best_delimiter
    # Text fields contain spaces too, so white space must also yield more numeric fields.
    threshold = best.number_count if white_space.row_count > best.row_count else 2 * best.number_count
    if white_space.row_count >= best.row_count and white_space.number_count > threshold:
        return WHITE_SPACE
    return best_delimiter


def _score_delimiter(sample: str, delimiter: str, expected_names: Sequence[str]) -> _DelimiterScore:
    records = normalize_records(sample, delimiter).records
    rows = [fields for _, fields in split_rows(records, delimiter, 1) if not is_blank_row(fields)]
    if not rows:
        return _DelimiterScore()
    column_count = estimate_column_count(rows)
    name_count, header_length = max(
        (count_matching_names(fields, expected_names), len(fields)) for fields in rows
    )
    if name_count and header_length == 1 < column_count:  # It splits a single column at its decimal commas.
        return _DelimiterScore()
    regular_rows = [fields for fields in rows if len(fields) == column_count > 1]
    number_count = sum(is_number_like(field) for fields in regular_rows[-10:] for field in fields)
    return _DelimiterScore(name_count, len(regular_rows), number_count)
