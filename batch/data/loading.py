"""Loading of the files that [data] and [test] name. A file is parsed once, then served from the store."""

from dataclasses import replace
from pathlib import Path

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.config.run_file import Run
from hpcval.batch.data import catalog
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.data.feature_statistics import FeatureStatistics
from hpcval.batch.data.formats.file_lists import resolve_source
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.input_check import InputChecker
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Task

READER_REVISION = 3
"""Part of the cache key. Increment it when a reader gives a different result for the same bytes."""


def load_dataset(
    section: DataSection, directory: Path, store: Path, task_hint: Task | None = None, save: bool = True
) -> Dataset:
    """Return the dataset that [data] names, with paths relative to `directory`.

    `task_hint` is the task that the models or the metric imply, if any. With `save=False` nothing is written.
    """
    if (source := resolve_source(directory, section.path)) is None:
        name = str(section.name)
        if imported := catalog.follow_pointer(store, catalog.get_name_pointer_path(store, name)):
            return imported
        raise catalog.build_not_found_error(store, name)
    labels_source = resolve_source(directory, section.labels)
    _check_labels_are_not_bands(source, labels_source)
    options = section.model_dump(mode="json", exclude={"path", "labels"}, exclude_defaults=True)
    key_parts = (READER_REVISION, _compute_fingerprint(source), _compute_fingerprint(labels_source), options)
    for cached_hint in dict.fromkeys((task_hint, None)):
        cached = catalog.load_cached_dataset(
            store, catalog.get_source_pointer_path(store, *key_parts, cached_hint), save
        )
        if (
            cached
            and (cached_hint == task_hint or cached.rows.task == task_hint)
            and _is_image_located(cached, source, store)
        ):
            return cached
    from hpcval.batch.data.readers import read_training_dataset  # Slow to import, and unused on a cache hit.

    dataset = read_training_dataset(source, labels_source, section, task_hint)
    dataset = replace(dataset, file_name=source.path.name).with_content_key()
    if not save:
        return dataset
    return catalog.save_dataset(dataset, store, catalog.get_source_pointer_path(store, *key_parts, task_hint))


def load_test_dataset(
    training: Dataset,
    section: DataSection,
    directory: Path,
    store: Path,
    path: str | list[str] | None,
    labels: str | list[str] | None = None,
    save: bool = True,
) -> Dataset:
    """Return the rows that [test] names by `path` and `labels`, in the columns of `training`.

    Classes that the training data lacks are numbered last.
    """
    source, labels_source = resolve_source(directory, path), resolve_source(directory, labels)
    _check_labels_are_not_bands(source or resolve_source(directory, section.path), labels_source)
    options = training.schema.section.model_dump(mode="json", exclude={"path", "labels"})
    fingerprints = _compute_fingerprint(source), _compute_fingerprint(labels_source)
    pointer_path = catalog.get_source_pointer_path(
        store, READER_REVISION, training.key, options, *fingerprints
    )
    cached = catalog.load_cached_dataset(store, pointer_path, save)
    if cached and _is_image_located(cached, source, store):
        return cached
    from hpcval.batch.data.readers import read_test_dataset

    dataset = read_test_dataset(training, source, labels_source, store)
    if source is not None and (statistics := FeatureStatistics.from_rows(training.rows)):
        checker = InputChecker(training.schema, statistics)
        checker.add_rows(dataset.rows.x)
        if error := checker.find_error(allows_shifted_features=True):
            raise InputError(f"{source}: {error}")
    named_source = source or labels_source
    dataset = replace(dataset, file_name=named_source.path.name if named_source else "").with_content_key()
    return catalog.save_dataset(dataset, store, pointer_path) if save else dataset


def load_unlabelled(run: Run, training: Dataset, save: bool) -> Dataset | None:
    """Return a scene's sampled pixels, or else the rows without a target and those of `unlabelled_path`.

    Return None if there is no such source. With `save`, the result is cached in the run's store.
    """
    section, test_section = run.config.data, run.config.test
    extra_source = resolve_source(run.directory, section.unlabelled_path)
    data_source = test_source = None
    if training.schema.is_scene:
        if extra_source:
            raise InputError("a scene's own unlabelled pixels are used; remove `unlabelled_path`")
        key = hash_values(READER_REVISION, training.key, run.config.seed)
    else:
        if training.source_row_count > len(training.rows):
            data_source = resolve_source(run.directory, section.path)
        if not (data_source or extra_source):
            return None
        if test_section and training.rows.groups is not None:
            test_source = resolve_source(run.directory, test_section.path)
        sources = data_source, extra_source, test_source
        fingerprints = [source and source.compute_fingerprint() for source in sources]
        key = hash_values(READER_REVISION, training.key, training.schema.to_record(), fingerprints)
    if record := hdf5.read_intact_record(layout.get_unlabelled_path(run.store, training.key, key)):
        return Dataset.from_record(*record)
    if training.schema.is_scene:
        from hpcval.batch.data.scenes.unlabelled_pixels import sample_unlabelled_pixels

        dataset = sample_unlabelled_pixels(training, run.store, run.config.seed)
    else:
        from hpcval.batch.data.readers import read_unlabelled_rows  # Slow to import.

        dataset = read_unlabelled_rows(
            training,
            section,
            data_source,
            resolve_source(run.directory, section.labels),
            extra_source,
            test_source,
        )
    dataset = replace(dataset, key=key)
    return catalog.save_unlabelled(dataset, training, run.store) if save else dataset


def import_dataset(
    section: DataSection, directory: Path, store: Path, name: str, overwrite: bool = False
) -> Dataset:
    """Read a file into the store under `name`, which a run file can then give instead of a path."""
    pointer_path = catalog.get_name_pointer_path(store, name)
    dataset = load_dataset(section, directory, store)
    if not overwrite and catalog.read_keys_by_name(store).get(name, dataset.key) != dataset.key:
        raise InputError(
            f"{store}: another dataset is already named {name!r}; choose another --name, or add --replace"
        )
    return catalog.save_dataset(dataset, store, pointer_path)


def _check_labels_are_not_bands(source: SourceFile | None, labels_source: SourceFile | None) -> None:
    if source and labels_source and len(source.members) > 1:
        band_paths = {member.path.resolve() for member in source.members}
        for member in labels_source.members:
            if member.path.resolve() in band_paths:
                raise InputError(
                    f"{member}: this file of `labels` also matches `path`, which would make the labels a "
                    "band; write a narrower `path`"
                )


def _is_image_located(dataset: Dataset, source: SourceFile | None, store: Path) -> bool:
    """Return False if a cached scene refers to image files at other paths, so that it is read again."""
    if not (dataset.image_key and source):
        return True
    from hpcval.batch.data.scenes.stored_images import has_moved

    return not has_moved(dataset.image_key, source, store)


def _compute_fingerprint(source: SourceFile | None) -> list[str] | None:
    return None if source is None else source.compute_fingerprint()
