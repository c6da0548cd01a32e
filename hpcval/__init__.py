"""Cross-validation and model selection for HPC clusters. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hpcval.version import VERSION

if TYPE_CHECKING:
    from hpcval.api import BenchmarkOutcome, Model, Outcome, Row, load_model, results, run, validate, verify
    from hpcval.engine.errors import InputError
    from hpcval.estimators import SVC, SVCCV, SVR, GridSearchCV

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "BenchmarkOutcome",
    "GridSearchCV",
    "InputError",
    "Model",
    "Outcome",
    "Row",
    "load_model",
    "results",
    "run",
    "validate",
    "verify",
]
__version__ = VERSION


def __getattr__(name: str) -> Any:
    """Import names lazily, so that the command starts without NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'hpcval' has no attribute {name!r}")
    is_estimator = name in ("SVC", "SVCCV", "SVR", "GridSearchCV")
    module = "estimators" if is_estimator else "engine.errors" if name == "InputError" else "api"
    return getattr(import_module(f"hpcval.{module}"), name)
