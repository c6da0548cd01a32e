"""The generated reference page."""

from pathlib import Path

from hpcval.batch.config.reference import render_reference

REFERENCE_PAGE = Path(__file__).parents[3] / "docs" / "reference.md"


def test_reference_page_is_up_to_date():
    assert REFERENCE_PAGE.read_text() == render_reference(), "run `make reference`"
