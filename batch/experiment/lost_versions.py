"""Earlier versions of a dataset whose stored copy is damaged or missing, so that no row can be matched."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.run_file import Run
from hpcval.batch.data.dataset import Dataset
from hpcval.batch.experiment.data_history import DataHistory, EarlierDraw
from hpcval.batch.store import hdf5, layout


class LostVersion(NamedTuple):
    key: str
    plans: list[tuple[str, dict[str, Any]]]
    """The run name and the metadata of each plan that uses it."""
    draws: list[dict[str, Any]]
    """The metadata of the test sets that were drawn from it."""


def describe_origin(run: Run, dataset: Dataset) -> dict[str, str]:
    """Return the metadata by which a test set's record is recognised if its dataset is lost."""
    schema = dataset.schema
    columns = hash_values(dataset.file_name, schema.column_names, schema.feature_count, schema.labels)
    return {"columns": columns} | ({} if run.is_benchmark_member else {"run": run.name})


def find_lost_versions(run: Run, history: DataHistory) -> list[LostVersion]:
    """Return the unreadable datasets that `run` used, or that have the file name and columns of its data.

    A missing dataset that no plan uses was removed on purpose, and does not count.
    """
    plans_by_key, dataset_keys = defaultdict(list), set()
    for run_name, _, plan in history.plans:
        for key in {plan["dataset"], (plan["test"] or plan)["dataset"]}:
            plans_by_key[key].append((run_name, plan))
            if run_name == run.name and not run.is_benchmark_member:
                dataset_keys.add(key)
    origin, all_draws = describe_origin(run, history.dataset), history.test_draws.values()
    dataset_keys |= {
        draw["dataset"] for draw in all_draws if any(item in draw.items() for item in origin.items())
    }
    versions = []
    for key in sorted(dataset_keys - {history.excluded_key, *history.related_datasets}):
        path = layout.get_dataset_path(history.store, key)
        if (path.exists() or plans_by_key[key]) and not hdf5.is_intact(path):
            draws = [draw for draw in all_draws if draw["dataset"] == key]
            versions.append(LostVersion(key, plans_by_key[key], draws))
    return versions


def find_uncontinued_version(
    versions: Iterable[LostVersion],
    draws: Sequence[EarlierDraw],
    settings: Mapping[str, Any],
    read_settings: Callable[[Mapping[str, Any]], object],
) -> LostVersion | None:
    """Return a version that has a test set with `settings`, which none of the readable `draws` continues."""
    if any(draw.known_mask.all() for draw in draws):
        return None
    latest_generation = max((draw.generation for draw in draws), default=-1)
    for version in versions:
        generations = [
            draw.get("generation", 0) for draw in version.draws if draw.items() >= settings.items()
        ]
        generations += [0 for _, plan in version.plans if read_settings(plan) == settings]
        if generations and max(generations) >= latest_generation:
            return version
    return None


def describe_lost_versions(versions: Iterable[LostVersion]) -> tuple[str, ...]:
    """Return a note on the runs that may have trained on the test rows, if there are any."""
    if run_names := sorted({name for version in versions for name, _ in version.plans}):
        return (
            f"Earlier runs ({', '.join(run_names)}) used a version of the data that is damaged or missing in "
            "the store, so they may have trained on the test rows.",
        )
    return ()
