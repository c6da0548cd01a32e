"""A sample matrix with its target, and writers for the array formats."""

import gzip

import h5py
import numpy as np
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

X = np.array([[1.0, 0, 2], [0, 3, 0], [4, 5, 6], [0, 0, 7]])
Y = np.array([2, 10, 2, 1])


def save_npz(path, **arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def save_gzipped(path, **arrays):
    save_npz(path, **arrays)
    path.write_bytes(gzip.compress(path.read_bytes()))


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_mat(path, **arrays):
    scipy.io.savemat(path, arrays, appendmat=False)


def save_mat_73(path, **arrays):
    """Write MATLAB v7.3: HDF5 after a user block, with reversed axes and CSC sparse matrices."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if scipy.sparse.issparse(array):
                columns = array.tocsc()
                parts = {"data": columns.data, "ir": columns.indices, "jc": columns.indptr}
                file.create_group(name).update(
                    {k: v if k == "data" else v.astype("u8") for k, v in parts.items()}
                )
                file[name].attrs["MATLAB_sparse"] = np.uint64(array.shape[0])
            else:
                file[name] = np.atleast_2d(array).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def assert_sample_arrays(dataset):
    assert_array_equal(dataset.rows.x, X)
    assert (dataset.rows.classes, dataset.rows.y.tolist()) == (("1", "2", "10"), [1, 2, 1, 0])
