"""The commands of the crop map example, checked against the claims of its README."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from rasterio.warp import transform

import hpcval
from hpcval.engine.errors import InputError

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "crop-map"


@pytest.mark.slow
def test_readme_gives_a_probability_map_of_the_parcels(tmp_path):
    for name in ("make_data.py", "crops.toml"):
        shutil.copy(EXAMPLE_DIRECTORY / name, tmp_path)
    python = shlex.quote(sys.executable)
    commands = "".join(re.findall(r"```sh\n(.*?)```", (EXAMPLE_DIRECTORY / "README.md").read_text(), re.S))
    script = f'python() {{ {python} "$@"; }}; hpcval() {{ python -m hpcval "$@"; }}\n{commands}'
    process = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert process.returncode == 0, process.stderr
    assert "B11_t2" in process.stdout and "whole fields" in process.stdout
    assert re.search(r"\* +linear .* mean +[\d.]+ +0\.02", process.stdout)
    assert float(re.search(r"Overall accuracy ([\d.]+)%", process.stdout)[1]) > 98.5
    assert "2025-08-05/B11.tif" in (tmp_path / "mine.toml").read_text()
    with pytest.raises(InputError, match="the run would read it as an input"):
        hpcval.results(tmp_path / "crops.toml").predict_file(
            tmp_path / "2025-*/B*", tmp_path / "2025-05-12/Best.tif"
        )

    _, _, encoded, (crops,) = pyogrio.raw.read(tmp_path / "parcels.gpkg")
    parcels = shapely.from_wkb(encoded)
    drawn_mask = ~shapely.is_empty(parcels)
    centres = shapely.get_coordinates(shapely.centroid(parcels[drawn_mask]))
    with rasterio.open(tmp_path / "probabilities.tif") as file:
        assert (file.shape, file.res) == ((240, 240), (10, 10))
        np.testing.assert_allclose(file.read().sum(axis=0), 1, atol=0.01)
        probabilities = np.array(
            [*file.sample(zip(*transform("EPSG:4326", file.crs, *centres.T), strict=True))]
        )
        assert np.mean(np.array(file.descriptions)[probabilities.argmax(axis=1)] == crops[drawn_mask]) > 0.95
