"""`validate`: a run on data and models that are in memory."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from hpcval.api.document import build_document, find_estimator_task, list_model_tables
from hpcval.api.outcome import Outcome
from hpcval.api.run_files import PathLike
from hpcval.api.splitters import GivenFolds
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.config.errors import ConfigError
from hpcval.batch.config.run_file import Run, parse_run
from hpcval.batch.config.section_validation import validate_section
from hpcval.batch.data import catalog
from hpcval.batch.data.in_memory import build_dataset_from_arrays, build_unlabelled_from_arrays
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.planner.candidates import infer_task
from hpcval.batch.planner.plan_builder import build_plan
from hpcval.batch.runner.run import run_plan
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Task

VALIDATE_ERROR_SOURCE = Path("hpcval.validate")


def validate(
    x: Any,
    y: Any,
    model: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    x_unlabelled: Any = None,
    features: Iterable[Any] | None = None,
    ignore: Iterable[Any] | None = None,
    categorical: Iterable[Any] | None = None,
    numeric: Iterable[Any] | None = None,
    missing: Sequence[str | float] | None = None,
    positive: Any = None,
    task: Task | None = None,
    store: PathLike | None = None,
    name: str = "arrays",
    **tables: Any,
) -> Outcome:
    """Compute a run on `x`, shape (row_count, feature_count), and `y`, shape (row_count,).

    `model` is a [[model]] table, a scikit-learn estimator, or a list of them. `cv` is a fold count, a
    scikit-learn splitter or a list of splits. `groups`, `time` and `sample_weight` have shape (row_count,),
    or name a column of a data frame. `features`, `ignore`, `categorical` and `numeric` list columns of a
    data frame, and `ignore` and `numeric` also indices of an array; they, `missing` and `positive` are as in
    [data]. `tables` are the run file's other tables and keys, such as `test={"fraction": 0.2}` or `seed=1`.
    `self_training` uses the rows whose target is None or NaN, and those of `x_unlabelled`.
    Without `store`, the results are kept in a temporary directory for the lifetime of the outcome.
    """
    if "data" in tables:
        raise InputError(
            "data: x, y, groups, time, sample_weight, features, ignore, categorical, numeric, missing, "
            "positive and task stand for this table; for its other keys use a run file"
        )
    validate_section(DataSection, {"path": name, "task": task, "missing": missing}, VALIDATE_ERROR_SOURCE)
    folds = _apply_cv(cv, tables, x, y, groups)
    model_tables = list_model_tables(model)
    document = build_document(model_tables, tables, x)
    data_keys = {} if positive is None else {"positive": np.asarray(positive).item()}
    run_path = Path(f"{name}.toml").absolute()
    with _attribute_errors_to_validate(run_path), ExitStack() as cleanup:
        store_directory = Path(store or tempfile.mkdtemp(prefix="hpcval-")).absolute()
        if not store:
            cleanup.callback(shutil.rmtree, store_directory, ignore_errors=True)

        def build_run(dataset_name: str) -> Run:
            locations = {"store": str(store_directory), "data": {"name": dataset_name} | data_keys}
            return parse_run(tomlkit.dumps(document | locations), run_path)

        dataset = build_dataset_from_arrays(
            x,
            y,
            groups,
            task,
            task_hint=infer_task(build_run("")) or find_estimator_task(model_tables),
            time=time,
            column_lists={
                "features": features,
                "ignore": ignore,
                "categorical": categorical,
                "numeric": numeric,
            },
            missing=missing,
            weights=sample_weight,
        )
        catalog.save_dataset(
            dataset, store_directory, catalog.get_name_pointer_path(store_directory, dataset.key)
        )
        build_unlabelled = partial(
            build_unlabelled_from_arrays, x=x, groups=groups, time=time, x_unlabelled=x_unlabelled
        )
        plan = build_plan(
            build_run(dataset.key), True, folds.build_table if folds else None, build_unlabelled
        )
        first_row_of_class = dataset.source_indices[np.unique(dataset.rows.y, return_index=True)[1]]
        resources = plan.run.config.resources
        with open_thread_pool(resources.threads, resources.memory) as pool:
            results = run_plan(plan, pool)
        outcome = Outcome(results, np.asarray(y).ravel()[first_row_of_class], owns_store=not store)
        cleanup.pop_all()
        return outcome


def _apply_cv(cv: Any, tables: dict[str, Any], x: Any, y: Any, groups: Any) -> GivenFolds | None:
    """Set `tables["validation"]` for `cv`, and return the folds if `cv` fixes them."""
    if cv is None and hasattr(tables.get("validation"), "get_n_splits"):
        cv = tables.pop("validation")
    if isinstance(cv, Integral):
        tables["validation"] = {"folds": cv} | tables.get("validation", {})
    if cv is None or isinstance(cv, Integral):
        return None
    if tables.get("validation"):
        raise InputError("validation: has no effect beside the splits of `cv`; give one of them")
    folds = GivenFolds.from_splitter(cv, x, y, groups)
    tables["validation"] = folds.describe_scheme()
    return folds


@contextmanager
def _attribute_errors_to_validate(run_path: Path) -> Iterator[None]:
    """Make an InputError name `hpcval.validate` instead of the generated run file `run_path`."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(VALIDATE_ERROR_SOURCE, error.issues) from None
    except InputError as error:
        if (message := str(error)).startswith(f"{run_path}: "):
            raise InputError(f"{VALIDATE_ERROR_SOURCE}{message.removeprefix(str(run_path))}") from None
        raise
