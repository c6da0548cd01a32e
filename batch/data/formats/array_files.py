"""Lazy access to the named arrays (variables) in a NumPy, HDF5 or MATLAB file."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.formats import matlab, matlab_hdf5
from hpcval.batch.data.formats.array_variables import Variable, Variables
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.engine.errors import InputError

_PICKLE_MESSAGE = "holds pickled objects, which are never opened; save numbers, or text with .astype(str)"


@contextmanager
def open_variables(source: SourceFile) -> Iterator[Variables]:
    scanners = {"npy": _scan_npy, "npz": _scan_npz, "hdf5": _scan_hdf5, "mat": _scan_mat}
    with source.decompress_to_path() as path, path.open("rb") as file:
        with source.translate_reader_errors():
            variables = list(scanners[source.format](source, path, file))
        yield Variables(variables)


def _read_npy_shape(stream: IO[bytes], source: SourceFile) -> tuple[int, ...] | None:
    """Return the shape, or None for an object array, which would need unpickling."""
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    if source.format == "npz":
        limits.check_memory(math.prod(shape) * dtype.itemsize, f"{source}: an array of shape {shape}")
    return None if dtype.hasobject else shape


def _scan_npy(source: SourceFile, path: Path, file: IO[bytes]) -> Iterator[Variable]:
    if (shape := _read_npy_shape(file, source)) is None:
        raise InputError(f"{source}: this {_PICKLE_MESSAGE}")
    yield Variable(source, "x", shape, partial(np.load, path, mmap_mode="r"), is_on_disk=True)


def _scan_npz(source: SourceFile, path: Path, file: IO[bytes]) -> Iterator[Variable]:
    archive = zipfile.ZipFile(file)
    shapes = {
        name.removesuffix(".npy"): _read_npy_shape(archive.open(name), source) for name in archive.namelist()
    }
    file.seek(0)
    arrays = np.load(file)
    if {"format", "shape", "data"} <= shapes.keys():
        from scipy.sparse import load_npz

        yield Variable(source, "x", tuple(arrays["shape"].tolist()), partial(load_npz, path), is_sparse=True)
        return

    for name, shape in shapes.items():
        if shape is None:
            raise InputError(f"{source}: {name!r} {_PICKLE_MESSAGE}")
        yield Variable(source, name, shape, partial(arrays.get, name))


def _scan_mat(source: SourceFile, path: Path, file: IO[bytes]) -> Iterator[Variable]:
    for name, shape, matlab_class in matlab.list_variables(path):
        is_text = matlab_class == "char" or (matlab_class == "cell" and 1 in shape)
        yield Variable(
            source,
            name,
            shape,
            partial(matlab.load_variable, path, name, matlab_class),
            is_sparse=matlab_class == "sparse",
            is_struct_field="/" in name,
            unsupported_class="" if is_text or matlab_class in matlab.NUMERIC_CLASSES else matlab_class,
        )


def _scan_hdf5(source: SourceFile, path: Path, file: IO[bytes]) -> Iterator[Variable]:
    import h5py

    nodes: dict[str, Any] = {}
    h5py.File(file, "r").visititems(nodes.__setitem__)
    sparse_prefixes = [f"{name}/" for name, node in nodes.items() if "MATLAB_sparse" in node.attrs]
    for name, node in nodes.items():
        if name.startswith(("#", *sparse_prefixes)) or "MATLAB_empty" in node.attrs:
            continue
        if "MATLAB_sparse" in node.attrs:
            shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            load_array = partial(matlab_hdf5.load_sparse_matrix, node, shape)
            yield Variable(source, name, shape, load_array, is_sparse=True)
        elif isinstance(node, h5py.Dataset) and node.shape:
            if node.external or node.is_virtual:
                raise InputError(
                    f"{source}: {name!r} is stored in other files; copy it into this one, as with h5repack"
                )
            yield _describe_hdf5_dataset(source, name, node)


def _describe_hdf5_dataset(source: SourceFile, name: str, dataset: Any) -> Variable:
    matlab_class = matlab_hdf5.get_matlab_class(dataset)
    shape = dataset.shape[::-1] if matlab_class else dataset.shape
    if matlab_class == "char" and len(shape) == 2:
        shape = shape[:1] if shape[0] > 1 else ()  # One string is a scalar.
        return Variable(source, name, shape, partial(matlab_hdf5.load_char_matrix, dataset))
    if matlab_class == "cell" and matlab_hdf5.is_text_cell_vector(dataset):
        return Variable(source, name, shape, partial(matlab_hdf5.load_text_cells, dataset))
    if (
        not matlab_class
        and dataset.dtype.hasobject
        and matlab_hdf5.get_matlab_class(dataset.parent) == "struct"
    ):
        matlab_class = "struct array field"
    return Variable(
        source,
        name,
        shape,
        lambda: dataset,
        is_on_disk=True,
        is_transposed=bool(matlab_class),
        unsupported_class="" if matlab_class in matlab.NUMERIC_CLASSES else matlab_class,
    )
