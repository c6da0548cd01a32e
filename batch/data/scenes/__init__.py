"""Images whose pixels are the samples: cubes, their label rasters and attribute profiles."""
