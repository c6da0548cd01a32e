"""Kernel expansions, compared with a matrix product of scikit-learn's kernel values."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from hpcval.engine.context import CancellationToken
from hpcval.engine.families.svm.expansion import KernelExpansion
from hpcval.engine.families.svm.kernel import Kernel
from tests.engine.families.svm.problems import KERNELS


def make_coefficient_path(rng, model_count, coef_row_count, vector_count):
    """Each model is a multiple (possibly zero) of the previous one, with a few coefficients changed."""
    path = [rng.choice([0, 0, 1.0], (coef_row_count, vector_count))]
    for _ in range(model_count - 1):
        scaled = path[-1] * rng.choice([0, 1, 4, 3.3], (coef_row_count, 1))
        path.append(np.where(rng.random(scaled.shape) < 0.1, rng.normal(size=scaled.shape), scaled))
    return np.array(path)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("kernel_name", KERNELS)
@pytest.mark.parametrize("seed", range(4))
def test_sums_equal_the_matrix_product(kernel_name, seed):
    rng = np.random.default_rng(seed)
    class_sizes, row_count = rng.integers(1, 400, 3), rng.integers(1, 200)
    vectors, x = rng.normal(size=(class_sizes.sum(), 6)), rng.normal(size=(row_count, 6))
    kernel = Kernel(kernel_name, 2 ** rng.uniform(-8, 5), rng.integers(1, 6), rng.normal())
    coefficients, expansion = (
        make_coefficient_path(rng, 7, 2, len(vectors)),
        KernelExpansion(vectors, class_sizes, kernel_name),
    )
    sums = np.zeros((3, 14, row_count))
    expansion.accumulate_sums(
        sums, kernel, expansion.prepare_terms(coefficients), x, CancellationToken(), None
    )
    kernel_options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    kernel_values, flat_coefficients = (
        pairwise_kernels(vectors, x, kernel_name, filter_params=True, **kernel_options),
        np.vstack(coefficients),
    )
    for actual, (begin, end) in zip(sums, expansion.class_ranges, strict=True):
        error_scale = (
            np.abs(flat_coefficients[:, begin:end]).max() * np.abs(kernel_values[begin:end]).sum(axis=0)
            + 1e-70
        )
        assert (
            np.max(np.abs(actual - flat_coefficients[:, begin:end] @ kernel_values[begin:end]) / error_scale)
            < 1e-11
        )
