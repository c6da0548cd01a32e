"""Seeded fuzzing of the parsers. HPCVAL_FUZZ multiplies the number of rounds."""

import csv
import io
import math
import os
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data import limits
from hpcval.batch.data.formats import delimited, table_builder
from hpcval.batch.data.formats.block_splitting import BlockSplitter
from hpcval.batch.data.formats.field_splitting import normalize_records, split_rows
from hpcval.batch.data.formats.libsvm import parse_libsvm
from hpcval.batch.data.loading import load_dataset
from hpcval.batch.data.prediction_input import read_prediction_chunks
from hpcval.batch.data.preview import preview_data
from hpcval.batch.data.tables import number_parsing
from hpcval.batch.data.tables.number_parsing import parse_number, parse_with_arrow
from hpcval.engine.errors import InputError
from tests.batch.data.sample_text import (
    CLEAN_CSV,
    CLEAN_LIBSVM,
    ROLES_CSV,
    TABLE_VARIANTS,
)

ROUND_MULTIPLIER = int(os.environ.get("HPCVAL_FUZZ", "1"))
TOKENS = [
    *(bytes([byte]) for byte in b'0123456789 \t\n\r:#.,;|"+-eE?_\0\xff\x0b'),
    *(
        word.encode()
        for word in ["qid:", "nan", "inf", "1e308", "9" * 25, "NA", "kind", "\u2212", "\u0663", "\u00b2"]
    ),
    b"9" * 5000,
    b"\xef\xbb\xbf",
]


def mutate_content(rng, content):
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        start, source = rng.randint(0, len(content)), rng.randint(0, len(content))
        new = rng.choice([b"", content[source : source + rng.randint(1, 30)], *rng.sample(TOKENS, 3)])
        content[start : start + rng.choice([0, 0, 1, 1, 5, 1000])] = new
    return bytes(content)


def parse_by_grammar(text):
    """Return the rows of LIBSVM text, or the number of the first invalid line."""

    def parse_float(token):
        assert re.fullmatch(rb"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", token)
        assert len(re.sub(rb"[eE].*|\D", b"", token)) <= 1100
        assert math.isfinite(float(token))
        return float(token)

    rows = []
    for line, content in enumerate(re.split(rb"\r\n|\r|\n", text), 1):
        if tokens := re.findall(rb"[^ \t]+", content.partition(b"#")[0]):
            try:
                label = math.nan if b":" in tokens[0] else parse_float(tokens.pop(0))
                qid = parse_float(tokens.pop(0)[4:]) if tokens and tokens[0].startswith(b"qid:") else math.nan
                pairs = [token.partition(b":") for token in tokens]
                assert all(
                    index.isdigit() and float(index) <= limits.MAX_FEATURE_INDEX for index, _, _ in pairs
                )
                indices = [float(index) for index, _, _ in pairs]
                assert indices == sorted(set(indices))
                rows.append([line, label, qid, *indices, *(parse_float(value) for _, _, value in pairs)])
            except AssertionError:
                return line
    return rows


def test_libsvm_parser_follows_the_grammar():
    rng, accepted_count = random.Random(0), 0
    seeds = [CLEAN_LIBSVM, "1 qid:3 0:1.25e+3 12:-.5 # note\r\n3:4\n", "1\n" * 9, "1:1 2:2 3:3 4:4 5:5 6:6"]
    for _ in range(3000 * ROUND_MULTIPLIER):
        text = mutate_content(rng, rng.choice(seeds))
        if isinstance(expected := parse_by_grammar(text), int):
            with pytest.raises(InputError, match=f"^text, line {expected}: "):
                parse_libsvm(text, "text")
            continue
        actual, accepted_count = parse_libsvm(text, "text"), accepted_count + 1
        spans = map(slice, actual.indptr[:-1], actual.indptr[1:], strict=True)
        parts = zip(actual.lines, actual.labels, actual.qids, spans, strict=True)
        rows = [[*head, *actual.indices[span], *actual.values[span]] for *head, span in parts]
        assert len(rows) == len(expected), text
        assert all(np.array_equal(*pair, equal_nan=True) for pair in zip(rows, expected, strict=True)), text
    assert accepted_count > 500 * ROUND_MULTIPLIER


