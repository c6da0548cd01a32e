"""PCA and kernel PCA. Every dimensionality reduction is stored as (features - origin) @ loadings."""

from typing import Any

import numpy as np

from hpcval.engine.preprocessing.scaling import compute_column_variances, invert_nonzero
from hpcval.engine.rows import Array, Arrays, Matrix, dense

RANK_TOLERANCE = 1e-14
"""An eigenvalue below this fraction of the largest is rounding error, and its component is set to zero."""
MAX_COVARIANCE_FEATURES = 2_000
"""Sparse data with more features is decomposed by Lanczos iteration, without a covariance matrix."""
MAX_FULL_SPECTRUM_SIZE = 500
MIN_LANCZOS_SIZE_PER_COMPONENT = 20
"""From this size per component, Lanczos iteration decomposes a scatter matrix faster than LAPACK does."""
MAX_SCATTER_SIZE_PER_COMPONENT = 80
"""Beyond this size per component, plus ten, iterating on the data is faster than forming the matrix."""
LANCZOS_TOLERANCE = 1e-13
KERNEL_BLOCK_ROWS = 1_024


def fit_pca(x: Matrix, component_count: int) -> Arrays:
    """Return "origin", shape (feature_count,), and "loadings", shape (feature_count, component_count)."""
    row_count, feature_count = x.shape
    origin = np.asarray(x.mean(axis=0))
    is_wide_sparse = not isinstance(x, np.ndarray) and feature_count > MAX_COVARIANCE_FEATURES
    is_large = min(x.shape) > MAX_SCATTER_SIZE_PER_COMPONENT * (component_count + 10)
    if is_large or (is_wide_sparse and component_count < min(x.shape)):
        eigenvalues, eigenvectors = _compute_data_eigenpairs(x, origin, component_count)
    elif row_count < feature_count:
        centred = dense(x) - origin
        # An SVD within the leading subspace restores the precision lost in forming the Gram matrix.
        projected = _compute_scatter_eigenpairs(centred @ centred.T, component_count)[1].T @ centred
        _, singular_values, right_vectors = np.linalg.svd(projected, full_matrices=False)
        eigenvalues, eigenvectors = singular_values**2, right_vectors.T
    elif isinstance(x, np.ndarray):
        centred = x - origin
        eigenvalues, eigenvectors = _compute_scatter_eigenpairs(centred.T @ centred, component_count)
    else:
        scatter = dense(x.T @ x) - row_count * np.outer(origin, origin)
        eigenvalues, eigenvectors = _compute_scatter_eigenpairs(scatter, component_count)
    _, loadings = select_leading_eigenpairs(eigenvalues, eigenvectors, component_count)
    return {"origin": origin, "loadings": loadings}


def fit_kernel_pca(x: Matrix, component_count: int, gamma: float | str, max_landmarks: int) -> Arrays:
    """Fit PCA with an RBF kernel on at most `max_landmarks` evenly spaced rows. `gamma` may be "auto"."""
    landmarks = dense(x[sample_evenly(x.shape[0], max_landmarks)])
    if gamma == "auto":
        resolved_gamma = invert_nonzero(np.asarray(compute_column_variances(landmarks).sum()))
    else:
        resolved_gamma = np.array(gamma)
    kernel = np.exp(-resolved_gamma * compute_squared_distances(landmarks, landmarks))
    origin = kernel.mean(axis=0)
    kernel -= origin + origin[:, None] - origin.mean()
    eigenpairs = _compute_largest_eigenpairs(kernel, component_count)
    eigenvalues, eigenvectors = select_leading_eigenpairs(*eigenpairs, component_count)
    # Loadings that sum to zero also centre a new row's kernel values over the landmarks.
    loadings = (eigenvectors - eigenvectors.mean(axis=0)) * invert_nonzero(np.sqrt(eigenvalues))
    return {"landmarks": landmarks, "gamma": resolved_gamma, "origin": origin, "loadings": loadings}


def apply_projection(x: Matrix, fitted: Arrays) -> Array:
    """Return the components of `x` under the `fitted` reduction, shape (row_count, component_count)."""
    origin, loadings = fitted["origin"], fitted["loadings"]
    if "landmarks" not in fitted:
        return np.asarray(
            (x - origin) @ loadings if isinstance(x, np.ndarray) else x @ loadings - origin @ loadings
        )
    projected = np.empty((x.shape[0], loadings.shape[1]))
    for start in range(0, x.shape[0], KERNEL_BLOCK_ROWS):
        block = slice(start, start + KERNEL_BLOCK_ROWS)
        kernel = np.exp(-fitted["gamma"] * compute_squared_distances(dense(x[block]), fitted["landmarks"]))
        projected[block] = (kernel - origin) @ loadings
    return projected


