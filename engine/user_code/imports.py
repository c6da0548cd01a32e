"""Import the object that an import path names, from the current version of its source."""

import sys
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hpcval.engine.errors import InputError
from hpcval.engine.user_code.process_objects import PROCESS_PREFIX, process_objects
from hpcval.engine.user_code.sources import find_user_modules, hash_file, is_on_search_path

_imported_versions: dict[str, tuple[Path, bytes]] = {}
"""The file and content hash of each user module, when `unload_edited_modules` last saw it."""
_owned_names: set[str] = set()
"""The user modules that hpcval imports, as opposed to those that the calling program had imported before."""


def import_object(import_path: str) -> Any:
    """Return the object at "module.name" or "module:name", or raise InputError."""
    if import_path in process_objects:
        return process_objects[import_path]
    if import_path.startswith(PROCESS_PREFIX):
        raise InputError(
            f"{import_path!r} existed only in the Python process that computed this run; call "
            "hpcval.validate again, or define it in a module"
        )
    try:
        return resolve_name(import_path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{import_path!r} cannot be imported: {error}; fix the path, install the package, or put the "
            "module beside the run file"
        ) from error


def is_importable_elsewhere(import_path: str) -> bool:
    """Return whether a new process would import an equivalent object.

    It may not if the calling program has imported a user module, since the program can set its variables.
    """
    return is_on_search_path(import_path) and all(
        name in _owned_names or name not in sys.modules for name in find_user_modules(import_path)
    )


def has_edited_modules() -> bool:
    """Return whether the file of a user module differs from the version that this process uses."""
    return any(
        not path.is_file() or hash_file(path) != digest for path, digest in list(_imported_versions.values())
    )


def unload_edited_modules(import_path: str) -> None:
    """Make the next import of `import_path` execute its user modules again if one has changed.

    Otherwise a long-lived process would store the old code's results under the new code's digest.
    """
    modules = find_user_modules(import_path)
    _owned_names.update(name for name in modules if name not in sys.modules)
    versions = {name: (path, hash_file(path)) for name, path in modules.items() if name != "__main__"}
    if any(_imported_versions.get(name, version) != version for name, version in versions.items()):
        for name, (path, _) in versions.items():
            sys.modules.pop(name, None)
            if path.suffix == ".py":  # Bytecode looks current after an edit of equal size within a second.
                Path(cache_from_source(str(path))).unlink(missing_ok=True)
        invalidate_caches()
    _imported_versions.update(versions)
