"""The `tree` family, compared with scikit-learn's trees, and the evaluation of stored trees."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.families.trees.decision_tree import DecisionTreeFamily
from hpcval.engine.family import Model

TREE, SEED = DecisionTreeFamily(), 5


@pytest.mark.parametrize("class_count", [0, 2, 4])
@pytest.mark.parametrize("data_kind", ["dense", "sparse", "missing"])
def test_decision_tree_matches_sklearn(make_rows, resolve_params, class_count, data_kind):
    transform = {
        "dense": lambda x: x,
        "sparse": lambda x: csr_array(x * (x > 0)),
        "missing": lambda x: np.where(x > 1, np.nan, x),
    }[data_kind]
    rows = make_rows(class_count, sample_weight=np.linspace(1, 2, 120))
    rows, x = replace(rows, x=transform(rows.x)), transform(make_rows(seed=1, row_count=4_000).x)
    params = resolve_params(TREE, rows, depth=6, leaf_size=2, pruning=0.005)
    estimator_class = DecisionTreeClassifier if class_count else DecisionTreeRegressor
    estimator = estimator_class(max_depth=6, min_samples_leaf=2, ccp_alpha=0.005, random_state=SEED)
    estimator.fit(rows.x, rows.y, sample_weight=rows.weights)
    model = TREE.fit(rows, params, TaskContext(seed=SEED))
    prediction = TREE.predict(model, params, x, TaskContext(), True)
    np.testing.assert_allclose(prediction.values, estimator.predict(x))
    if class_count:
        np.testing.assert_allclose(prediction.scores, estimator.predict_proba(x), atol=1e-12)
    assert model.note["leaves"] == estimator.get_n_leaves()


@pytest.mark.parametrize(
    ("name", "value"),
    [("feature", 6), ("children", 0), ("children", -(10**6)), ("roots", 10**6), ("flags", 2)],
)
def test_damaged_model_is_rejected(make_rows, resolve_params, name, value):
    rows = make_rows()
    params = resolve_params(TREE, rows)
    arrays = TREE.fit(rows, params, TaskContext()).arrays
    with pytest.raises(InputError, match="damaged"):
        damaged_model = Model(arrays | {name: np.full_like(arrays[name], value)})
        TREE.predict(damaged_model, params, rows.x, TaskContext(), False)
