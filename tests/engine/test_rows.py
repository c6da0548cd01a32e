import pytest

from hpcval.engine.rows import parse_labels


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(("-1", "+1"), [-1, 1]), (("0", "10"), [0, 10]), (("007", "7"), ["007", "7"]), (("1", "a"), ["1", "a"])],
)
def test_labels_are_integers_only_if_none_is_a_code_or_text(labels, expected):
    assert parse_labels(labels).tolist() == expected
