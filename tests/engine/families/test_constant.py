import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.constant import ConstantFamily
from hpcval.engine.rows import Rows


def test_constant_model_uses_sample_weights():
    family, x, y, sample_weight = (
        ConstantFamily(),
        np.zeros((3, 1)),
        np.array([0, 0, 2]),
        np.array([1.0, 1, 6]),
    )
    for classes, expected_value, expected_scores in (
        ((), 1.5, None),
        (tuple("abcd"), 2, [[0.25, 0, 0.75, 0]] * 3),
    ):
        model = family.fit(Rows(x, y, classes, weights=sample_weight), {}, TaskContext())
        prediction = family.predict(model, {}, x, TaskContext(), True)
        assert prediction.values.tolist() == [expected_value] * 3
        assert np.array_equal(prediction.scores, expected_scores)
