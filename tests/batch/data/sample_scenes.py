"""A sample scene, and writers for the raster formats."""

import numpy as np
import rasterio

from hpcval.engine.family import Prediction

LABEL_MAP = np.kron([[3, 0, 7], [7, 12, 3]], np.ones((6, 5))).astype(np.uint8)
CUBE = (
    100 * LABEL_MAP[..., None].astype(int) + np.random.default_rng(0).integers(1, 40, (12, 15, 4))
).astype(np.int16)
GEOREFERENCE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_600_000)}
PROFILE = {"profile": "morphological", "profile_components": 2, "profile_area": [4, 20]}


def write_geotiff(workspace, name, image, **options):
    bands = np.moveaxis(np.atleast_3d(image), -1, 0)
    layout = dict(zip(("count", "height", "width"), bands.shape, strict=True)) | GEOREFERENCE | options
    with rasterio.open(workspace.directory / name, "w", driver="GTiff", dtype=bands.dtype, **layout) as file:
        file.write(bands)
    return name


def write_envi(workspace, name, image, interleave="bsq", extra=""):
    image = np.atleast_3d(image)
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    workspace.write_file(f"{name}.img", image.transpose(axes).astype(">i2").tobytes())
    lines, samples, bands = image.shape
    workspace.write_file(
        f"{name}.hdr",
        f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\nheader offset = 0\ndata type = 2\n"
        f"interleave = {interleave}\nbyte order = 1\n"
        f"map info = {{UTM, 1, 1, 500000, 4600000, 10, 10, 33, North, WGS-84}}\n{extra}",
    )
    return name


def load_scene(workspace, cube=CUBE, label_map=LABEL_MAP, **keys):
    return workspace.load_training(
        path=write_geotiff(workspace, "cube.tif", cube),
        labels=write_geotiff(workspace, "gt.tif", label_map),
        **keys,
    )


def classify_by_first_band(chunks):
    """Classify pixels, reading ahead like a classifier that distributes chunks over MPI ranks."""
    return (Prediction(np.searchsorted([500, 1000], x[:, 0])) for x in list(chunks))
