"""Reader for MATLAB files before v7.3. SciPy crashes on some damaged files, so it runs in a subprocess.

The subprocess executes this file and serves requests until its input closes. It is not forked, which MPI may
not survive.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

type VariableInfo = tuple[str, tuple[int, ...], str]
"""A variable's name, shape and MATLAB class. The name of a struct's field is struct/field, as in HDF5."""

NUMERIC_CLASSES = {
    *("double", "single", "logical", "sparse"),
    *(f"{prefix}int{bit_count}" for prefix in ("", "u") for bit_count in (8, 16, 32, 64)),
}
_REQUEST_LOCK = threading.Lock()


def list_variables(path: Path) -> list[VariableInfo]:
    return list(_send_request(str(path.absolute())))


def load_variable(path: Path, name: str, matlab_class: str) -> Any:
    return _send_request(str(path.absolute()), name, matlab_class)


def _send_request(*request: str) -> Any:
    with _REQUEST_LOCK:
        worker = _get_worker(os.getpid())
        assert worker.stdin and worker.stdout
        try:
            pickle.dump(request, worker.stdin)
            worker.stdin.flush()
            result, error_message = pickle.load(worker.stdout)
            if error_message:
                raise ValueError(error_message)
        except BaseException as error:
            _stop_worker(worker)
            _get_worker.cache_clear()
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise ValueError("SciPy's reader crashed on it") from error
            raise
        return result


@cache
def _get_worker(owner_pid: int) -> subprocess.Popen[bytes]:
    """Start one worker per `owner_pid`, so that a user's forked processes do not share its pipes."""
    worker = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,
    )
    atexit.register(lambda: _stop_worker(worker) if os.getpid() == owner_pid else None)
    return worker


def _stop_worker(worker: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.kill()


def _handle_request(path: str, name: str = "", matlab_class: str = "") -> tuple[Any, str]:
    """Return `(result, "")` or `(None, error_message)`. Without `matlab_class`, list the variables."""
    try:
        return _load_value(path, name, matlab_class) if matlab_class else list(_scan_file(path)), ""
    except Exception as error:
        return None, str(error) or type(error).__name__


def _scan_file(path: str) -> Iterator[VariableInfo]:
    from scipy.io import loadmat

    for name, shape, matlab_class in _read_headers(path):
        if name.startswith("__"):  # The workspace that holds the data of objects.
            continue
        if matlab_class == "opaque" or (matlab_class == "struct" and shape == (1, 1)):
            yield from _describe_value(name, loadmat(path, appendmat=False, variable_names=[name])[name])
        else:
            yield name, tuple(shape), "struct array" if matlab_class == "struct" else matlab_class


def _read_headers(path: str) -> list[VariableInfo]:
    from scipy.io import matlab, whosmat

    with suppress(TypeError):  # An object, such as a string or a table, has no shape in its header.
        return list(whosmat(path, appendmat=False))
    headers: list[VariableInfo] = []
    with Path(path).open("rb") as file:
        for name, variable_file in matlab.varmats_from_mat(file):
            try:
                headers += whosmat(variable_file)
            except TypeError:
                headers.append((name, (), "opaque"))
    return headers


def _describe_value(name: str, value: Any) -> Iterator[VariableInfo]:
    """Describe a loaded value, or each field if it is one struct."""
    from scipy.io import matlab

    if isinstance(value, matlab.MatlabOpaque):
        yield name, (), str(np.asarray(value).flat[0]["_Class"])
    elif isinstance(value, matlab.MatlabObject | matlab.MatlabFunction):
        yield name, (), "object"
    elif hasattr(value, "toarray"):
        yield name, value.shape, "sparse"
    elif value.dtype.names and value.size == 1:
        for field_name in value.dtype.names:
            yield from _describe_value(f"{name}/{field_name}", value[field_name].flat[0])
    elif value.dtype.kind == "O" and not all(np.size(cell) <= 1 for cell in value.flat):
        yield name, (), "cell array of arrays"
    else:
        yield (
            name,
            value.shape,
            {"V": "struct array", "U": "char", "O": "cell"}.get(value.dtype.kind, "double"),
        )


def _load_value(path: str, name: str, matlab_class: str) -> Any:
    from scipy.io import loadmat

    variable_name, *field_names = name.split("/")
    value = loadmat(path, appendmat=False, variable_names=[variable_name])[variable_name]
    for field_name in field_names:
        value = value[field_name].flat[0]
    if matlab_class == "cell":
        return np.array(["".join(map(str, np.ravel(cell))) for cell in value.flat]).reshape(value.shape)
    if hasattr(value, "check_format"):
        value.check_format()
    return value.toarray() if matlab_class == "logical" and hasattr(value, "toarray") else value


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError), os.fdopen(sys.stdout.fileno(), "wb") as responses:
        while True:
            pickle.dump(_handle_request(*pickle.load(sys.stdin.buffer)), responses, pickle.HIGHEST_PROTOCOL)
            responses.flush()
