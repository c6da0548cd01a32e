import struct

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from hpcval.engine.errors import InputError
from tests.batch.data.sample_arrays import X, Y, assert_sample_arrays, save_mat, save_mat_73

LABELS = ["cat", "bär", "cat", "horse"]


def pack_element(type_code, content):
    return struct.pack("<II", type_code, len(content)) + content + bytes(-len(content) % 8)


def append_object(path, name, matlab_class):
    """Append an object as MATLAB v7 stores it: an opaque array without a shape, which holds a handle."""
    flags, shape = pack_element(6, struct.pack("<II", 13, 0)), pack_element(5, struct.pack("<ii", 1, 1))
    handle = pack_element(14, flags + shape + pack_element(1, b"") + pack_element(6, bytes(4)))
    names = b"".join(pack_element(1, text.encode()) for text in (name, "MCOS", matlab_class))
    opaque = pack_element(14, pack_element(6, struct.pack("<II", 17, 0)) + names + handle)
    path.write_bytes(path.read_bytes() + opaque)


def write_chars(group, name, rows):
    code_units = np.array([[ord(character) for character in row] for row in rows], np.uint16)
    dataset = group.create_dataset(name, data=code_units.T)
    dataset.attrs["MATLAB_class"] = np.bytes_("char")
    return dataset


@pytest.mark.parametrize(
    ("matlab_class", "hint"),
    [("string", "cellstr"), ("categorical", "cellstr"), ("datetime", "posixtime"), ("table", "writetable")],
)
@pytest.mark.parametrize("version", ["7", "7.3"])
def test_objects_are_skipped_unless_they_are_needed(workspace, version, matlab_class, hint):
    def save(object_name, **arrays):
        path = workspace.directory / "train"
        if version == "7":
            save_mat(path, **arrays)
            append_object(path, object_name, matlab_class)
            return
        save_mat_73(path, **arrays, **{object_name: np.zeros(6, np.uint32)})
        with h5py.File(path, "r+") as file:
            file[object_name].attrs["MATLAB_class"] = np.bytes_(matlab_class)

    save("extra", X=X, y=Y)
    assert_sample_arrays(workspace.load_training(path="train:X"))
    for keys in ({"path": "train:extra"}, {"target": "extra"}):
        with pytest.raises(InputError, match=f"'extra' is a MATLAB {matlab_class}.*{hint}"):
            workspace.load_training(**keys)
    save("y", X=X, age=Y)
    with pytest.raises(InputError, match=f"'y' is a MATLAB {matlab_class}"):
        workspace.load_training()


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_struct_fields_are_variables(workspace, version):
    path = workspace.directory / "train"
    if version == "7":
        save_mat(path, s={"X": X, "y": Y, "fit": {"W": X * 2, "age": Y + 1}})
    else:
        save_mat_73(path, **{"s/X": X, "s/y": Y, "s/fit/W": X * 2, "s/fit/age": Y + 1})
    assert_sample_arrays(workspace.load_training(path="train:s.X", target="s.y"))
    assert_sample_arrays(workspace.load_training(target="s/y"))
    assert_array_equal(workspace.load_training(path="train:s.fit.W", labels="train:s.y").rows.x, X * 2)


def test_struct_fields_do_not_make_inference_ambiguous(workspace):
    fields = {"W": X * 2, "residuals": Y + 1, "names": np.array(LABELS, object), "empty": {}}
    save_mat(workspace.directory / "train", spectra=X, grade=Y, fit=fields)
    assert_sample_arrays(workspace.load_training())
    assert workspace.load_training(target="fit.names").rows.classes == ("bär", "cat", "horse")


@pytest.mark.parametrize("target", ["padded", "cells"])
def test_text_labels_of_version_73_are_read(workspace, target):
    save_mat_73(workspace.directory / "train", X=X)
    with h5py.File(workspace.directory / "train", "r+") as file:
        write_chars(file, "padded", [label.ljust(5) for label in LABELS])
        write_chars(file, "unit", ["feet"])
        references = [write_chars(file, f"#refs#/{index}", [label]).ref for index, label in enumerate(LABELS)]
        cells = file.create_dataset("cells", data=[references], dtype=h5py.ref_dtype)
        cells.attrs["MATLAB_class"] = np.bytes_("cell")
    rows = workspace.load_training(target=target).rows
    assert [rows.classes[code] for code in rows.y] == LABELS


def test_version_4_is_detected(workspace):
    savemat(workspace.directory / "train", {"X": X, "y": Y}, appendmat=False, format="4")
    assert_sample_arrays(workspace.load_training())

    def pack_big_endian(name, matrix):
        header = struct.pack(">5i", 1000, *matrix.shape, 0, len(name) + 1)
        return header + name + b"\0" + matrix.astype(">f8").tobytes("F")

    assert_sample_arrays(
        workspace.load_training(pack_big_endian(b"X", X) + pack_big_endian(b"y", Y[:, None]))
    )
