import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

import hpcval
from hpcval.batch.data.levels import restrict_levels
from hpcval.batch.planner.plan_builder import load_plan


def test_levels_outside_the_training_rows_become_missing(workspace):
    dataset = workspace.load_training("colour,y\nred,0\namber,1\n,0\nblue,1\nred,1\n")
    assert restrict_levels(dataset, np.arange(4), None) is dataset
    restricted = restrict_levels(dataset, np.array([0, 2, 3]), None)
    assert (restricted.schema.level_names, restricted.rows.levels) == ((("blue", "red"),), (2,))
    assert_array_equal(restricted.rows.x[:, 0], [1, np.nan, np.nan, 0, 1])
    assert restricted.key != dataset.key


def test_levels_of_test_rows_do_not_change_the_table(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=60), "colour": rng.choice(["green", "red"], 60)})
    frame["y"] = frame["size"] + (frame["colour"] == "red") + rng.normal(size=60)
    tables = []
    for name in ("original", "edited"):
        (directory := tmp_path / name).mkdir()
        frame.to_csv(directory / "data.csv", index=False)
        (path := directory / "run.toml").write_text(
            'data.path = "data.csv"\ntest.fraction = 0.2\npreprocess.encode = "dummy"\n'
            'model = [{ family = "svm" }, { family = "linear", lambda = 1 }]'
        )
        tables.append([row.folds for row in hpcval.run(path).table])
        frame.loc[load_plan(path, save=False).test_split.row_indices[:3], "colour"] = [
            "amber",
            "blue",
            "cyan",
        ]
    assert tables[0] == tables[1]
