"""The hyperparameters that every family accepts, each implemented by a wrapper."""

from functools import cache

from hpcval.engine.families.common.bagging import BaggedFamily
from hpcval.engine.families.common.class_weights import ClassWeightedFamily
from hpcval.engine.families.common.self_training import SelfTrainingFamily
from hpcval.engine.families.common.target_transform import TargetTransformFamily
from hpcval.engine.families.common.threshold import ThresholdFamily
from hpcval.engine.families.common.wrapper import FamilyWrapper
from hpcval.engine.families.registry import get_family
from hpcval.engine.family import Family
from hpcval.engine.settings import Params, Setting

WRAPPERS: tuple[type[FamilyWrapper], ...] = (
    BaggedFamily,
    ClassWeightedFamily,
    SelfTrainingFamily,
    TargetTransformFamily,
    ThresholdFamily,
)
"""Innermost first."""


def get_model_settings(family: Family) -> tuple[Setting, ...]:
    """Return the family's own settings, followed by those that every family accepts."""
    return (*family.settings, *(wrapper.setting for wrapper in _list_applicable_wrappers(family)))


def list_wrappers(name: str, params: Params) -> list[type[FamilyWrapper]]:
    """Return the wrappers that `params` requests around the family `name`, innermost first."""
    wrappers = _list_applicable_wrappers(get_family(name))
    return [wrapper for wrapper in wrappers if wrapper.setting.name in params]


def build_family(name: str, params: Params) -> Family:
    """Return the family `name`, inside the wrappers that `params` requests."""
    family = get_family(name)
    for wrapper in list_wrappers(name, params):
        family = wrapper(family)
    return family


@cache
def _list_applicable_wrappers(family: Family) -> list[type[FamilyWrapper]]:
    """A family's own hyperparameter takes precedence, as does a wrapped estimator's `class_weight`."""
    declared_names = {setting.name for setting in family.settings}
    if family.accepts_extra_params:
        declared_names.add("class_weight")
    return [wrapper for wrapper in WRAPPERS if wrapper.setting.name not in declared_names]
