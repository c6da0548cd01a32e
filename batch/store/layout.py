"""Every path in a store. The names are part of the store format; see docs/store.md."""

import secrets
import time
from collections.abc import Sequence
from pathlib import Path

RECORD_SUFFIX = ".h5"
LOG_SUFFIX = ".log"
KEY_PATTERN = "[0-9a-f]" * 32
"""A store may be a project directory with its own results/ and models/, so only these names are its own."""
BENCHMARK_KEY_PREFIX = "benchmark-"
"""Distinguishes a pinned benchmark from the pinned plans beside it."""
MAX_NAME_TAGS = 16
TAG_LENGTH = 8


def get_datasets_directory(store: Path) -> Path:
    return store / "datasets"


def get_dataset_path(store: Path, key: str) -> Path:
    return get_datasets_directory(store) / f"{key}.h5"


def get_dataset_source_path(store: Path, source_key: str) -> Path:
    """Return the record that maps a data file and its read options to a dataset key."""
    return get_datasets_directory(store) / "sources" / f"{source_key}.h5"


def get_dataset_names_directory(store: Path) -> Path:
    return get_datasets_directory(store) / "names"


def get_dataset_name_path(store: Path, name: str) -> Path:
    """Return the record that maps the name of an imported dataset to its key."""
    return get_dataset_names_directory(store) / f"{name}.h5"


def list_dataset_pointers(store: Path) -> list[Path]:
    """Return the source and name records of all datasets."""
    return list(get_datasets_directory(store).glob("*/*.h5"))


def get_unlabelled_directory(store: Path, dataset_key: str) -> Path:
    """Return the directory of the unlabelled rows that were read in a dataset's columns."""
    return get_datasets_directory(store) / "unlabelled" / dataset_key


def get_unlabelled_path(store: Path, dataset_key: str, key: str) -> Path:
    return get_unlabelled_directory(store, dataset_key) / f"{key}.h5"


def get_image_directory(store: Path, image_key: str) -> Path:
    """Return the directory of a scene's cube and of the attribute profiles computed from it."""
    return get_datasets_directory(store) / "images" / image_key


def get_cube_path(store: Path, image_key: str) -> Path:
    return get_image_directory(store, image_key) / "cube.h5"


def get_image_pca_path(store: Path, image_key: str, revision: int) -> Path:
    return get_image_directory(store, image_key) / f"components-{revision}.h5"


def get_profile_path(store: Path, image_key: str, profile_key: str) -> Path:
    return get_image_directory(store, image_key) / f"{profile_key}.h5"


def get_splits_directory(store: Path) -> Path:
    return store / "splits"


def get_splits_path(store: Path, key: str) -> Path:
    return get_splits_directory(store) / f"{key}.h5"


def get_test_draw_path(store: Path, source_key: str, rows_key: str) -> Path:
    """Return the record of which run drew the test rows `rows_key` from the data `source_key`."""
    return get_splits_directory(store) / f"drawn-from-{source_key}" / f"{rows_key}.h5"


def get_results_directory(store: Path) -> Path:
    return store / "results"


def get_predictions_directory(store: Path, spec_key: str) -> Path:
    return get_results_directory(store) / spec_key


def get_class_scores_directory(store: Path, spec_key: str) -> Path:
    """Return the directory of selected models' out-of-fold class scores, if the metric stores none."""
    return get_predictions_directory(store, spec_key) / "scores"


def get_class_scores_path(store: Path, spec_key: str, candidate_key: str) -> Path:
    return get_class_scores_directory(store, spec_key) / f"{candidate_key}.h5"


def get_maps_directory(store: Path, spec_key: str) -> Path:
    """Return the directory of the scene's predicted maps, for the models that browsing cannot run."""
    return get_predictions_directory(store, spec_key) / "maps"


def get_map_path(store: Path, spec_key: str, model_key: str) -> Path:
    return get_maps_directory(store, spec_key) / f"{model_key}.h5"


def get_user_scores_directory(store: Path, spec_key: str, metric_key: str) -> Path:
    """Return the directory of a user's metric, with a subdirectory for each version of its source."""
    return get_predictions_directory(store, spec_key) / f"metric-{metric_key}"


def get_models_directory(store: Path) -> Path:
    return store / "models"


def get_model_path(store: Path, key: str) -> Path:
    return get_models_directory(store) / f"{key}.h5"


def get_checkpoints_directory(store: Path) -> Path:
    return store / "checkpoints"


def get_test_log_directory(store: Path) -> Path:
    return store / "ledger"


def get_studies_directory(store: Path, key: str) -> Path:
    return store / "studies" / key


def get_runs_directory(store: Path) -> Path:
    return store / "runs"


def get_run_directory(store: Path, run_name: str) -> Path:
    return get_runs_directory(store) / run_name


def is_run_directory(run_directory: Path) -> bool:
    """Return whether hpcval created `run_directory`."""
    return (
        get_origin_path(run_directory).is_file()
        or get_plans_directory(run_directory).is_dir()
        or any(run_directory.glob("studies/*/*.h5"))
    )


