"""Whether two scenes cover the same ground, by their georeferences."""

from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.scene_metadata import Tile
from hpcval.batch.data.schema import Schema


def has_same_ground(dataset: Dataset, earlier: Dataset) -> bool:
    """Scenes on one georeferenced grid have the same pixels, whatever their bands and dates."""
    grid, earlier_grid = (
        (each.schema.shape, each.schema.crs, each.schema.transform) for each in (dataset, earlier)
    )
    return bool(earlier.image_key and all(grid)) and grid == earlier_grid


def are_disjoint_scenes(schema: Schema, earlier: Schema) -> bool:
    """Return False unless both are georeferenced scenes. Sites often share file names, such as B02.tif."""
    tiles, earlier_tiles = _list_tiles(schema), _list_tiles(earlier)
    if not all(tile.crs and tile.transform for tile in (*tiles, *earlier_tiles)):
        return False
    from hpcval.batch.data.scenes.georeference import measure_coverage

    return not any(
        measure_coverage(tile, other) or measure_coverage(other, tile)
        for tile in tiles
        for other in earlier_tiles
    )


def _list_tiles(schema: Schema) -> tuple[Tile, ...]:
    if schema.scene_metadata and schema.scene_metadata.tiles:
        return schema.scene_metadata.tiles
    return (Tile(schema.shape, schema.crs, schema.transform),)
