"""`LabelledPixels`: what a scene's label files say about its pixels."""

from typing import NamedTuple

from hpcval.engine.rows import Array, Task


class LabelledPixels(NamedTuple):
    pixel_indices: Array
    """Ascending flat indices into the image."""
    labels: Array
    """Numbers, or text in an object array."""
    name: str = "label"
    """The name of the target."""
    polygon_indices: Array | None = None
    """For vector labels, the group of each pixel."""
    class_names: tuple[tuple[str, str], ...] = ()
    """For label rasters, the declared `(value, name)` pairs."""
    task_hint: Task | None = None
    """The task that the files imply, whatever the labels' values."""

    def take(self, selection: Array) -> LabelledPixels:
        """Return the pixels at `selection`, which is a mask or indices."""
        return self._replace(
            pixel_indices=self.pixel_indices[selection],
            labels=self.labels[selection],
            polygon_indices=None if self.polygon_indices is None else self.polygon_indices[selection],
        )
