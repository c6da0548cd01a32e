import numpy as np
import pandas as pd
import pytest

import hpcval
from hpcval.engine.errors import InputError


@pytest.fixture(scope="module")
def table():
    """The class says whether `dose` is missing. Its mean is a frequent value, so imputation hides that."""
    frame = pd.DataFrame({"dose": np.resize([-1, np.nan, 0, np.nan, 1, 0], 240), "site": list("abcde") * 48})
    return frame, frame["dose"].isna()


@pytest.mark.parametrize(
    "model",
    [
        {"family": "boosting", "rounds": 20},
        {"family": "forest", "trees": 10, "preprocess": {"impute": "none", "scale": "standard"}},
        {"family": "tree", "preprocess": {"impute": "none"}},
        {
            "family": "sklearn",
            "estimator": "sklearn.tree.DecisionTreeClassifier",
            "preprocess": {"impute": "none"},
        },
    ],
    ids=lambda model: model["family"],
)
def test_model_learns_from_missing_values(table, model):
    frame, y = table
    outcome = hpcval.validate(frame, y, model, validation={"folds": 2, "duplicates": "ignore"})
    assert (outcome.predict(frame) == y).all()


@pytest.mark.parametrize(("family_name", "key"), [("svm", "impute"), ("forest", "encode")])
def test_family_that_needs_a_step_is_rejected(table, family_name, key):
    with pytest.raises(InputError, match=f"{key} = 'none' passes .* to {family_name}, which does not accept"):
        hpcval.validate(*table, {"family": family_name}, preprocess={key: "none"})


def test_boosting_imputes_and_encodes_for_a_reduction(table):
    model = {"family": "boosting", "rounds": 2, "preprocess": {"reduce": "pca", "components": 6}}
    outcome = hpcval.validate(*table, model, validation={"folds": 2, "duplicates": "ignore"})
    assert outcome.to_dict()["complete"]
