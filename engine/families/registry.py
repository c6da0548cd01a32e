"""Look-up of model families by name. Plug-ins register under the entry point group `hpcval.families`."""

from functools import cache
from pkgutil import resolve_name

from hpcval.engine.errors import InputError, suggest_name
from hpcval.engine.family import Family

BUILT_IN_FAMILIES = {
    "svm": "hpcval.engine.families.svm.family:SvmFamily",
    "constant": "hpcval.engine.families.constant:ConstantFamily",
    "linear": "hpcval.engine.families.linear.family:LinearFamily",
    "mlp": "hpcval.engine.families.mlp.family:MlpFamily",
    "cnn": "hpcval.engine.families.cnn.family:CnnFamily",
    "tree": "hpcval.engine.families.trees.decision_tree:DecisionTreeFamily",
    "forest": "hpcval.engine.families.trees.random_forest:RandomForestFamily",
    "boosting": "hpcval.engine.families.trees.gradient_boosting:GradientBoostingFamily",
    "sklearn": "hpcval.engine.families.sklearn_adapter.family:SklearnFamily",
}


def discover_families() -> dict[str, str]:
    """Return the import path of each family by name. A plug-in cannot replace a built-in family."""
    from importlib.metadata import entry_points

    plugins = entry_points(group="hpcval.families")
    return BUILT_IN_FAMILIES | {
        plugin.name: plugin.value for plugin in plugins if plugin.name not in BUILT_IN_FAMILIES
    }


@cache
def get_family(name: str) -> Family:
    """Return the shared instance of the family `name`, importing its module on first use."""
    import_path = BUILT_IN_FAMILIES.get(name) or discover_families().get(name)
    if import_path is None:
        hint = suggest_name(name, discover_families())
        raise InputError(f"{name!r} is not a model family, built in or from an installed plug-in; {hint}")
    family: Family = resolve_name(import_path)()
    return family
