"""Reader for CSV and other text tables, delimited by commas, semicolons, tabs, bars or white space."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data import limits
from hpcval.batch.data.formats import table_builder
from hpcval.batch.data.formats.block_splitting import BlockSplitter, infer_column_types
from hpcval.batch.data.formats.delimiter_detection import detect_delimiter
from hpcval.batch.data.formats.field_splitting import normalize_records, split_rows
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.formats.table_builder import HeaderHints, Row, TableBuilder, take_sample
from hpcval.batch.data.tables.cells import Cells, ChunkedText
from hpcval.batch.data.tables.table import Table, normalize_name
from hpcval.batch.data.tables.targets import DEFAULT_TARGET_NAMES
from hpcval.engine.errors import InputError

MAX_SAMPLE_CHARACTERS = 2**21
SAMPLE_BLOCK_CHARACTERS = 2**16
BLOCK_CHARACTERS = 2**21
"""The block size for a narrow table. Wide tables use larger blocks, since Arrow has a cost per column."""
MIN_COLUMNAR_CHARACTERS = 2**18
"""A smaller block is converted to Python strings, which is faster than importing Arrow's compute module."""
MIN_COLUMNAR_ROWS = 256
"""With fewer rows in a block, Arrow's cost per column outweighs its faster conversion."""


def read_delimited_tables(source: SourceFile, section: DataSection, hints: HeaderHints) -> Iterator[Table]:
    """Yield the data rows in chunks."""
    # Decompress first, so that an excessive compression ratio is rejected before any slow parsing.
    with source.decompress_to_path() as path:
        text_file = _TextFile(path, section.encoding, str(source))
        try:
            yield from _read_tables(text_file, section, hints)
        except UnicodeError as error:
            raise InputError(
                f"{source}, line {text_file.find_undecodable_line()}: this is not {section.encoding} text; "
                'save the table as UTF-8, or set `encoding`, to "cp1252" for most Western Windows files and '
                '"utf-16" for Excel\'s Unicode text'
            ) from error


def _read_tables(text_file: _TextFile, section: DataSection, hints: HeaderHints) -> Iterator[Table]:
    source, start_line_number = text_file.source, hints.line_number or 1
    delimiter = section.delimiter or detect_delimiter(text_file.read_head(start_line_number), hints.names)
    sample = take_sample(text_file.read_rows(delimiter, start_line_number))
    builder = TableBuilder(sample, source, "line", hints, delimiter)
    column_count = len(builder.names)
    blocks = text_file.read_blocks(delimiter, builder.first_data_line, _choose_block_size(column_count))
    splitter = None
    for line_number, records in blocks:
        block = None
        if _is_large_block(records) and not builder.pending_line_numbers:
            splitter = splitter or _create_splitter(builder, sample, section, delimiter)
            block = splitter.split(records)
        if block is None or (block.blank_line_indices and hints.keeps_empty_rows):
            yield from builder.build_from_rows(split_rows(records, delimiter, line_number))
        else:
            columns: list[Cells] = [ChunkedText([column]) for column in block.columns]
            blank_line_numbers = [line_number + index for index in block.blank_line_indices]
            if blank_line_numbers and delimiter != " ":
                lines = records.split("\n")
                builder.empty_row_locations += [
                    number for number in blank_line_numbers if delimiter in lines[number - line_number]
                ]
            yield builder.build_from_columns(line_number + block.line_indices, columns, blank_line_numbers)
    builder.check_has_rows()


def _create_splitter(
    builder: TableBuilder, sample: list[Row], section: DataSection, delimiter: str
) -> BlockSplitter:
    column_count = len(builder.names)
    rows = [
        fields[:column_count]
        for line_number, fields in sample
        if line_number >= builder.first_data_line and len(fields) >= column_count
    ]
    label_columns = [section.target or "", section.groups or "", *section.categorical, *DEFAULT_TARGET_NAMES]
    label_names = {normalize_name(column) for column in label_columns if isinstance(column, str)}
    label_indices = {
        *(index for index, name in enumerate(builder.names) if normalize_name(name) in label_names),
        *(
            column - 1 if column > 0 else column_count + column
            for column in label_columns
            if isinstance(column, int)
        ),
    }
    column_types = [] if section.decimal == "," else infer_column_types(rows, label_indices)
    return BlockSplitter(delimiter, column_count, builder.header_fields, column_types)


