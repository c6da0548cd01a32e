"""The layout module is the only definition of the store's paths."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
LITERAL_STORE_PATH = re.compile(r"""store */ *f?["']""")


def test_only_the_layout_module_joins_literals_to_the_store_path():
    paths = (path for package in ("batch", "tui", "hpcval") for path in (ROOT / package).rglob("*.py"))
    matches = [path for path in paths if LITERAL_STORE_PATH.search(path.read_text())]
    assert matches == [ROOT / "batch" / "store" / "layout.py"]
