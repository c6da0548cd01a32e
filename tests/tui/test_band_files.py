import tomllib

import pytest

from tests.batch.data.conftest import Workspace
from tests.batch.data.scenes.test_band_files import write_bands
from tests.batch.data.scenes.test_vector_labels import make_box, write_layer
from tests.tui.driver import press_keys


@pytest.mark.slow
@pytest.mark.parametrize("keys", [(), ("end",)], ids=["from the bands", "from the polygons"])
async def test_run_is_created_from_band_files_and_polygons(open_app, tmp_path, keys):
    write_bands(Workspace(tmp_path), "S2_{}.tif")
    polygons = [
        make_box(column, row, column + 3, row + 3) for column in range(0, 15, 3) for row in range(0, 12, 3)
    ]
    write_layer(Workspace(tmp_path), "survey.gpkg", polygons, crop=["a", "b"] * 10)
    async with open_app(tmp_path) as pilot:
        assert ("20 polygons or points" if keys else "4 bands") in await press_keys(pilot, "f3", *keys)
        assert "Select the target column" in await press_keys(pilot, "n", "enter")
        assert "whole fields" in await press_keys(pilot, "enter", "enter")
    document = tomllib.loads((tmp_path / "S2.toml").read_text())
    assert document["data"] == {"path": "S2_B[0-9]*.tif", "labels": "survey.gpkg", "target": "crop"}
