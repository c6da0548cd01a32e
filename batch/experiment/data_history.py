"""What a store knows about the rows of a dataset: its other versions, their test sets and their runs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.data import catalog
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.schema import Schema
from hpcval.batch.experiment.row_matching import RowMatch, match_rows, may_share_rows
from hpcval.batch.store import hdf5, layout
from hpcval.batch.store.run_identity import list_plans
from hpcval.engine.rows import Array
from hpcval.engine.splitting.split_table import SplitTable


class RelatedDataset(NamedTuple):
    schema: Schema
    source_indices: Array
    match: RowMatch


class EarlierDraw(NamedTuple):
    """A stored test set, expressed in the rows of the current dataset."""

    known_mask: Array
    """The rows that its dataset contains."""
    test_mask: Array
    missing_training_count: int
    """The number of its training rows that an edit has removed or made unrecognisable."""
    rows_key: str
    generation: int
    """The length of the chain of draws that it inherits from."""


@dataclass(frozen=True, eq=False)
class DataHistory:
    store: Path
    dataset: Dataset
    excluded_key: str = ""
    """A dataset that is not compared: for a test file, the run's own training data."""

    @cached_property
    def related_datasets(self) -> dict[str, RelatedDataset]:
        """The datasets that share rows with `dataset` or are a version of it, by key; also itself."""
        dataset = self.dataset
        identity = RowMatch(np.arange(len(dataset.rows)), True)
        related = {dataset.key: RelatedDataset(dataset.schema, dataset.source_indices, identity)}
        for entry in catalog.list_datasets(self.store):
            has_same_name = bool(entry.file_name) and entry.file_name == dataset.file_name
            is_similar = has_same_name or may_share_rows(dataset.schema, entry.schema)
            if is_similar and entry.key not in (dataset.key, self.excluded_key):
                with hdf5.skip_damaged_file():
                    other = catalog.open_dataset(self.store, entry.key)
                    match = match_rows(dataset, other)
                    if match.is_version or (match.earlier_indices >= 0).any():
                        related[entry.key] = RelatedDataset(other.schema, other.source_indices, match)
        return related

    def find_datasets_containing(self, row_indices: Array) -> list[str]:
        """Return the keys of the other datasets that contain any of the rows at `row_indices`."""
        return [
            key
            for key, related in self.related_datasets.items()
            if key != self.dataset.key and (related.match.earlier_indices[row_indices] >= 0).any()
        ]

    @cached_property
    def plans(self) -> list[tuple[str, Path, dict[str, Any]]]:
        """The run name, the path and the metadata of each intact plan in the store."""
        return [
            (run_name, path, metadata)
            for run_name in layout.list_run_names(self.store)
            for path, metadata in hdf5.read_intact_metadata(list_plans(self.store, run_name)).items()
        ]

    @cached_property
    def test_draws(self) -> dict[Path, dict[str, Any]]:
        """The metadata of each intact test split in the store."""
        splits = hdf5.read_intact_metadata(hdf5.list_records(layout.get_splits_directory(self.store)))
        return {path: metadata for path, metadata in splits.items() if "test" in metadata}

    def find_earlier_draws(
        self, settings: Mapping[str, Any], read_settings: Callable[[Mapping[str, Any]], object]
    ) -> list[EarlierDraw]:
        """Return, latest first, the test sets drawn with the same `settings`, target and grouping.

        A plan replaces a split that is damaged or missing. `read_settings` maps its metadata to its settings.
        """
        roles = _get_split_roles(self.dataset.schema)
        datasets = {
            key: related
            for key, related in self.related_datasets.items()
            if _get_split_roles(related.schema) == roles
        }
        ranked_draws, drawn_keys = [], set()
        for path, metadata in self.test_draws.items():
            if metadata.items() >= settings.items() and (related := datasets.get(metadata["dataset"])):
                with hdf5.skip_damaged_file():
                    splits = SplitTable.from_arrays(hdf5.read_record(path).arrays)
                    indices = splits.get_training_indices(0), splits.get_validation_indices(0)
                    draw = _build_draw(metadata, related, *indices)
                    ranked_draws.append(((draw.generation, path.stat().st_mtime_ns), draw))
                    drawn_keys.add(metadata["dataset"])
        for _, path, metadata in self.plans:
            key = metadata["dataset"]
            if key in datasets.keys() - drawn_keys and read_settings(metadata) == settings:
                with hdf5.skip_damaged_file(), hdf5.open_record(path) as (_, file):
                    draw = _build_draw(metadata, datasets[key], file["kept"][()], file["test"][()])
                    ranked_draws.append(((draw.generation, path.stat().st_mtime_ns), draw))
        return [draw for _, draw in sorted(ranked_draws, key=lambda item: item[0], reverse=True)]

    def find_evaluated_rows_key(self) -> str | None:
        """Return the `rows_key` under which another version of a test file was first evaluated, if any."""
        row_counts = {
            key: len(related.source_indices)
            for key, related in self.related_datasets.items()
            if key != self.dataset.key and (related.match.earlier_indices >= 0).any()
        }
        paths = hdf5.list_records(layout.get_test_log_directory(self.store)) if row_counts else []
        files = hdf5.read_intact_metadata(paths).values()
        for entry in (entry for metadata in files for entry in metadata.get("entries", [metadata])):
            if any(row_counts.get(key) == entry["rows"] for key in entry["sources"]):
                return str(entry["drawn"])
        return None

    def count_trained_rows(self, row_indices: Array, ignored_run: str | None = None) -> dict[str, int]:
        """Return, for each run that has trained on any of the rows at `row_indices`, on how many."""
        counts = {}
        for run_name in (name for name in layout.list_run_names(self.store) if name != ignored_run):
            trained_mask = np.zeros(len(row_indices), bool)
            for related, training_indices in self._iter_training_sets(run_name):
                trained_mask |= np.isin(related.match.earlier_indices[row_indices], training_indices)
            if trained_mask.any():
                counts[run_name] = int(trained_mask.sum())
        return counts

    def _iter_training_sets(self, run_name: str) -> Iterator[tuple[RelatedDataset, Array]]:
        seen_keys = set()
        for plan_run_name, path, metadata in self.plans:
            related = self.related_datasets.get(metadata["dataset"])
            if plan_run_name == run_name and related and metadata["sample"] not in seen_keys:
                with hdf5.skip_damaged_file(), hdf5.open_record(path) as (_, file):
                    yield related, file["kept"][()]
                    seen_keys.add(metadata["sample"])


def compute_rows_key(source_indices: Array) -> str:
    """Return the key of a test set that consists of these rows of a file."""
    return hash_values(source_indices.astype(np.int64))


def _get_split_roles(schema: Schema) -> tuple[object, ...]:
    section = schema.section
    return section.target, bool(schema.labels), section.groups, section.coordinates


def _build_draw(
    metadata: Mapping[str, Any], related: RelatedDataset, training_indices: Array, test_indices: Array
) -> EarlierDraw:
    earlier_indices = related.match.earlier_indices
    missing_count = int((~np.isin(training_indices, earlier_indices)).sum())
    return EarlierDraw(
        known_mask=earlier_indices >= 0,
        test_mask=np.isin(earlier_indices, test_indices),
        missing_training_count=missing_count if related.match.is_version else 0,
        rows_key=metadata.get("drawn") or compute_rows_key(related.source_indices[test_indices]),
        generation=metadata.get("generation", 0),
    )