@pytest.mark.filterwarnings("error")
def test_damaged_files_are_read_or_rejected(workspace):
    rng, read_count = random.Random(1), 0
    roles = {"groups": "who", "weights": "w", "time": "day", "coordinates": [4, 5], "auxiliary": ["sex"]}
    seeds = [
        (variant, keys)
        for variant in TABLE_VARIANTS.values()
        for keys in ({"target": "kind"}, {"target": -1}, {})
    ]
    seeds += [
        (ROLES_CSV, roles),
        (CLEAN_LIBSVM, {}),
        (TABLE_VARIANTS["title"], {"target": 4, "header": 3, "footer": 1}),
    ] * 10
    for _ in range(500 * ROUND_MULTIPLIER):
        seed, keys = rng.choice(seeds)
        path, section = (
            workspace.write_file("file", mutate_content(rng, seed)),
            DataSection(path="file", **keys),
        )
        try:
            preview_data(section, workspace.directory)
            dataset = load_dataset(section, workspace.directory, workspace.store, save=False)
            read_count += len(dataset.rows) > 0
            list(
                read_prediction_chunks(
                    workspace.write_file("file", mutate_content(rng, seed)), dataset.schema, {}, {}
                )
            )
        except InputError as error:
            assert str(error).startswith(str(path))
    assert read_count > 50 * ROUND_MULTIPLIER


def test_any_dialect_gives_the_values_that_were_written(workspace):
    rng = random.Random(2)
    for _ in range(400 * ROUND_MULTIPLIER):
        delimiter = rng.choice([",", ";", "\t", "|", " ", ", "])
        decimal = rng.choice("." if "," in delimiter else ".,")
        kinds = [*rng.choices(["integer", "real", "text"], k=rng.randint(1, 5)), "real"]
        rows = [[draw_cell(rng, kind, row) for kind in kinds] for row in range(rng.randint(1, 12))]
        names = [*(rng.choice(["c{}", "band {}", "40{}"]).format(n) for n in range(len(kinds) - 1)), "y"]

        def format_field(cell, delimiter=delimiter, decimal=decimal):
            if cell is None:
                return rng.choice(["NA", "?", "" if delimiter != " " else "NaN"])
            if not isinstance(cell, str):
                return str(cell).replace(".", decimal)
            needs_quotes = '"' in cell or delimiter[0] in cell
            return '"' + cell.replace('"', '""') + '"' if needs_quotes or rng.random() < 0.2 else cell

        lines = [*rng.choice([[], ["Results"], ["# from the lab", ""]])]
        lines += [delimiter.join(map(format_field, row)) for row in [names, *rows]]
        content = rng.choice(["\n", "\r\n"]).join(lines)
        workspace.write_file("file", content)
        section = DataSection(path="file", target="y", task="regression", features=names[:-1])
        dataset = load_dataset(section, workspace.directory, workspace.store, save=False)
        assert dataset.rows.y.tolist() == [row[-1] for row in rows], content
        for index, actual in enumerate(dataset.rows.x.T):
            levels = dataset.schema.level_names[index] if kinds[index] == "text" else None
            cells = [row[index] for row in rows]
            expected = [np.nan if cell is None else levels.index(cell) if levels else cell for cell in cells]
            assert_array_equal(actual, expected, content)


def draw_cell(rng, kind, row):
    if kind == "text":
        return rng.choice(["y", "oak", "old oak", "a,b", "u;v", 'the "best"', "plot 7", "x|z"])
    if kind == "integer":
        return None if row and rng.random() < 0.2 else rng.randint(-5, 2000)
    return rng.randint(-9999, 9999) / 100


