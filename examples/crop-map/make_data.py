"""Write a synthetic scene laid out like Sentinel-2's: band files for two dates, and surveyed parcels."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from rasterio.features import rasterize
from rasterio.warp import transform_geom
from scipy.ndimage import gaussian_filter

SIDE = 240
CRS, TRANSFORM = "EPSG:32633", rasterio.Affine(10, 0, 400_000, 0, -10, 5_800_000)
PARCEL_COUNT, SURVEYED_COUNT = 220, 120
DATES = ("2025-05-12", "2025-08-05")
PLANT_COVER = {"wheat": (0.8, 0.15), "maize": (0.15, 0.8), "grass": (0.7, 0.6), "potato": (0.3, 0.6)}
"""The mean fraction of the ground that each crop covers on each date."""
BANDS = {"B03": (10, 0.13, 0.08), "B04": (10, 0.17, 0.04), "B08": (10, 0.24, 0.45), "B11": (20, 0.32, 0.18)}
"""The resolution in metres, and the reflectances of soil and of plants."""


def write_band(path: Path, reflectance: np.ndarray, resolution: int) -> None:
    step = resolution // 10
    values = reflectance.reshape(SIDE // step, step, SIDE // step, step).mean(axis=(1, 3))
    profile = {
        "crs": CRS,
        "transform": TRANSFORM @ rasterio.Affine.scale(step),
        "dtype": "uint16",
        "nodata": 0,
    }
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *values.shape, count=1, **profile) as file:
        file.write(np.round(10_000 * values + 1000).clip(1), 1)
        file.scales, file.offsets = [1e-4], [-0.1]


def main() -> None:
    rng = np.random.default_rng(0)
    extent = shapely.box(*rasterio.transform.array_bounds(SIDE, SIDE, TRANSFORM))
    seeds = shapely.multipoints(rng.uniform(extent.bounds[:2], extent.bounds[2:], (PARCEL_COUNT, 2)))
    parcels = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds, ordered=True)), extent)
    parcel_map = rasterize(zip(parcels, range(PARCEL_COUNT), strict=True), (SIDE, SIDE), transform=TRANSFORM)
    crops = rng.choice(list(PLANT_COVER), PARCEL_COUNT)
    for date_index, date in enumerate(DATES):
        covers = np.array([PLANT_COVER[crop][date_index] for crop in crops]) + rng.normal(
            0, 0.06, PARCEL_COUNT
        )
        cover = (covers[parcel_map] + rng.normal(0, 0.12, (SIDE, SIDE))).clip(0, 1)
        brightness = 1 + 2 * gaussian_filter(rng.normal(size=(SIDE, SIDE)), 5)
        for name, (resolution, soil, plants) in BANDS.items():
            reflectance = brightness * (soil + cover * (plants - soil)) + rng.normal(0, 0.01, (SIDE, SIDE))
            write_band(Path(date, f"{name}.tif"), reflectance, resolution)
    interiors = shapely.buffer(parcels[:SURVEYED_COUNT], -15)
    polygons = [shapely.geometry.shape(transform_geom(CRS, "EPSG:4326", polygon)) for polygon in interiors]
    attributes = [crops[:SURVEYED_COUNT].astype(object)]
    pyogrio.raw.write(
        "parcels.gpkg",
        shapely.to_wkb(polygons),
        attributes,
        ["crop"],
        crs="EPSG:4326",
        geometry_type="Polygon",
    )


if __name__ == "__main__":
    main()
