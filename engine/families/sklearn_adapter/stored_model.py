"""A fitted estimator as numeric arrays: a skops archive, never a pickle.

If skops cannot restore an estimator from trusted types, the arrays hold its training rows, as all of format
1 do. It is then refitted once per process.
"""

import json
import sys
import weakref
from collections import deque
from dataclasses import asdict
from functools import cache
from typing import Any
from zipfile import ZIP_DEFLATED

import numpy as np
import xxhash

from hpcval.engine.errors import InputError
from hpcval.engine.families.sklearn_adapter.estimator import DataNames, FittedEstimator, list_import_paths
from hpcval.engine.families.sklearn_adapter.trust import is_trusted
from hpcval.engine.rows import Array, Arrays, Matrix, Rows
from hpcval.engine.settings import Params
from hpcval.engine.user_code.imports import unload_edited_modules
from hpcval.engine.user_code.process_objects import PROCESS_PREFIX
from hpcval.engine.user_code.sources import compute_source_digest, find_user_modules

ROUND_TRIP_ROW_COUNT = 20

_loaded_estimators = weakref.WeakValueDictionary[str, FittedEstimator]()
_latest_estimator = deque[FittedEstimator](maxlen=1)
"""Outlives its arrays, since a rank receives new ones with each chunk of rows."""


def save_estimator(fitted: FittedEstimator, train: Rows, seed: int) -> Arrays:
    """Return the arrays of `fitted`, which was fitted on `train` with `seed`."""
    description = asdict(fitted.names) | {"sources": _hash_user_code(fitted.params)}
    arrays = {
        "seed": np.array(seed),
        "classes": np.array(len(train.classes)),
        "width": np.array(train.x.shape[1]),
        "description": np.frombuffer(json.dumps(description).encode(), np.uint8),
    }
    if (archive := _build_archive(fitted, train.x[:ROUND_TRIP_ROW_COUNT])) is not None:
        arrays |= {"skops": archive, "present": fitted.present_classes}
    else:
        arrays |= _serialize_rows(train)
    _retain_estimator(_compute_key(arrays, fitted.params), arrays, fitted)
    return arrays


def load_estimator(arrays: Arrays, params: Params) -> FittedEstimator:
    """Invert `save_estimator`. The result is cached for as long as `arrays` exist."""
    description = json.loads(arrays["description"].tobytes()) if "description" in arrays else {}
    for import_path, digest in description.pop("sources", {}).items():
        if compute_source_digest(import_path) not in ("", digest):
            raise InputError(
                f"the source of {import_path} has changed since this model was fitted; restore it, or run "
                "`hpcval batch` on the run file"
            )
    key = _compute_key(arrays, params)
    if (fitted := _loaded_estimators.get(key)) is None:
        for import_path in list_import_paths(params):
            unload_edited_modules(import_path)
        names = DataNames(**description or {"classes": tuple(map(str, range(arrays["classes"])))})
        if "skops" in arrays:
            fitted = FittedEstimator(_open_archive(arrays["skops"], params), params, names, arrays["present"])
        else:
            fitted = FittedEstimator.fit(_deserialize_rows(arrays, names), params, int(arrays["seed"]))
    _retain_estimator(key, arrays, fitted)
    return fitted


def _retain_estimator(key: str, arrays: Arrays, fitted: FittedEstimator) -> None:
    _loaded_estimators[key] = fitted
    _latest_estimator.append(fitted)
    weakref.finalize(arrays["seed"], id, fitted)  # The finaliser holds `fitted` until the array is freed.


def _compute_key(arrays: Arrays, params: Params) -> str:
    digest = xxhash.xxh3_128(json.dumps([params, _hash_user_code(params)]).encode())
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()


def _hash_user_code(params: Params) -> dict[str, str]:
    """Libraries are left out, so that a model outlives their upgrade."""
    return {
        path: compute_source_digest(path) for path in list_import_paths(params) if find_user_modules(path)
    }


def _build_archive(fitted: FittedEstimator, x_sample: Matrix) -> Array | None:
    """Return the skops archive, or None if it does not give back the predictions of `x_sample`."""
    if any(path.startswith(PROCESS_PREFIX) for path in list_import_paths(fitted.params)):
        return None
    skops_io = _import_skops()
    try:
        data = skops_io.dumps(fitted.estimator, compression=ZIP_DEFLATED, compresslevel=1)
        archive = np.frombuffer(data, np.uint8)
        estimators = fitted.estimator, _open_archive(archive, fitted.params)
        expected, actual = (
            FittedEstimator(estimator, fitted.params, fitted.names, fitted.present_classes).predict(
                x_sample, False
            )
            for estimator in estimators
        )
    except Exception:  # An estimator may hold any state, such as a native handle or a lambda.
        return None
    return archive if np.allclose(actual.values, expected.values, rtol=1e-9, atol=0) else None


def _open_archive(archive: Array, params: Params) -> Any:
    skops_io, data, import_paths = _import_skops(), archive.tobytes(), list_import_paths(params)
    type_names = skops_io.get_untrusted_types(data=data)
    if untrusted_names := [name for name in type_names if not is_trusted(name, import_paths)]:
        raise InputError(
            f"the stored {params['estimator']} holds {', '.join(untrusted_names)}, which its hyperparameters "
            "do not account for, so it was not loaded; install the packages that it was fitted with, or fit "
            "it again"
        )
    return skops_io.loads(data, trusted=type_names)


@cache
def _import_skops() -> Any:
    """On import, skops walks all of scikit-learn's packages; one of them would load PyTorch for seconds."""
    torch_adapter = "sklearn.externals.array_api_compat.torch"
    modules: dict[str, Any] = sys.modules
    is_blocked = modules.setdefault(torch_adapter, None) is None
    try:
        import skops.io
    finally:
        if is_blocked:
            sys.modules.pop(torch_adapter, None)
    return skops.io


def _serialize_rows(train: Rows) -> Arrays:
    x = train.x
    arrays = (
        {"x": x} if isinstance(x, np.ndarray) else {"x": x.data, "indices": x.indices, "indptr": x.indptr}
    )
    return arrays | {"y": train.y} | ({} if train.weights is None else {"weights": train.weights})


def _deserialize_rows(arrays: Arrays, names: DataNames) -> Rows:
    x: Matrix = arrays["x"]
    if "indptr" in arrays:
        from scipy.sparse import csr_array

        shape = len(arrays["y"]), int(arrays["width"])
        x = csr_array((arrays["x"], arrays["indices"], arrays["indptr"]), shape=shape)
    return Rows(
        x,
        arrays["y"],
        tuple(names.classes),
        weights=arrays.get("weights"),
        labels=tuple(names.labels),
        columns=tuple((name, tuple(levels)) for name, levels in names.columns),
    )