def get_origin_path(run_directory: Path) -> Path:
    return run_directory / "origin.h5"


def get_state_path(run_directory: Path) -> Path:
    return run_directory / "state.h5"


def get_plans_directory(run_directory: Path) -> Path:
    return run_directory / "plans"


def get_plan_path(run_directory: Path, plan_key: str) -> Path:
    return get_plans_directory(run_directory) / f"{plan_key}.h5"


def is_plan_path(path: Path) -> bool:
    return len(path.parents) > 3 and path.parent.name == "plans"


def get_prediction_inputs_directory(run_directory: Path) -> Path:
    """Return the directory of the copies of the files that the run's jobs are to predict."""
    return run_directory / "queries"


def get_jobs_directory(run_directory: Path) -> Path:
    """Return the directory that holds one numbered subdirectory per job."""
    return run_directory / "jobs"


def get_job_record_path(job_directory: Path) -> Path:
    return job_directory / "job.h5"


def get_script_path(job_directory: Path, token: str) -> Path:
    return job_directory / f"{token}.sh"


def get_finalizer_script_path(job_directory: Path, token: str) -> Path:
    return job_directory / f"{token}-closing.sh"


def get_logs_directory(run_directory: Path) -> Path:
    return run_directory / "logs"


def get_log_path(run_directory: Path, part: str) -> Path:
    return get_logs_directory(run_directory) / f"{part}{LOG_SUFFIX}"


def get_exit_record_path(run_directory: Path, part: str) -> Path:
    return get_logs_directory(run_directory) / f"{part}{RECORD_SUFFIX}"


def get_owning_run_directory(path: Path) -> Path:
    """Return the run directory that contains `path`, a plan file or a job directory."""
    return path.parents[1]


def get_owning_store(path: Path) -> Path:
    """Return the store that contains `path`, a plan file or a job directory."""
    return path.parents[3]


def list_result_and_model_files(store: Path) -> list[Path]:
    return [*store.glob("models/*.h5"), *store.glob("results/*/*.h5")]


def list_model_files(store: Path) -> list[Path]:
    return list(store.glob(f"models/{KEY_PATTERN}.h5"))


def list_keyed_directories(store: Path) -> list[Path]:
    """Return the directories of predictions and of study charts."""
    return [*store.glob(f"results/{KEY_PATTERN}"), *store.glob(f"studies/{KEY_PATTERN}")]


def list_records_with_kinds(store: Path) -> dict[Path, str]:
    """Return every record of `store` with its kind, which is usually the name of a parent directory."""
    store_patterns = {
        "datasets": [
            f"datasets/{KEY_PATTERN}",
            f"datasets/sources/{KEY_PATTERN}",
            "datasets/names/*",
            f"datasets/images/{KEY_PATTERN}/*",
            f"datasets/unlabelled/{KEY_PATTERN}/*",
        ],
        "splits": [f"splits/{KEY_PATTERN}"],
        "draws": ["splits/drawn-from-*/*"],
        "results": [
            f"results/{KEY_PATTERN}/*",
            f"results/{KEY_PATTERN}/scores/*",
            f"results/{KEY_PATTERN}/maps/*",
            f"results/{KEY_PATTERN}/metric-*/*/*",
        ],
        "models": [f"models/{KEY_PATTERN}"],
        "studies": [f"studies/{KEY_PATTERN}/*"],
        "ledger": ["ledger/*"],
        "checkpoints": [f"checkpoints/{KEY_PATTERN}*/*"],
    }
    run_patterns = {"runs": ["origin", "state", "plans/*"], "jobs": ["jobs/[0-9]*/job"], "logs": ["logs/*"]}
    run_directories = filter(
        is_run_directory, (get_run_directory(store, name) for name in list_run_names(store))
    )
    return {
        path: kind
        for directory, patterns in [
            (store, store_patterns),
            *((path, run_patterns) for path in run_directories),
        ]
        for kind in patterns
        for pattern in patterns[kind]
        for path in sorted(directory.glob(pattern + RECORD_SUFFIX))
    }


def list_checkpoint_files(store: Path) -> list[Path]:
    return list(store.glob("checkpoints/*/*.h5"))


def list_run_names(store: Path) -> list[str]:
    paths = get_runs_directory(store).glob("*")
    return sorted(path.name for path in paths if path.is_dir() and not path.match(".*.tmp"))


def make_timestamped_path(directory: Path, keys: Sequence[str] = ()) -> Path:
    """Return a unique record path in `directory`. Such paths sort by creation time.

    The name is tagged with the start of each of `keys`, unless there are more than MAX_NAME_TAGS.
    """
    tags = [key[:TAG_LENGTH] for key in keys] if len(keys) <= MAX_NAME_TAGS else []
    return directory / f"{'-'.join([str(time.time_ns()), secrets.token_hex(4), *tags])}.h5"


def may_have_key(path: Path, keys: Sequence[str]) -> bool:
    """Return whether the timestamped `path` is tagged with one of `keys`, or has no tags."""
    tags = path.stem.split("-")[2:]
    return not tags or any(key[:TAG_LENGTH] in tags for key in keys)
