"""`python -m tests.tui.screenshots` runs the demo and writes docs/images from the TUI running in tmux."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.tui.screen_image import render_screen_image
from tests.tui.tmux_server import start_tmux_server

ROOT = Path(__file__).resolve().parents[2]
COLUMN_COUNT, LINE_COUNT = 160, 46
SCREENSHOTS = [
    ("configure", "all are done", "F4"),
    ("results", "(?s)best .* worst.*Validation curve", "F7"),
    ("heat-map", "(?s)best .* worst(?!.*Validation curve)", "2"),
    ("scene", "Scene: ground truth", "6"),
    ("decision", "(?s)Selected.*best .* worst", "F8"),
]
"""The name of each image, the pattern that shows that its screen is ready, and the key that opens it."""


def main():
    output_directory = ROOT / "docs" / "images"
    output_directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "examples")
        shutil.copytree(ROOT / "examples", directory, ignore=shutil.ignore_patterns("hpcval-store"))
        subprocess.run([sys.executable, "-m", "hpcval", "batch", "demo.toml"], cwd=directory, check=True)
        with start_tmux_server(directory) as tmux:
            tmux.start_tui("TERM=xterm-256color", "LC_ALL=C.UTF-8", size=(COLUMN_COUNT, LINE_COUNT))
            tmux.wait_for_text("demo +finished")
            for name, pattern, key in SCREENSHOTS:
                tmux.wait_for_text(pattern, key)
                image = render_screen_image(tmux.capture_stable_screen(), COLUMN_COUNT)
                image.save(output_directory / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
