"""The source files behind an import path, and their digest, found without executing them."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from itertools import islice
from pathlib import Path

from hpcval.engine.user_code.search_path import get_search_path

MAX_HASHED_MODULES = 100
"""A package of up to this many modules is hashed whole. Of a larger one, the modules along the import path
are hashed: if it is installed, its `__init__.py` identifies its version."""


def get_package_name(import_path: str) -> str:
    return re.split("[.:]", import_path)[0]


def compute_source_digest(import_path: str) -> str:
    """Return 16 hexadecimal digits, or "" if the top-level module of `import_path` is not found.

    They cover that module's package, and the user modules that it imports, directly or not.
    """
    top_level_name, *nested_names = re.split("[.:]", import_path)
    if (spec := _find_top_level_spec(top_level_name)) is None:
        return ""
    if directories := spec.submodule_search_locations:
        paths = [
            path for directory in directories for path in _list_modules(Path(directory), tuple(nested_names))
        ]
    else:
        paths = [Path(spec.origin or "")]
    digest = hashlib.sha256()
    for path in dict.fromkeys([*paths, *find_user_modules(import_path).values()]):
        if path.is_file():
            digest.update(hash_file(path))
    return digest.hexdigest()[:16]


def find_user_modules(import_path: str) -> dict[str, Path]:
    """Return by name the modules that importing `import_path` executes, except installed libraries."""
    modules: dict[str, Path] = {}
    pending_names, visited_names = [import_path.replace(":", ".")], set()
    while pending_names:
        if (dotted_name := pending_names.pop()) in visited_names:
            continue
        visited_names.add(dotted_name)
        for name, path in _locate_user_modules(dotted_name):
            if name not in modules:
                modules[name] = path
                package_name = name if path.stem == "__init__" else name.rpartition(".")[0]
                pending_names += _list_imports(path, hash_file(path), package_name)
    return dict(sorted(modules.items()))


def is_on_search_path(import_path: str) -> bool:
    """Return whether a new process with this `sys.path` would find the module that this one has imported."""
    name = get_package_name(import_path)
    if name == "__main__" or (spec := _find_top_level_spec(name)) is None:
        return False
    return name not in sys.modules or getattr(sys.modules[name], "__file__", None) == spec.origin


def hash_file(path: Path) -> bytes:
    status = path.stat()
    return _hash_file_version(path, status.st_mtime_ns, status.st_size)


def _find_top_level_spec(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, ignore `sys.modules`, which may hold another run's module."""
    if name == "__main__":
        script_path = getattr(sys.modules["__main__"], "__file__", None)
        return ModuleSpec(name, None, origin=script_path) if script_path else None
    if not name.isidentifier():
        return None
    specs = (
        finder.find_spec(name, get_search_path() if finder is PathFinder else None)
        for finder in sys.meta_path
    )
    return next(filter(None, specs), None)


def _locate_user_modules(dotted_name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of each module along `dotted_name`, unless it belongs to a library."""
    name, *nested_names = dotted_name.split(".")
    spec = None if name in sys.stdlib_module_names or name == "hpcval" else _find_top_level_spec(name)
    if spec is None:
        return
    if not (directories := spec.submodule_search_locations):
        if (path := Path(spec.origin or "")).is_file() and not _is_library_directory(path.parent):
            yield name, path
        return
    for directory in map(Path, directories):
        if _is_library_directory(directory.parent):
            continue
        for depth in range(len(nested_names) + 1):
            prefix = directory.joinpath(*nested_names[:depth])
            for path in (prefix / "__init__.py", Path(f"{prefix}.py")):
                if path.is_file():
                    yield ".".join([name, *nested_names[:depth]]), path
                    break


@lru_cache
def _is_library_directory(directory: Path) -> bool:
    """Return whether an installer has put packages into `directory`."""
    return directory.name in ("site-packages", "dist-packages") or any(directory.glob("*.dist-info"))


@lru_cache(1024)
def _list_imports(path: Path, content_hash: bytes, package_name: str) -> list[str]:
    """Return the absolute names in the import statements of `path`. `content_hash` is a cache key."""
    names: list[str] = []
    try:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package_name or not node.level):
                module_name = resolve_name("." * node.level + (node.module or ""), package_name)
                names += (f"{module_name}.{alias.name}" for alias in node.names)
    except SyntaxError, ValueError, ImportError:  # An extension module, or a fault that its import reports.
        pass
    return names


@lru_cache
def _list_modules(directory: Path, nested_names: tuple[str, ...]) -> list[Path]:
    paths = sorted(islice(directory.rglob("*.py"), MAX_HASHED_MODULES + 1))
    if len(paths) <= MAX_HASHED_MODULES:
        return paths
    prefixes = [directory.joinpath(*nested_names[:depth]) for depth in range(len(nested_names) + 1)]
    return [path for prefix in prefixes for path in (prefix / "__init__.py", Path(f"{prefix}.py"))]


@lru_cache(1024)
def _hash_file_version(path: Path, mtime_ns: int, size_bytes: int) -> bytes:
    """`mtime_ns` and `size_bytes` serve only as part of the cache key."""
    return hashlib.sha256(path.read_bytes()).digest()
