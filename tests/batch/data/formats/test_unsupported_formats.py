"""Files of formats that have no reader are named as such, and are not parsed as text tables."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.engine.errors import InputError

FRAME = pd.DataFrame({"a": [1.5, 2.5], "y": ["yes", "no"]})


def write_database(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("rows", connection)


@pytest.mark.parametrize(
    ("write_file", "expected"),
    [
        (FRAME.to_feather, "Feather"),
        (FRAME.to_json, "JSON"),
        (lambda path: FRAME.to_json(path, orient="records", indent=2), "JSON"),
        (lambda path: FRAME.to_json(path, orient="records", lines=True), "JSON"),
        (write_database, "SQLite"),
    ],
)
def test_error_names_the_format(tmp_path, write_file, expected):
    write_file(path := tmp_path / "table")
    with pytest.raises(InputError, match=f"this is .*{expected}.* Parquet"):
        _ = SourceFile(path).format
