"""The list of runs in a directory, for run files that do not validate."""

import pytest

from hpcval.batch.jobs.overview import RunOverview


@pytest.mark.parametrize(
    ("content", "expected_note"), [(b"[data\n", "is not valid TOML"), (b"\xff\xfe", "is not UTF-8")]
)
def test_unparsable_run_file_is_listed_as_invalid(tmp_path, content, expected_note):
    (tmp_path / "run.toml").write_bytes(content)
    (summary,) = RunOverview(tmp_path).list_runs()
    assert summary.state == "invalid"
    assert "run.toml" in summary.note and expected_note in summary.note


def test_incomplete_run_file_is_listed_and_other_toml_files_are_not(tmp_path):
    (tmp_path / "run.toml").write_text('store = "out"\n[data]\npath = "a.csv"\ntypo = 1\n[[model]]\n')
    (tmp_path / "pyproject.toml").write_text("[project]\n")
    (summary,) = RunOverview(tmp_path).list_runs()
    assert (summary.state, summary.data_source, summary.families) == ("new", "a.csv", ("?",))
    assert summary.store == tmp_path / "out"
