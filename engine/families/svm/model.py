"""A trained SVM, in the layout of LIBSVM's model files."""

from dataclasses import dataclass, field

import numpy as np

from hpcval.engine.families.svm.kernel import KERNELS, Kernel
from hpcval.engine.rows import Array, Arrays, Matrix


def _create_empty_array() -> Array:
    return np.zeros(0)


@dataclass(frozen=True, eq=False)
class SvmModel:
    """One decision function for each pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...

    A decision value is the sum of dual coefficient times kernel value, minus rho. A positive value is a vote
    for the pair's first class. Regression and one-class models have no classes and one decision function.
    """

    kernel: Kernel
    support_vectors: Matrix
    """Shape (vector_count, feature_count), sorted by class. A precomputed kernel has one column of serial
    numbers."""
    coefficients: Array
    """Shape (class_count - 1, vector_count), or (1, vector_count) without classes. The dual coefficients of
    pair (i, j) are in row j - 1 for the vectors of class i, and in row i for those of class j."""
    rho: Array
    """Shape (pair_count,)."""
    classes: Array = field(default_factory=_create_empty_array)
    """The indices of the classes in the training rows, ascending."""
    support_counts: Array = field(default_factory=_create_empty_array)
    """Shape (class_count,): the number of support vectors in each class."""
    prob_a: Array = field(default_factory=_create_empty_array)
    """Platt's slope for each pair, or the Laplace scale for regression. Empty unless probability = true."""
    prob_b: Array = field(default_factory=_create_empty_array)
    """Platt's intercept for each pair. Empty for regression, and unless probability = true."""
    support_indices: Array = field(default_factory=_create_empty_array)
    """Shape (vector_count,): each support vector's index in the training rows."""
    objectives: Array = field(default_factory=_create_empty_array)
    """Shape (pair_count,): the minimised dual objective, as LIBSVM prints it."""
    iteration_counts: Array = field(default_factory=_create_empty_array)
    """Shape (pair_count,)."""

    def to_arrays(self) -> Arrays:
        """Return the stored form. Its keys are part of the store format."""
        kernel, vectors = self.kernel, self.support_vectors
        arrays = {
            "coefficients": self.coefficients,
            "rho": self.rho,
            "classes": self.classes,
            "counts": self.support_counts,
            "prob_a": self.prob_a,
            "prob_b": self.prob_b,
            "support": self.support_indices,
            "objectives": self.objectives,
            "iterations": self.iteration_counts,
            "kernel": np.array([KERNELS.index(kernel.name), kernel.gamma, kernel.degree, kernel.coef0]),
        }
        if isinstance(vectors, np.ndarray):
            return {"vectors": vectors} | arrays
        return arrays | {
            "data": vectors.data,
            "indices": vectors.indices,
            "indptr": vectors.indptr,
            "shape": np.asarray(vectors.shape),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> SvmModel:
        """Invert `to_arrays`, ignoring any other keys."""
        kernel_type, gamma, degree, coef0 = arrays["kernel"].tolist()
        return cls(
            kernel=Kernel(KERNELS[int(kernel_type)], gamma, int(degree), coef0),
            support_vectors=_load_support_vectors(arrays),
            coefficients=arrays["coefficients"],
            rho=arrays["rho"],
            classes=arrays["classes"],
            support_counts=arrays["counts"],
            prob_a=arrays["prob_a"],
            prob_b=arrays["prob_b"],
            support_indices=arrays["support"],
            objectives=arrays["objectives"],
            iteration_counts=arrays["iterations"],
        )


def _load_support_vectors(arrays: Arrays) -> Matrix:
    if "vectors" in arrays:
        return arrays["vectors"]
    from scipy.sparse import csr_array

    return csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=tuple(arrays["shape"]))
