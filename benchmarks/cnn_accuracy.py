"""The errors of CNNs on MNIST-1D and Indian Pines, with controls in which a convolution cannot help."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.io
from scipy import ndimage

from benchmarks.measurement import Measurement
from benchmarks.paths import (
    SCENE_DIRECTORY,
    SCENE_LABELS_PATH,
    create_temporary_directory,
    get_reference_path,
)
from benchmarks.timing import HPCVAL_COMMAND, read_results, run_command, time_batch


def measure_mnist1d(should_shuffle: bool) -> Measurement:
    digits = np.load(get_reference_path("mnist1d.npz"))
    column_indices = np.random.default_rng(0).permutation(40) if should_shuffle else np.arange(40)
    header = ",".join(["digit", *(f"x{index}" for index in range(40))])
    with create_temporary_directory() as directory:
        for name, suffix in (("train", ""), ("test", "_test")):
            table = np.column_stack([digits[f"y{suffix}"], digits[f"x{suffix}"][:, column_indices]])
            np.savetxt(directory / f"mnist1d-{name}.csv", table, "%.8g", ",", header=header, comments="")
        run_file = Path(shutil.copy(SCENE_DIRECTORY.parent / "course" / "cnn.toml", directory))
        time_batch(run_file)
        run_command([*HPCVAL_COMMAND, "test", run_file])
        error = read_results(run_file)["test"]["score"]
    name = f"Test error of the course's CNN on MNIST-1D{', shuffled columns' if should_shuffle else ''}"
    return Measurement(name, 100 * error, target="above 30%" if should_shuffle else "at most 7%", unit="%")


def flip_coin_per_field(labels: np.ndarray) -> np.ndarray:
    """Return a map in which each connected region of one class has the random label 1 or 2."""
    rng, flipped = np.random.default_rng(0), np.zeros_like(labels)
    for label in np.unique(labels[labels > 0]):
        fields, field_count = ndimage.label(labels == label, np.ones((3, 3)))
        flipped += np.append(0, rng.integers(1, 3, field_count)).astype(labels.dtype)[fields]
    return flipped


def measure_indian_pines(protocol: str, has_random_labels: bool = False) -> Measurement:
    with create_temporary_directory() as directory:
        for path in (*SCENE_DIRECTORY.glob("*.mat"), SCENE_DIRECTORY / f"patches-{protocol}.toml"):
            run_file = Path(shutil.copy(path, directory))
        if has_random_labels:
            labels = scipy.io.loadmat(SCENE_LABELS_PATH)["indian_pines_gt"]
            scipy.io.savemat(directory / SCENE_LABELS_PATH.name, {"labels": flip_coin_per_field(labels)})
        candidates = time_batch(run_file)[1]["candidates"]
    cnn, svm = (
        min((item for item in candidates if item["family"] == name), key=lambda item: item["validation"])
        for name in ("cnn", "svm")
    )
    name = f"Validation error on Indian Pines, {protocol}{', a coin flip per field' * has_random_labels}"
    errors = f"standard errors {cnn['se']:.1%} and {svm['se']:.1%}"
    target = "chance" if has_random_labels else ""
    return Measurement(name, 100 * cnn["validation"], "SVM", 100 * svm["validation"], target, errors, "%")


def run_benchmarks(full: bool) -> Iterator[Measurement]:
    yield from map(measure_mnist1d, (False, True))
    yield from map(measure_indian_pines, ("fields", "random"))
    yield measure_indian_pines("fields", has_random_labels=True)
