"""The plug-in family of docs/families.md."""

import json
import tomllib
from pathlib import Path

from tests.batch.studies.linear_data import make_linear_data


def test_documented_family_registers_through_its_entry_point(write_csv_run, hpcval, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "families.md").read_text().partition("## Adding a family")[2]
    pyproject_text, module_text = (
        page.split(f"```{language}\n")[1].split("```")[0] for language in ("toml", "python")
    )
    ((group, entries),) = tomllib.loads(pyproject_text)["project"]["entry-points"].items()
    (tmp_path / "lab_models.py").write_text(module_text)
    (dist_info := tmp_path / "lab_models-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-models\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text(f"[{group}]\ncentroid = {entries['centroid']}\n")
    x = make_linear_data(100, 2)["x"]
    path = write_csv_run('[[model]]\nfamily = "centroid"\npower = [1, 2]\nbags = 3\n', x, y=x[:, 0] > 0)
    process = hpcval("study", "capacity", path, "--format", "json", env={"PYTHONPATH": str(tmp_path)})
    assert max(json.loads(process.stdout)[0]["series"][1]["y"]) < 0.15
