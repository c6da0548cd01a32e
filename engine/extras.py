"""Import of the optional libraries that hpcval's extras install."""

import importlib
from typing import Any

from hpcval.engine.errors import InputError


def import_optional(module_name: str, extra_name: str, purpose: str) -> Any:
    """Return the module, or raise an error that names `purpose` and the extra to install."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module_name}; install it with: pip install 'hpcval[{extra_name}]'"
        ) from error
