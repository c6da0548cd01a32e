import io
import zipfile

import h5py
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from scipy.io import savemat

from hpcval.batch.data import matrices
from hpcval.engine.errors import InputError
from tests.batch.data.sample_arrays import (
    X,
    Y,
    assert_sample_arrays,
    save_gzipped,
    save_hdf5,
    save_mat,
    save_mat_73,
    save_npz,
)


@pytest.mark.parametrize("save", [save_npz, save_gzipped, save_hdf5, save_mat, save_mat_73])
def test_each_container_gives_the_same_dataset(workspace, save, monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK_VALUE_COUNT", 3)
    save(workspace.directory / "train", X_train=X, y_train=Y, X_test=X[::-1] + 1, y_test=Y[::-1])
    dataset = workspace.load_training()
    assert_sample_arrays(dataset)
    test = workspace.load_test(dataset, path="train").rows
    assert_array_equal(test.x, X[::-1] + 1)
    assert test.y.tolist() == [0, 1, 2, 1]
    assert_array_equal(workspace.read_features(dataset, path="train:x_test"), test.x)

    save(workspace.directory / "train", spectra=X, cover=Y, field=np.array([5, 5, 3, 3]))
    with pytest.raises(InputError, match=r"set `target`.*cover, field"):
        workspace.load_training()
    assert workspace.load_training(target="cover", groups="field").rows.groups.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("save", [save_mat, save_mat_73])
def test_sparse_matlab_variables_are_read(workspace, save, monkeypatch):
    save(workspace.directory / "train", X=scipy.sparse.csc_array(X), y=Y)
    assert_sample_arrays(workspace.load_training())
    monkeypatch.setattr(matrices, "MAX_ALWAYS_DENSE_SIZE", 0)
    save(workspace.directory / "train", X=scipy.sparse.csc_array(np.eye(4, 9)), y=Y)
    assert workspace.load_training().rows.x.format == "csr"


def test_targets_are_read_from_a_separate_file(workspace):
    np.save(workspace.directory / "x.npy", np.asfortranarray(X).astype(">f4"))
    np.save(workspace.directory / "y.npy", Y)
    scipy.sparse.save_npz(workspace.directory / "x.npz", scipy.sparse.csr_array(X))
    workspace.write_file("y.txt", "2\n10\n2\n1\n")
    dataset = workspace.load_training(path="x.npy", labels="y.npy")
    assert_sample_arrays(dataset)
    assert_sample_arrays(workspace.load_training(path="x.npz", labels="y.txt"))
    assert_sample_arrays(workspace.load_test(dataset, path="x.npz", labels="y.npy"))
    assert_array_equal(workspace.read_features(dataset, "1,2,3\n"), [[1, 2, 3]])
    workspace.write_file("y.txt", "2\n10\n")
    with pytest.raises(InputError, match="one target for each of the 4 rows"):
        workspace.load_training(path="x.npy", labels="y.txt")


def test_matrices_and_structured_arrays_are_read_as_tables(workspace):
    np.save(workspace.directory / "plain.npy", np.column_stack([Y, X]))
    dataset = workspace.load_training(path="plain.npy", target=1)
    assert_sample_arrays(dataset)
    np.save(workspace.directory / "new.npy", X)
    assert_array_equal(workspace.read_features(dataset, path="new.npy"), X)
    np.save(workspace.directory / "fields.npy", np.rec.fromarrays([*X.T, Y], names="a,b,c,y"))
    assert_sample_arrays(workspace.load_training(path="fields.npy"))
    save_hdf5(workspace.directory / "train", a=X[:, 0], b=X[:, 1], c=X[:, 2], y=Y)
    assert_sample_arrays(workspace.load_training())


def test_images_are_flattened_and_labels_may_be_text(workspace):
    for save, labels in (
        (save_hdf5, np.array([b"cat", b"dog"])),
        (save_mat, np.array(["cat", "dog"], object)),
    ):
        save(workspace.directory / "train", images=np.arange(12).reshape(2, 2, 3), labels=labels)
        rows = workspace.load_training().rows
        assert_array_equal(rows.x, np.arange(12).reshape(2, 6))
        assert rows.classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": X, "y": Y}, "2 variables could be the features.*train:a"),
        ({"x": X.T, "y": Y}, "no variable has one target for each row"),
        ({"x": X * 1j, "y": Y}, "complex"),
        ({"x": np.where(X == 5, np.inf, X), "y": Y}, "row 3: feature 2 is infinite"),
        ({"x": X, "y": Y.astype(object)}, "pickled"),
    ],
)
def test_invalid_arrays_are_rejected(workspace, arrays, message):
    save_npz(workspace.directory / "train", **arrays)
    with pytest.raises(InputError, match=message):
        workspace.load_training()


def test_oversized_arrays_are_rejected_before_reading(workspace):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**6)}
    )
    with zipfile.ZipFile(workspace.directory / "train", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(InputError, match="GiB, and the limit"):
        workspace.load_training()
    with h5py.File(workspace.directory / "train", "w") as file:
        file.create_dataset("x", (10**12, 10), "f8", chunks=(10, 10))
        file.create_dataset("y", (10**12,), "f8", chunks=(10,))
    with pytest.raises(InputError, match="GiB, and the limit"):
        workspace.load_training()


def test_hdf5_with_external_storage_is_rejected(workspace):
    workspace.write_file("other", X.tobytes())
    with h5py.File(workspace.directory / "train", "w") as file:
        file.create_dataset("x", X.shape, "f8", external=[(workspace.directory / "other", 0, X.nbytes)])
    with pytest.raises(InputError, match="is stored in other files"):
        workspace.load_training()


def test_matlab_file_that_crashes_scipy_is_rejected(workspace):
    """A type code that does not exist makes SciPy's reader follow a null pointer."""
    savemat(workspace.directory / "valid", {"x": np.eye(3), "y": np.array([0, 1, 1])}, appendmat=False)
    valid = (workspace.directory / "valid").read_bytes()
    with pytest.raises(InputError, match="damaged"):
        workspace.load_training(valid.replace(b"\x09\0\0\0\x48\0\0\0", b"\0\0\0\0\x48\0\0\0"))
    assert_array_equal(workspace.load_training(valid).rows.x, np.eye(3))
