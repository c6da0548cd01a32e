"""The area of each class of a map, with the stratified estimate where the test sample allows one.

The estimate reads the confusion matrix from the test-set log, and never a test label.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcval.batch.common.csv_cells import format_label_cell, join_columns
from hpcval.batch.common.output_files import open_output
from hpcval.batch.data.scenes.ground_units import GroundScale, PixelGrid
from hpcval.batch.results.run_results import Results
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.statistics.area_estimation import (
    MIN_STRATUM_SAMPLE_SIZE,
    AreaEstimate,
    estimate_class_areas,
)

SQUARE_METRES_PER_HECTARE = 10_000
MAX_EXCESS_ADJACENCY = 0.5
"""Of the test pixels that a random sample would leave isolated, the fraction that may touch another."""
ESTIMATE_COLUMNS = ("estimated_area", "standard_error", "low", "high")


class ClassAreas(NamedTuple):
    classes: tuple[str, ...]
    unit: str
    pixel_counts: Array
    mapped_areas: Array
    estimate: AreaEstimate | None = None


class ClassAreaCounter:
    """Sums the strips of a classification map."""

    def __init__(self, grid: PixelGrid, classes: tuple[str, ...], results: Results | None) -> None:
        self._grid, self._scale, self._classes = grid, GroundScale.from_grid(grid), classes
        self._results, self._row_offset = results, 0
        self._pixel_counts, self._areas = np.zeros(len(classes), int), np.zeros(len(classes))
        self._test_pixels = self._training_pixels = _PixelProbe(np.zeros(0, int))
        self._training_classes = np.zeros(0, int)
        if results and (test_split := results.plan.test_split) and grid.matches_dataset(test_split.dataset):
            dataset, indices = results.plan.dataset, results.plan.non_test_indices
            self._test_pixels = _PixelProbe(test_split.dataset.source_indices[test_split.row_indices])
            if grid.matches_dataset(dataset):
                self._training_pixels = _PixelProbe(dataset.source_indices[indices])
                self._training_classes = dataset.rows.y[indices]

    def add_strip(self, class_indices: Array) -> None:
        """`class_indices` has shape (strip_height, width), and is -1 where there is no data."""
        areas = self._scale.compute_pixel_areas(self._row_offset, len(class_indices)).ravel()
        if self._scale.is_metric:
            areas /= SQUARE_METRES_PER_HECTARE
        for probe in (self._test_pixels, self._training_pixels):
            probe.read_strip(self._row_offset * self._grid.shape[1], class_indices.ravel(), areas)
        self._pixel_counts += _sum_by_class(class_indices.ravel(), None, len(self._classes))
        self._areas += _sum_by_class(class_indices.ravel(), areas, len(self._classes))
        self._row_offset += len(class_indices)

    def get_mapped_areas(self) -> ClassAreas:
        unit = "ha" if self._scale.is_metric else "pixel"
        return ClassAreas(self._classes, unit, self._pixel_counts, self._areas)

    def summarize_areas(self, table_name: str) -> tuple[ClassAreas, list[str]]:
        """Return the areas with their estimate if there is one, and notes, such as why there is none."""
        mapped = self.get_mapped_areas()
        try:
            classes, counts = self._get_sample_counts()
            estimate = self._estimate_areas(counts)
        except InputError as error:
            return mapped, [
                f"{table_name} has only pixel counts, which misclassification biases, because {error}."
            ]
        notes = []
        is_unsampled = counts.sum(axis=0)[: len(self._areas)] < MIN_STRATUM_SAMPLE_SIZE
        if names := [classes[index] for index in np.flatnonzero(is_unsampled & (self._areas > 0))]:
            notes.append(
                f"Fewer than {MIN_STRATUM_SAMPLE_SIZE} test pixels are mapped as {', '.join(names)}, so "
                "each interval allows for that whole area."
            )
        padding = (0, len(classes) - len(self._classes))
        pixel_counts, areas = np.pad(self._pixel_counts, padding), np.pad(self._areas, padding)
        return ClassAreas(classes, mapped.unit, pixel_counts, areas, estimate), notes

    def write_table(self, path: Path) -> list[str]:
        """Write the areas as CSV. Return the notes of `summarize_areas`."""
        (classes, unit, pixel_counts, mapped_areas, estimate), notes = self.summarize_areas(str(path))
        columns = {
            "class": [*map(format_label_cell, classes)],
            "unit": [unit] * len(classes),
            "mapped_pixels": pixel_counts.tolist(),
            "mapped_area": [f"{area:.10g}" for area in mapped_areas],
        }
        for index, name in enumerate(ESTIMATE_COLUMNS):
            columns[name] = [f"{area:.10g}" for area in estimate[index]] if estimate else [""] * len(classes)
        with open_output(path) as output_path:
            output_path.write_text(join_columns([name, *cells] for name, cells in columns.items()), "utf-8")
        return notes

    def _get_sample_counts(self) -> tuple[tuple[str, ...], Array]:
        """Return the logged classes and confusion matrix. Raise InputError unless they can be used."""
        if (results := self._results) is None:
            raise InputError("an exported model has no test sample; predict with its run file")
        section, evaluation = results.plan.run.config.test, results.test_evaluation
        if section is None:
            raise InputError("the run has no test set")
        if section.train_per_class:
            raise InputError(
                "with train_per_class, the probability that a pixel is tested depends on its true class"
            )
        if section.is_drawn and (unit := results.plan.row_metadata.resolve_spatial_sampling(section)):
            raise InputError(
                f"the test set consists of whole {unit}s, and is not a sample of single pixels; for labels "
                'that are sample points, set sampling = "random" under [test]'
            )
        if not len(self._test_pixels.indices):
            raise InputError("the test pixels are not on this image")
        self._check_unclustered()
        if not section.probability_sample:
            raise InputError(
                "labelled pixels are usually chosen, and not a probability sample of the scene. If these are "
                "a random or systematic sample, set probability_sample = true under [test]"
            )
        if evaluation is None or (counts := evaluation.confusion_matrix) is None:
            raise InputError("the test set is not scored yet; run `hpcval test` first")
        if (counts.sum(axis=0) != _sum_by_class(self._test_pixels.classes, None, len(counts))).any():
            raise InputError("this map differs at the test pixels from the one that `hpcval test` scored")
        return tuple(evaluation.classes), counts

    def _check_unclustered(self) -> None:
        """Compare the fraction of test pixels that have a horizontal neighbour with a random sample's."""
        indices = self._test_pixels.indices
        isolated_mask = ~np.isin(indices + 1, indices) & ~np.isin(indices - 1, indices)
        expected_fraction = (1 - len(indices) / max(1, self._pixel_counts.sum())) ** 2
        if isolated_mask.mean() < (1 - MAX_EXCESS_ADJACENCY) * expected_fraction:
            raise InputError(
                f"{1 - isolated_mask.mean():.0%} of the test pixels adjoin another, so they are patches and "
                "not a sample of single pixels"
            )

    def _estimate_areas(self, counts: Array) -> AreaEstimate:
        """Training pixels cannot be in the sample, so they leave the strata and count with their labels."""
        training, class_count = self._training_pixels, len(counts)
        mapped_areas = np.pad(self._areas, (0, class_count - len(self._areas)))
        stratum_areas = mapped_areas - _sum_by_class(training.classes, training.areas, class_count)
        known_areas = _sum_by_class(self._training_classes, training.areas, class_count)
        return estimate_class_areas(counts, stratum_areas.clip(min=0), known_areas)


class _PixelProbe:
    """Records the mapped class and the area of the pixels at the flat `indices`."""

    def __init__(self, indices: Array) -> None:
        self.indices = indices
        self.classes, self.areas = np.full(len(indices), -1), np.zeros(len(indices))

    def read_strip(self, start_index: int, class_indices: Array, areas: Array) -> None:
        mask = (self.indices >= start_index) & (self.indices < start_index + len(class_indices))
        offsets = self.indices[mask] - start_index
        self.classes[mask], self.areas[mask] = class_indices[offsets], areas[offsets]


def _sum_by_class(class_indices: Array, weights: Array | None, class_count: int) -> Array:
    """The index -1 is ignored."""
    return np.bincount(class_indices + 1, weights, class_count + 1)[1:]
