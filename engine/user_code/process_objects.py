"""Import paths for Python objects, including those that exist only in this process.

A class of the calling script, a lambda or any other value gets a path of the form "__process__:name_digest".
"""

import hashlib
import pickletools
import re
import secrets
import sys
from typing import Any

from hpcval.engine.user_code.sources import compute_source_digest, find_user_modules

PROCESS_PREFIX = "__process__:"

process_objects: dict[str, Any] = {}
"""By import path."""


def get_import_path(value: Any) -> str:
    """Return the shortest path that imports `value`, or else register `value` under a process path."""
    module_name, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if isinstance(module_name, str) and module_name != "__main__":
        parts = module_name.split(".")
        for depth in range(1, len(parts) + 1):
            if vars(sys.modules.get(prefix := ".".join(parts[:depth]), object)).get(name) is value:
                return f"{prefix}.{name}"
    name = re.sub(r"\W", "", name or type(value).__name__)
    path = f"{PROCESS_PREFIX}{name}_{_compute_object_digest(value)}"
    process_objects[path] = value
    return path


def _compute_object_digest(value: Any) -> str:
    """Hash the code and data of `value`, and the user modules that it refers to."""
    from cloudpickle import cloudpickle

    try:
        data = cloudpickle.dumps(value)
    except Exception:  # Without a digest, no stored result may be reused.
        return secrets.token_hex(6)
    strings = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    for tracking_id in strings.intersection(cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID):
        data = data.replace(tracking_id.encode(), b"")  # It is random in each process.
    module_names = sorted(strings.intersection(sys.modules) - {"__main__"})
    source_digests = "".join(compute_source_digest(name) for name in module_names if find_user_modules(name))
    return hashlib.sha256(data + source_digests.encode()).hexdigest()[:12]
