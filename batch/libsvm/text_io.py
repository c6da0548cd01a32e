"""Text input and output shared by the LIBSVM commands: data files, numbers and warnings."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from hpcval.batch.common.output_files import open_output
from hpcval.batch.data import limits
from hpcval.batch.data.formats.libsvm import LibsvmRows, parse_libsvm, read_libsvm
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.matrices import needs_sparse_storage
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array, Matrix

CHUNK_VALUE_COUNT = 2**19
"""The approximate number of values that are formatted at a time."""


def read_data_file(path: Path) -> LibsvmRows:
    """Read labelled rows from a file, or from a pipe such as /dev/stdin."""
    if not path.is_fifo():
        return read_libsvm(path)
    data = parse_libsvm(path.read_bytes(), path)
    if not len(data.labels) or np.isnan(data.labels).any():
        raise InputError(f"{path}: the pipe has no rows, or a row without a label; check its input")
    return data


def build_feature_matrix(data: LibsvmRows, first_index: int) -> Matrix:
    """Return a matrix with at least one column, whose column j holds feature `first_index + j`."""
    feature_count = max(1, data.max_index + 1 - first_index)
    is_sparse = needs_sparse_storage(len(data.labels), feature_count, len(data.values))
    return data.to_matrix(first_index, feature_count, is_sparse)


def read_lines(path: Path) -> list[bytes]:
    """Return the lines of a file that may be compressed, without a byte order mark."""
    with SourceFile.from_path(path).open_stream() as stream:
        limits.check_memory(8 * path.stat().st_size, f"{path}: the file")
        return stream.read().removeprefix(b"\xef\xbb\xbf").splitlines()


def parse_numbers(tokens: Iterable[bytes], location: str, count: int, as_integers: bool = False) -> Array:
    """Parse exactly `count` finite numbers. `location` names the file and line in errors."""
    numbers = []
    for token in tokens:
        try:
            number = float(token)
        except ValueError:
            number = np.nan
        is_valid = (abs(number) < 2**31 and number.is_integer()) if as_integers else abs(number) < np.inf
        if not is_valid:
            expected = "an integer below 2^31" if as_integers else "a finite number"
            raise InputError(
                f"{location}: {quote_token(token)} is not {expected}; correct it, or regenerate the file"
            )
        numbers.append(number)
    if len(numbers) != count:
        raise InputError(
            f"{location}: expected {count} numbers, got {len(numbers)}; check whether the file is truncated"
        )
    return np.array(numbers, int if as_integers else float)


def quote_token(token: bytes) -> str:
    """Return the start of `token`, quoted for an error message."""
    return repr(token[:40].decode(errors="replace"))


def write_text(path: Path, chunks: Iterable[str]) -> None:
    """Write the concatenated `chunks` to the output file `path`."""
    with open_output(path) as output_path, output_path.open("w", encoding="utf-8") as stream:
        stream.writelines(chunks)


def format_full_precision(value: float) -> str:
    """Format `value` as LIBSVM does labels, predictions and header values."""
    return f"{value:.17g}"


def format_shortest(value: float) -> str:
    """Return the shortest text that parses to `value`, so that a value read from text keeps its digits."""
    return repr(value).removesuffix(".0")


def format_sparse_rows(
    leading_values: Array, indptr: Array, indices: Array, values: Array, format_value: Callable[[float], str]
) -> Iterator[str]:
    """Yield chunks of lines, each a row of `leading_values` followed by its `index:value` pairs.

    `leading_values` has shape (row_count, leading_count); `indptr`, `indices` and `values` are in CSR layout.
    As in LIBSVM, a space follows every item.
    """
    row_count, leading_count = leading_values.shape
    chunk_row_count = max(1, CHUNK_VALUE_COUNT * row_count // max(1, leading_values.size + len(values)))
    for start in range(0, row_count, chunk_row_count):
        chunk_leading = leading_values[start : start + chunk_row_count]
        chunk_indptr = indptr[start : start + chunk_row_count + 1]
        value_slice = slice(chunk_indptr[0], chunk_indptr[-1])
        pair_counts = np.diff(chunk_indptr)
        # A line's tokens are its leading values, two for each pair, and a newline.
        line_ends = np.cumsum(leading_count + 2 * pair_counts + 1)
        first_pair_positions = line_ends - 1 - 2 * pair_counts
        leading_positions = first_pair_positions[:, None] + np.arange(-leading_count, 0)
        pair_positions = np.repeat(first_pair_positions - 2 * chunk_indptr[:-1], pair_counts)
        pair_positions = pair_positions + 2 * np.arange(value_slice.start, value_slice.stop)
        tokens = np.full(line_ends[-1], "\n", object)
        tokens[leading_positions] = _format_tokens(chunk_leading, format_full_precision, " ")
        tokens[pair_positions] = _format_tokens(indices[value_slice], str, ":")
        tokens[pair_positions + 1] = _format_tokens(values[value_slice], format_value, " ")
        yield "".join(tokens.tolist())


def _format_tokens(numbers: Array, format_value: Callable[[float], str], suffix: str) -> Array:
    """Format each unique number once, since most files contain few."""
    # Adding zero converts -0 to 0. With return_counts, `unique` sorts and does not import numpy.ma.
    unique_numbers = np.unique(numbers + 0, return_counts=True)[0]
    unique_tokens = np.array([format_value(number) + suffix for number in unique_numbers.tolist()], object)
    tokens: Array = unique_tokens[np.searchsorted(unique_numbers, numbers)]
    return tokens


def print_warning(message: str) -> None:
    """Print `message` to standard error in LIBSVM's format."""
    print(f"WARNING: {message}", file=sys.stderr)
