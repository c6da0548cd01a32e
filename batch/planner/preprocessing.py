"""The preprocessing of a candidate: its family's defaults, and the steps that its family cannot skip."""

from collections.abc import Container

from hpcval.engine.errors import InputError
from hpcval.engine.family import Family
from hpcval.engine.preprocessing.settings import DEFAULTS, find_conflicting_step
from hpcval.engine.settings import Params


def resolve_preprocessing(
    family: Family, params: Params, preprocess: Params, specified_names: Container[str]
) -> Params:
    """Return `preprocess` with the defaults of `family` for the keys that the run file does not specify."""
    defaults = {name: "none" for name in family.skipped_steps if not find_conflicting_step(name, preprocess)}
    defaults["scale"] = family.get_default_scale(params)
    preprocess = preprocess | {name: value for name, value in defaults.items() if name not in specified_names}
    if family.accepts_patches and "patch" in params:  # Patches are features, which folds are cached by.
        if (side := params["patch"]) % 2 == 0:
            raise InputError(f"patch = {side} has no centre pixel; write {side - 1} or {side + 1}")
        preprocess["patch"] = side
    for name, is_accepted, inputs, example in (
        ("impute", family.accepts_missing_values, "missing values", "tree, forest, boosting and sklearn do"),
        ("encode", family.accepts_categories, "unencoded categorical features", "boosting does"),
    ):
        if preprocess.get(name) == "none" and not is_accepted:
            raise InputError(
                f"{name} = 'none' passes {inputs} to {family.name}, which does not accept them ({example}); "
                f'add preprocess = {{ {name} = "{DEFAULTS[name]}" }} to its [[model]]'
            )
    return preprocess
