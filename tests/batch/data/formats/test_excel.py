from datetime import datetime

import openpyxl
import pytest
from numpy.testing import assert_array_equal

from hpcval.engine.errors import InputError
from tests.batch.data.sample_text import CELLS, CLEAN_X, assert_clean_table


def write_workbook(workspace, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(workspace.directory / "book.xlsx")
    return "book.xlsx"


def test_sheet_is_inferred_or_named(workspace):
    offset = [["Survey"], [], *([None, *row] for row in CELLS)]
    assert_clean_table(
        workspace.load_training(
            path=write_workbook(workspace, notes=[["read me"]], data=offset), target="kind"
        )
    )
    path = write_workbook(workspace, first=CELLS[:3], second=CELLS)
    with pytest.raises(InputError, match="sheets 'first' and 'second' hold tables"):
        workspace.load_training(path=path, target="kind")
    dataset = workspace.load_training(path=path, target="kind", sheet="Second")
    assert_clean_table(dataset)
    assert_array_equal(workspace.read_features(dataset, path=f"{path}:first"), CLEAN_X[:2])


def test_number_cells_have_no_decimal_mark(workspace):
    rows = [["t", 400.125, "y"], [datetime(2024, 1, 2), 1.234, 0], [datetime(2024, 1, 1, 12), "2,5", 1]]
    dataset = workspace.load_training(path=write_workbook(workspace, data=rows), target="y", time="t")
    assert (dataset.schema.feature_names, dataset.rows.x.tolist()) == (("400.125",), [[1.234], [2.5]])
    assert dataset.times[0] - dataset.times[1] == 12 * 3600


def load_merged(workspace, rows, references, **keys):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for reference in references:
        book.active.merge_cells(reference)
    book.save(workspace.directory / "train")
    return workspace.load_training(target="kind", **keys)


def test_merged_cells_fill_their_rows_and_columns(workspace):
    rows = [["Survey"], ["kind", "a", "b"], ["yes", 1, 2], [None, 3], ["no", 5], [None], ["no", 8, 7]]
    dataset = load_merged(workspace, rows, ["A1:C1", "A3:A4", "B4:C4", "A5:A6", "B5:C6"])
    assert dataset.schema.feature_names == ("a", "b")
    assert dataset.rows.x.tolist() == [[1, 2], [3, 3], [5, 5], [5, 5], [8, 7]]
    assert dataset.rows.y.tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("header", "references"),
    [
        ([["kind", "Measured"], [None, "a", "b"]], ["A1:A2", "B1:C1"]),
        ([["kind", "a", "b"], [None, "cm", "kg"]], ["A1:A2"]),
        ([["kind", "a", "b"], []], ["A1:A2", "B1:B2", "C1:C2"]),
        ([["Survey"], [], ["kind", "a", "b"]], ["A1:C2"]),
    ],
)
def test_merged_header_cells_are_not_data(workspace, header, references):
    dataset = load_merged(workspace, [*header, ["yes", 1, 2], ["no", 4, 3], ["no", 0, 9]], references)
    assert (dataset.schema.feature_names, dataset.rows.classes) == (("a", "b"), ("no", "yes"))
    assert dataset.rows.x.tolist() == [[1, 2], [4, 3], [0, 9]]
