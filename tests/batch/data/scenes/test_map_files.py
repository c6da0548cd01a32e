"""Cloud-Optimised GeoTIFFs, and the ground size of pixels."""

import resource

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.crs import CRS

from hpcval.batch.data.scenes.geotiff_output import (
    BandLayout,
    assign_class_codes,
    build_class_layout,
    open_cog_writer,
)
from hpcval.batch.data.scenes.ground_units import GroundScale, PixelGrid

WGS84_SURFACE_SQUARE_METRES = 5.10065621724e14


def build_grid(epsg, shape, *transform):
    return PixelGrid(shape, CRS.from_epsg(epsg).to_wkt(), transform)


def test_class_map_is_cloud_optimised_with_mode_overviews(tmp_path):
    codes, path = assign_class_codes(["1", "9"]), tmp_path / "map.tif"
    image = np.tile(np.uint8([[1, 9], [9, 9]]), (300, 270))
    image[:, 300:] = 1
    grid = build_grid(32633, image.shape, 10, 0, 500_000, 0, -10, 4_600_000)
    with open_cog_writer(path, grid, build_class_layout(codes, ["water", "forêt"])) as append_strip:
        for strip in np.split(image[..., None], [7, 550]):
            append_strip(strip)
    with rasterio.open(path) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.overviews(1), file.block_shapes) == ([2, 4], [(256, 256)])
        assert (file.tags(1)["CLASS_9"], file.colorinterp[0].name, file.nodata) == ("forêt", "palette", 0)
        assert_array_equal(file.read(1), image)
        offsets = [int(file.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1, level)) for level in (1, 0, None)]
        assert offsets == sorted(offsets) and int(file.get_tag_item("IFD_OFFSET", "TIFF", 1, 1)) < offsets[0]
    with rasterio.open(path, overview_level=0) as overview:
        assert_array_equal(overview.read(1), image[1::2, 1::2])
    assert list(tmp_path.iterdir()) == [path]


def test_truncated_write_raises_and_keeps_the_earlier_file(tmp_path):
    image, path = np.random.default_rng(0).random((300, 300, 1), np.float32), tmp_path / "map.tif"

    def write_image():
        with open_cog_writer(path, PixelGrid((300, 300), "", ()), BandLayout(["value"])) as append_strip:
            append_strip(image)

    write_image()
    content, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for fraction in (0.1, 0.5, 0.7, 0.9, 0.999):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(fraction * len(content)), limits[1]))
        try:
            with pytest.raises(OSError):
                write_image()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == content


def test_geographic_pixels_sum_to_the_surface_of_the_ellipsoid():
    scale = GroundScale.from_grid(build_grid(4326, (360, 720), 0.5, 0, -180, 0, -0.5, 90))
    areas = np.vstack([scale.compute_pixel_areas(0, 60), scale.compute_pixel_areas(60, 300)])
    assert_allclose(areas.sum(), WGS84_SURFACE_SQUARE_METRES, rtol=2e-4)
    latitudes = np.radians(89.75 - np.arange(360) / 2)
    relative_areas = np.cos(latitudes) / (1 - 0.00669438 * np.sin(latitudes) ** 2) ** 2
    assert_allclose(areas[:, 0] / areas[180, 0], relative_areas, rtol=1e-3)


@pytest.mark.parametrize(
    ("epsg", "origin", "expected_side"),
    [(32633, (500_000, 4_600_000), 10), (2263, (1e6, 2e5), 3.048), (3857, (0, 8_399_738), 5.008)],
    ids=["UTM", "feet", "Web Mercator at 60 degrees"],
)
def test_projected_pixels_have_their_ground_size(epsg, origin, expected_side):
    scale = GroundScale.from_grid(build_grid(epsg, (1, 5), 10, 0, origin[0], 0, -10, origin[1]))
    assert_allclose(scale.compute_pixel_areas(0, 1), np.full((1, 5), expected_side**2), rtol=1e-3)
    assert_allclose([scale.pixel_width, scale.pixel_height], expected_side, rtol=2e-3)


@pytest.mark.parametrize("crs", ["", 'LOCAL_CS["site",UNIT["metre",1]]'])
def test_pixels_are_the_unit_without_a_position_on_earth(crs):
    assert not GroundScale.from_grid(PixelGrid((3, 3), crs, (2, 0, 0, 0, -2, 0))).is_metric