@pytest.mark.slow
def test_columnar_and_row_wise_conversion_agree(workspace, monkeypatch):
    rng, split_results = random.Random(3), []
    monkeypatch.setattr(table_builder, "MAX_SAMPLE_ROWS", 12)
    monkeypatch.setattr(table_builder, "CHUNK_CELL_COUNT", 1)
    monkeypatch.setattr(delimited, "MIN_COLUMNAR_ROWS", 0)

    split_block = BlockSplitter.split

    def record_split(*arguments):
        split_results.append(split_block(*arguments))
        return split_results[-1]

    monkeypatch.setattr(BlockSplitter, "split", record_split)

    def load_outcome(columnar):
        monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 150 if columnar else 2**21)
        monkeypatch.setattr(delimited, "MIN_COLUMNAR_CHARACTERS", 0 if columnar else math.inf)
        monkeypatch.setattr(number_parsing, "MIN_ARROW_CELL_COUNT", 0 if columnar else math.inf)
        section = DataSection(path="file", target="kind")
        try:
            dataset = load_dataset(section, workspace.directory, workspace.store, save=False)
        except InputError as error:
            return str(error)
        return dataset.key, dataset.notes

    variants = [variant for variant in TABLE_VARIANTS.values() if isinstance(variant, str)]
    variants += [re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN_CSV)] * 5
    for _ in range(200 * ROUND_MULTIPLIER):
        variant = rng.choice(variants)
        rows = "".join(variant.splitlines(keepends=True)[-4:])
        content = (
            (variant + rows * 20).encode() + mutate_content(rng, rows * 2) + rows.encode() * rng.randrange(25)
        )
        workspace.write_file("file", content)
        assert load_outcome(columnar=True) == load_outcome(columnar=False), content
    assert sum(map(bool, split_results)) > 200 * ROUND_MULTIPLIER and None in split_results


@pytest.mark.parametrize("delimiter", [",", ";", "§"])
def test_rows_are_split_like_the_csv_module(delimiter):
    rng, invalid_count = random.Random(6), 0
    tokens = ["a", "ü", ",", delimiter, delimiter, "\n", '"', '""', f'{delimiter} "', '"x\n,y"']
    for _ in range(1000 * ROUND_MULTIPLIER):
        text = "".join(rng.choices(tokens, k=rng.randrange(12))) + "\n"
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        expected, line_number, is_valid = [], 1, True
        try:
            for fields in reader:
                expected.append((line_number, [field.lstrip(" ") for field in fields] or [""]))
                line_number = reader.line_num + 1
        except csv.Error:
            is_valid = False
            invalid_count += 1
        records, remainder, _ = normalize_records(text, delimiter)
        assert (list(split_rows(records, delimiter, 1)), not remainder) == (expected, is_valid), text
    assert 100 * ROUND_MULTIPLIER < invalid_count < 900 * ROUND_MULTIPLIER


def test_arrow_parses_numbers_like_python():
    rng, converted_count = random.Random(4), 0
    for _ in range(3000 * ROUND_MULTIPLIER):
        decimal_mark, cells = rng.choice(".,"), f"{rng.lognormvariate(0, 30)!r}\0-12\0NA\0\0001.50"
        joined = mutate_content(rng, cells.replace(".", decimal_mark)).decode(errors="replace")
        if (actual := parse_with_arrow(joined, decimal_mark)) is not None:
            assert_array_equal(
                actual, [parse_number(cell, decimal_mark) for cell in joined.split("\0")], joined
            )
            converted_count += 1
    assert converted_count > 300 * ROUND_MULTIPLIER


@pytest.mark.slow
def test_arrow_text_behaves_like_its_joined_cells():
    rng, converted_count = random.Random(5), 0
    for _ in range(3000 * ROUND_MULTIPLIER):
        content = mutate_content(rng, f"{rng.lognormvariate(0, 30)!r},a\n-12,b\n,c\nnan,d\n-12,e\n1.50,f\n")
        text = io.StringIO(content.decode(errors="replace"), newline=None).read().removesuffix("\n")
        records = normalize_records(f"{text}\n", ",").records
        column_types = rng.choice([(), ("float64", "dictionary"), ("dictionary", "binary")])
        block = BlockSplitter(",", 2, column_types=column_types).split(records) if records else None
        for column in block.columns if block else ():
            cells, (texts, codes) = str(column).split("\0"), column.factorize()
            assert (texts, [texts[code] for code in codes]) == (list(dict.fromkeys(cells)), cells)
            if (actual := column.cast_to_floats()) is not None:
                assert_array_equal(actual, [parse_number(cell, ".") for cell in cells], str(cells))
                converted_count += 1
    assert converted_count > 300 * ROUND_MULTIPLIER