def select_leading_eigenpairs(eigenvalues: Array, eigenvectors: Array, count: int) -> tuple[Array, Array]:
    """Return the `count` largest eigenpairs in descending order, zero-padded beyond the numerical rank.

    Each eigenvector's sign makes its entry of largest magnitude positive.
    """
    order = np.argsort(-eigenvalues, kind="stable")[:count]
    order = order[eigenvalues[order] > RANK_TOLERANCE * max(eigenvalues.max(), 0)]
    selected, padding = eigenvectors[:, order], (0, count - len(order))
    selected *= np.sign(selected[np.abs(selected).argmax(axis=0), np.arange(len(order))])
    return np.pad(eigenvalues[order], padding), np.pad(selected, ((0, 0), padding))


def sample_evenly(row_count: int, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced indices in `range(row_count)`."""
    sample_size = min(row_count, max_count)
    return np.arange(sample_size) * row_count // sample_size


def compute_squared_distances(a: Array, b: Array) -> Array:
    """Return squared Euclidean distances, shape (len(a), len(b)), that are exactly 0 between equal rows."""
    centre = b.mean(axis=0)
    a, b = a - centre, b - centre
    squared_norms = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    distances: Array = squared_norms - 2 * (a @ b.T)
    distances[distances < 1e-13 * squared_norms] = 0
    return distances


def _compute_largest_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    # A partial decomposition outweighs the cost of importing SciPy only for few eigenpairs of a large matrix.
    if len(matrix) > max(MAX_FULL_SPECTRUM_SIZE, 4 * count):
        from scipy.linalg import eigh

        eigenvalues, eigenvectors = eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))
        if len(eigenvalues) == count:  # LAPACK returns too few from a cluster of equal eigenvalues.
            return eigenvalues, eigenvectors
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return eigenvalues[-count:], eigenvectors[:, -count:]


def _compute_scatter_eigenpairs(scatter: Array, count: int) -> tuple[Array, Array]:
    """Return the largest eigenpairs of `scatter`, with the eigenvalues on an arbitrary scale."""
    if (
        len(scatter) <= max(MAX_FULL_SPECTRUM_SIZE, MIN_LANCZOS_SIZE_PER_COMPONENT * count)
        or not scatter.diagonal().any()
    ):
        return _compute_largest_eigenpairs(scatter, count)
    return _run_lanczos(scatter / np.abs(scatter.diagonal()).sum(), count)


def _compute_data_eigenpairs(x: Matrix, origin: Array, count: int) -> tuple[Array, Array]:
    """Decompose the scatter matrix of `x` without forming it, or a centred copy of sparse data."""
    from scipy.sparse.linalg import aslinearoperator

    operator: Any
    if isinstance(x, np.ndarray):
        centred = x - origin
        total_squares, operator = np.vdot(centred, centred), aslinearoperator(centred)
    else:
        means = aslinearoperator(np.ones((x.shape[0], 1))) @ aslinearoperator(origin[None])
        total_squares, operator = x.shape[0] * compute_column_variances(x).sum(), aslinearoperator(x) - means
    if not total_squares:
        return np.zeros(1), np.zeros((x.shape[1], 1))
    is_wide = x.shape[0] < x.shape[1]
    scatter = (operator @ operator.T if is_wide else operator.T @ operator) / total_squares
    eigenvalues, eigenvectors = _run_lanczos(scatter, count)
    if not is_wide:
        return eigenvalues, eigenvectors
    right_vectors, singular_values, _ = np.linalg.svd(operator.T @ eigenvectors, full_matrices=False)
    return singular_values**2, right_vectors


def _run_lanczos(scatter: Any, count: int) -> tuple[Array, Array]:
    """Return the largest eigenpairs from ARPACK, with a fixed seed.

    `scatter` must have a trace of about 1, because the convergence test has an absolute floor.
    """
    from scipy.sparse.linalg import eigsh

    return eigsh(scatter, count, which="LA", tol=LANCZOS_TOLERANCE, rng=np.random.default_rng(0))