def _is_large_block(records: str) -> bool:
    """Estimate the row count from the length of the first line, which avoids scanning the block."""
    return len(records) >= max(MIN_COLUMNAR_CHARACTERS, MIN_COLUMNAR_ROWS * records.index("\n"))


def _choose_block_size(column_count: int) -> int:
    return BLOCK_CHARACTERS * (1 + min(column_count // 128, 15))


@dataclass(frozen=True)
class _TextFile:
    """A decompressed text file. Each method reads it afresh, from a line number that counts from 1."""

    path: Path
    encoding: str
    source: str
    """The file's name in messages."""

    def read_head(self, line_number: int) -> str:
        """Return the lines from which the delimiter is detected."""
        lines: list[str] = []
        character_count = 0
        with self.path.open(encoding=self.encoding) as file:
            for line in islice(self._iter_lines(file), line_number - 1, None):
                lines.append(line.removesuffix("\n"))
                character_count += len(line)
                is_large = character_count > MAX_SAMPLE_CHARACTERS and len(lines) > 8
                if is_large or len(lines) == table_builder.MAX_SAMPLE_ROWS:
                    break
        return "\n".join(lines) + "\n"

    def read_rows(self, delimiter: str, line_number: int) -> Iterator[Row]:
        for block_line_number, records in self.read_blocks(delimiter, line_number, SAMPLE_BLOCK_CHARACTERS):
            yield from split_rows(records, delimiter, block_line_number)

    def read_blocks(self, delimiter: str, line_number: int, block_size: int) -> Iterator[tuple[int, str]]:
        """Yield blocks of about `block_size` characters of normalised records, each with its line number."""
        with self.path.open(encoding=self.encoding) as file:
            for _ in islice(self._iter_lines(file), line_number - 1):
                pass
            remainder = ""
            # The block size grows with an unclosed field, so that rescanning it takes linear time.
            while text := file.read(max(block_size, len(remainder))):
                text = remainder + text + file.readline(limits.MAX_LINE_BYTES + 1)
                if (last_line_length := len(text) - text.rfind("\n", 0, -1) - 1) > limits.MAX_LINE_BYTES:
                    last_line_number = line_number + text.count("\n", 0, -1)
                    limits.check_line_length(last_line_length, self.source, last_line_number)
                text = text if text.endswith("\n") else f"{text}\n"
                records, remainder, is_malformed = normalize_records(text, delimiter)
                if records:
                    yield line_number, records
                    line_number += records.count("\n")
                if is_malformed:
                    raise self._build_quoting_error(line_number, "text follows a closing quote")
                if len(remainder) > limits.MAX_LINE_BYTES:
                    break
        if remainder:
            raise self._build_quoting_error(line_number, "a quote is never closed")

    def find_undecodable_line(self) -> int:
        """Re-read the file to locate a decoding error."""
        line_number = 1
        with suppress(UnicodeError), self.path.open(encoding=self.encoding, errors="surrogateescape") as file:
            for line in self._iter_lines(file):
                line.encode()
                line_number += 1
        return line_number

    def _iter_lines(self, file: TextIO) -> Iterator[str]:
        for line_number, line in enumerate(iter(lambda: file.readline(limits.MAX_LINE_BYTES + 1), ""), 1):
            limits.check_line_length(len(line), self.source, line_number)
            yield line

    def _build_quoting_error(self, line_number: int, reason: str) -> InputError:
        return InputError(
            f"{self.source}, line {line_number}: the row cannot be split into fields ({reason}); close its "
            "quotes and double those inside a field, or set `delimiter`"
        )
