"""Another Python's packages on PYTHONPATH."""

import os
import sys

from hpcval.python_path import demote_incompatible_paths


def test_only_incompatible_paths_move_to_the_end(tmp_path, monkeypatch):
    (tmp_path / "stack" / "numpy").mkdir(parents=True)
    paths = [str(tmp_path / name) for name in ("stack", "lib/python3.9/site-packages", "project")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    monkeypatch.setattr(sys, "path", [*paths, "installed"])
    demote_incompatible_paths()
    assert sys.path == [paths[2], "installed", *paths[:2]]
