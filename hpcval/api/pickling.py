"""The picklable form of a run's results: the path of its plan, with the store's files if it is temporary."""

import pickle
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hpcval.batch.config.run_file import parse_run
from hpcval.batch.experiment.pinned_plans import get_pinned_path, open_plan
from hpcval.batch.planner.plan_builder import build_plan, override_selection
from hpcval.batch.results.run_results import Results, load_results
from hpcval.engine.errors import InputError
from hpcval.engine.user_code.process_objects import process_objects


class OutcomeState(NamedTuple):
    store: Path
    store_files: dict[Path, bytes]
    """By path within a temporary store; empty for any other store."""
    plan_path: Path | None
    """The pinned plan's path within the store; None if the plan has not been computed."""
    run_path: Path
    run_text: str
    metric: str
    rule: str
    process_objects: bytes
    """The objects of the calling script that `run_text` names, from cloudpickle, which handles lambdas."""


def save_results(results: Results, with_store_files: bool) -> OutcomeState:
    import cloudpickle

    plan, run = results.plan, results.plan.run
    paths = filter(Path.is_file, run.store.rglob("*")) if with_store_files else []
    plan_path = get_pinned_path(plan)
    named_objects = {path: value for path, value in process_objects.items() if path in run.text}
    return OutcomeState(
        store=run.store,
        store_files={path.relative_to(run.store): path.read_bytes() for path in paths},
        plan_path=plan_path.relative_to(run.store) if plan_path.exists() else None,
        run_path=run.path,
        run_text=run.text,
        metric=plan.metric.name,
        rule=plan.rule,
        process_objects=cloudpickle.dumps(named_objects),
    )


def restore_results(state: OutcomeState) -> Results:
    """Invert `save_results`. The files of a temporary store go into a new one, which the caller removes."""
    process_objects.update(pickle.loads(state.process_objects))
    store = Path(tempfile.mkdtemp(prefix="hpcval-")) if state.store_files else state.store
    for relative_path, content in state.store_files.items():
        (store / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (store / relative_path).write_bytes(content)
    if state.plan_path is None:
        plan = build_plan(replace(parse_run(state.run_text, state.run_path), store=store), save=False)
    elif (store / state.plan_path).exists():
        plan = open_plan(store / state.plan_path, save=False)
    else:
        raise InputError(f"{store}: no longer holds the run of this pickled Outcome; restore the store")
    return load_results(override_selection(plan, state.metric, state.rule))
