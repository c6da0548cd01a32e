"""Tables and run files for the tests of splits."""

import numpy as np
import pandas as pd

from hpcval.batch.experiment.pinned_plans import save_plan
from hpcval.batch.planner.plan_builder import load_plan

TEST_FRACTION = "[test]\nfraction = 0.2\n"


def make_frame(row_count=200, seed=0):
    """Return features `a` to `d`, and a class `y` that is independent of them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=list("abcd"))
    return frame.assign(y=rng.choice(["no", "yes"], row_count))


def write_run(directory, frame, tables="", data="", name="run", model='family = "constant"', file="data.csv"):
    frame.to_csv(directory / file, index=False)
    path = directory / f"{name}.toml"
    path.write_text(f'[data]\npath = "{file}"\ntarget = "y"\n{data}\n{tables}\n[[model]]\n{model}\n')
    return path


def pin_plan(directory, frame, *arguments, **keywords):
    """Return the plan as computing builds and pins it, after checking that browsing gives the same."""
    path = write_run(directory, frame, *arguments, **keywords)
    files = sorted(directory.rglob("*"))
    browsed = load_plan(path, save=False)
    assert sorted(directory.rglob("*")) == files
    plan = load_plan(path, save=True)
    assert (plan.key, plan.notes) == (browsed.key, browsed.notes)
    save_plan(plan)
    return plan


def iter_split_sides(plan):
    """Yield the dataset's training and held-out row indices of the test split and of every fold."""
    if plan.test_split:
        yield plan.non_test_indices, plan.test_split.row_indices
    for splits in filter(None, (plan.splits, plan.inner_splits)):
        for fold_index in range(len(splits)):
            yield (
                plan.non_test_indices[splits.get_training_indices(fold_index)],
                plan.non_test_indices[splits.get_validation_indices(fold_index)],
            )


def assert_never_separated(plan, ids):
    ids = np.asarray(ids)
    for training_indices, held_out_indices in iter_split_sides(plan):
        assert not set(ids[training_indices]) & set(ids[held_out_indices])
