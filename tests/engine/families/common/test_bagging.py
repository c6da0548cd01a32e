import numpy as np
import pytest

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.bagging import BaggedFamily
from hpcval.engine.families.registry import get_family
from hpcval.engine.splitting.folds import Fold


def test_bagging_reduces_the_test_error_and_the_out_of_bag_error_estimates_it(make_rows, resolve_params):
    family, train, test = (
        get_family("tree"),
        make_rows(0, row_count=300),
        make_rows(0, row_count=2000, seed=1),
    )
    fold = Fold(train, test.x)
    single = family.score(fold, [resolve_params(family, train)], TaskContext(), False)
    bagged = BaggedFamily(family).score(fold, [resolve_params(family, train, bags=30)], TaskContext(), False)
    bagged_error = np.mean((bagged.values - test.y) ** 2)
    assert bagged_error < 0.7 * np.mean((single.values - test.y) ** 2)
    assert bagged.notes[0, 0]["out_of_bag"] == pytest.approx(bagged_error, rel=0.35)


@pytest.mark.parametrize(
    ("family_name", "capability"),
    [("linear", "has_coefficients"), ("mlp", "has_training_curves"), ("boosting", "has_training_curves")],
)
def test_bagging_keeps_the_declaration_and_drops_the_capabilities(family_name, capability):
    family = get_family(family_name)
    bagged = BaggedFamily(family)
    assert (bagged.name, bagged.revision, bagged.settings) == (family.name, family.revision, family.settings)
    assert getattr(family, capability)
    assert not getattr(bagged, capability)
