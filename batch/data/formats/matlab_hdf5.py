"""MATLAB's encodings of text and sparse matrices in v7.3 files, which are HDF5 with reversed axes."""

from typing import Any

import numpy as np

from hpcval.engine.rows import Array


def get_matlab_class(node: Any) -> str:
    """Return the class of an HDF5 node, or "" if MATLAB did not write it."""
    return np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()


def is_text_cell_vector(dataset: Any) -> bool:
    """Return whether a cell array is a vector whose first element is one string."""
    if dataset.ndim != 2 or 1 not in dataset.shape:
        return False
    return _is_string(dataset.file[dataset[0, 0]])


def load_char_matrix(dataset: Any) -> Array:
    """Return the rows of a char matrix as strings, shape (row_count,)."""
    return np.array([_decode_string(row) for row in dataset[()].T])


def load_text_cells(dataset: Any) -> Array:
    """Return a cell array of strings, in MATLAB's shape."""
    references, file = dataset[()].T, dataset.file
    strings = []
    for reference in references.flat:
        if not _is_string(element := file[reference]):
            raise ValueError(f"the cell array {dataset.name.lstrip('/')!r} mixes strings with other values")
        strings.append("" if "MATLAB_empty" in element.attrs else _decode_string(element[()]))
    return np.array(strings).reshape(references.shape)


def load_sparse_matrix(group: Any, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csc_array

    return csc_array((group["data"][()], group["ir"][()], group["jc"][()]), shape=shape)


def _is_string(node: Any) -> bool:
    if "MATLAB_empty" in node.attrs:
        return True
    is_in_file = hasattr(node, "shape") and not node.external and not node.is_virtual
    return is_in_file and get_matlab_class(node) == "char" and node.shape[-1] == 1


def _decode_string(code_units: Array) -> str:
    return code_units.astype("<u2").tobytes().decode("utf-16-le", "replace")
