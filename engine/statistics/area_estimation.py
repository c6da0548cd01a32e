"""The stratified estimator of class areas (Olofsson et al. 2014, doi:10.1016/j.rse.2014.02.015).

With strata i of area A_i, and the fraction p_ik of stratum i's n_i sample pixels that are truly of class k:
    area_k = sum_i A_i p_ik
    variance_k = sum_i A_i^2 p_ik (1 - p_ik) / (n_i - 1)
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hpcval.engine.rows import Array
from hpcval.engine.statistics.intervals import CONFIDENCE_LEVEL

MIN_STRATUM_SAMPLE_SIZE = 2


class AreaEstimate(NamedTuple):
    """Each field has shape (class_count,)."""

    areas: Array
    standard_errors: Array
    low: Array
    high: Array


def estimate_class_areas(counts: Array, stratum_areas: Array, known_areas: Array | float = 0) -> AreaEstimate:
    """Estimate the true area of each class from a probability sample of a map's pixels.

    `counts[true_class, mapped_class]` is the sample's confusion matrix, and `stratum_areas` the area of each
    mapped class in the sampled population. `known_areas` are those of labelled pixels outside of it.

    A stratum with too small a sample counts as correctly mapped in the estimate, and as possibly of any class
    in the interval. The variance ignores errors that the sample lacks, so the interval of a class without an
    observed omission or commission extends to the Clopper-Pearson limit for a count of 0 on that side.
    """
    sample_sizes = counts.sum(axis=0)
    sampled_mask = sample_sizes >= MIN_STRATUM_SAMPLE_SIZE
    sample_sizes, sampled_areas = sample_sizes[sampled_mask], stratum_areas[sampled_mask]
    fractions = counts[:, sampled_mask] / sample_sizes
    areas = fractions @ sampled_areas
    standard_errors = np.sqrt((fractions * (1 - fractions) / (sample_sizes - 1)) @ sampled_areas**2)
    half_widths = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2) * standard_errors
    diagonal_mask = np.eye(len(counts), dtype=bool)[:, sampled_mask]
    undetected_areas = sampled_areas * (1 - ((1 - CONFIDENCE_LEVEL) / 2) ** (1 / sample_sizes))
    commission_limits = (diagonal_mask & (fractions == 1)) @ undetected_areas
    omission_limits = (~diagonal_mask * undetected_areas).max(axis=1, initial=0)
    omission_limits[(~diagonal_mask * fractions).any(axis=1)] = 0
    limits = (
        areas - np.maximum(half_widths, commission_limits),
        areas + np.maximum(half_widths, omission_limits),
    )
    low, high = np.clip(limits, 0, sampled_areas.sum()) + known_areas
    unsampled_areas = np.where(sampled_mask, 0, stratum_areas)
    return AreaEstimate(
        areas + unsampled_areas + known_areas, standard_errors, low, high + unsampled_areas.sum()
    )
