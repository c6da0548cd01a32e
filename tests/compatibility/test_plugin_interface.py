"""Plug-in families written for the first release's documented interface keep working.

`PLUGIN_SOURCE` stands for third-party code: do not update it when hpcval's own names change.
"""

import json

import numpy as np
import pytest

PLUGIN_SOURCE = """
import numpy as np

from hpcval.engine.family import Family, Model, Prediction
from hpcval.engine.rows import dense
from hpcval.engine.settings import Setting


class Centroid(Family):
    name = "centroid"
    summary = "The class with the nearest mean"
    rank = 15
    tasks = ("classification",)
    settings = (Setting("power", "real", "The order of the distance.", default=2.0, minimum=1),)

    def calibrated(self, params):
        return False

    def fit(self, train, params, work):
        member = train.y == np.arange(len(train.classes))[:, None]
        sizes = member.sum(axis=1)
        return Model({"means": member @ dense(train.x) / np.maximum(sizes, 1)[:, None], "seen": sizes > 0})

    def predict(self, model, params, x, work, scores):
        gaps = dense(x)[:, None] - model.arrays["means"]
        nearness = np.where(model.arrays["seen"], -np.linalg.norm(gaps, params["power"], axis=2), -1e30)
        return Prediction(nearness.argmax(axis=1), nearness if scores else None)


class Jittered(Centroid):
    name = "jittered"

    def random(self, params):
        return True

    def chains(self, candidates, shape):
        return [list(range(len(candidates)))]

    def fit(self, train, params, work):
        work.stop.check()
        arrays = super().fit(train, params, work).arrays
        noise = np.random.default_rng(work.seed).normal(0, 0.01, arrays["means"].shape)
        return Model(arrays | {"means": arrays["means"] + noise})

    def score(self, fold, chain, work, scores):
        with open("score.log", "a") as log:
            log.write(f"{len(chain)}\\n")
        return super().score(fold, chain, work, scores)
"""
FOLD_COUNT = 3


@pytest.fixture
def run_with_plugin(tmp_path, hpcval):
    """Return a function that runs hpcval in `tmp_path`, where `python -m` finds the plug-in."""
    (tmp_path / "lab_models.py").write_text(PLUGIN_SOURCE)
    distribution = tmp_path / "lab_models-1.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-models\nVersion: 1\n")
    (distribution / "entry_points.txt").write_text(
        "[hpcval.families]\ncentroid = lab_models:Centroid\njittered = lab_models:Jittered\n"
    )
    x = np.random.default_rng(0).normal(size=(30, 2)) + 10 * (np.arange(30) % 2)[:, None]
    lines = (f"{a},{b},{('low', 'high')[index % 2]}\n" for index, (a, b) in enumerate(x))
    (tmp_path / "table.csv").write_text("a,b,level\n" + "".join(lines))
    return lambda *arguments: hpcval(*arguments, cwd=tmp_path).stdout


def write_run_file(directory, model):
    (directory / "run.toml").write_text(
        'data = { path = "table.csv", target = "level" }\nselect.metric = "auc"\n'
        f"validation.folds = {FOLD_COUNT}\n[[model]]\npower = [1, 2]\n{model}\n"
    )


@pytest.mark.parametrize(
    ("family", "bagging"),
    [
        ("centroid", ""),
        pytest.param("centroid", "bags = 3", marks=pytest.mark.slow),
        pytest.param("jittered", "", marks=pytest.mark.slow),
        ("jittered", "bags = 3"),
    ],
)
def test_plugin_family_validates_and_predicts(tmp_path, run_with_plugin, family, bagging):
    write_run_file(tmp_path, f'family = "{family}"\n{bagging}')
    run_with_plugin("batch", "run.toml")
    results = json.loads(run_with_plugin("results", "run.toml", "--format=json"))
    assert results["complete"]
    assert [(row["family"], row["validation"]) for row in results["candidates"]] == [(family, 1)] * 2
    assert run_with_plugin("predict", "run.toml", "table.csv").split() == ["low", "high"] * 15


def test_score_override_receives_the_chains_of_the_plugin(tmp_path, run_with_plugin):
    write_run_file(tmp_path, 'family = "jittered"')
    run_with_plugin("batch", "run.toml")
    assert (tmp_path / "score.log").read_text().split() == ["2"] * FOLD_COUNT
