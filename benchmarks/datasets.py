"""Public and synthetic data sets for the SVM benchmarks, loaded without hpcval. The tests also use them."""

import bz2
import gzip
import lzma
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import normalize

from benchmarks.paths import SCENE_CUBE_PATH, SCENE_LABELS_PATH, get_reference_path

OPENERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

type LabelledData = tuple[np.ndarray, np.ndarray]
"""`(x, y)`, with shapes `(row_count, feature_count)` and `(row_count,)`."""


def read_libsvm(path: Path) -> LabelledData:
    """Read a LIBSVM text file, which may be compressed, into dense arrays."""
    with OPENERS.get(path.suffix, open)(path, "rb") as file:
        x, y = load_svmlight_file(file)
    return x.toarray(), y


def load_reference_data(name: str) -> LabelledData:
    return read_libsvm(get_reference_path(name))


def load_indian_pines() -> LabelledData:
    """Return the labelled pixels in row-major order."""
    cube = loadmat(SCENE_CUBE_PATH)["indian_pines_corrected"]
    labels = loadmat(SCENE_LABELS_PATH)["indian_pines_gt"]
    return cube[labels > 0].astype(float), labels[labels > 0].astype(int)


def generate_land_cover(row_count: int, seed: int = 0) -> LabelledData:
    """Return pixels of 9 imbalanced classes of 3 materials each, whose 55 bands depend on 10 latent factors.

    `seed` changes the sample, not the distribution.
    """
    distribution_rng, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    material_means = 1.1 * distribution_rng.normal(size=(9, 3, 10))
    loadings = distribution_rng.normal(size=(10, 55))
    y = rng.choice(9, row_count, p=np.arange(2, 11) / 54)
    factors = material_means[y, rng.integers(3, size=row_count)] + rng.normal(size=(row_count, 10))
    return np.round(factors @ loadings + 0.5 * rng.normal(size=(row_count, 55)), 3), y + 1


def generate_heavy_tails(row_count: int = 5_000, seed: int = 1) -> LabelledData:
    """Return 2 classes of 4 clusters each: 60 features of 12 latent factors, with Student's t(3) noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=row_count)
    cluster_means, loadings = 0.9 * rng.normal(size=(2, 4, 12)), rng.normal(size=(12, 60))
    factors = cluster_means[y, rng.integers(4, size=row_count)] + rng.normal(size=(row_count, 12))
    return np.round(factors @ loadings + rng.standard_t(3, size=(row_count, 60)), 3), y


def generate_wide(row_count: int = 5_000, seed: int = 1) -> LabelledData:
    """Return 10 classes of 3 clusters each: 800 grey levels of 30 latent factors, half of them zero."""
    rng = np.random.default_rng(seed)
    y = rng.integers(10, size=row_count)
    cluster_means, loadings = 0.6 * rng.normal(size=(10, 3, 30)), rng.normal(size=(30, 800)) / np.sqrt(30)
    factors = cluster_means[y, rng.integers(3, size=row_count)] + rng.normal(size=(row_count, 30))
    intensities = factors @ loadings + 0.5 * rng.normal(size=(row_count, 800))
    return np.round(np.clip(100 * intensities, 0, 255)), y


def generate_uneven_classes(row_count: int = 16_000, seed: int = 1) -> LabelledData:
    """Return 7 classes with 45% to 1% of the rows, of 3 clusters each in 9 features."""
    rng = np.random.default_rng(seed)
    y = rng.choice(7, row_count, p=np.array([45, 30, 12, 6, 4, 2, 1]) / 100)
    cluster_means = 1.5 * rng.normal(size=(7, 3, 9))
    return np.round(cluster_means[y, rng.integers(3, size=row_count)] + rng.normal(size=(row_count, 9)), 3), y


def generate_documents(
    row_count: int, vocabulary_size: int = 1_000_000, words_per_row: int = 150
) -> tuple[csr_matrix, np.ndarray]:
    """Return unit vectors of Zipf-distributed log word counts. Three words per row depend on `y`."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    word_indices = (vocabulary_size ** rng.random((row_count, words_per_row))).astype(int) - 1
    word_indices[:, :3] = 100 + rng.integers(300, size=(row_count, 3)) + 200 * y[:, None]
    row_indices = np.arange(word_indices.size) // words_per_row
    counts = csr_matrix(
        (np.ones(word_indices.size), (row_indices, word_indices.ravel())), (row_count, vocabulary_size)
    )
    return normalize(counts.log1p()), y
