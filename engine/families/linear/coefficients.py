"""A linear model's named coefficients, on the preprocessed features and in the original units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np
from numpy.polynomial import Legendre, Polynomial

from hpcval.engine.context import TaskContext
from hpcval.engine.families.linear.basis import PolynomialBasis
from hpcval.engine.families.linear.fitting import fit_candidates
from hpcval.engine.family import Model
from hpcval.engine.preprocessing import fit_preprocessing, get_output_feature_names
from hpcval.engine.rows import Array, Arrays, Rows
from hpcval.engine.settings import Params


@dataclass(frozen=True)
class CoefficientTable:
    names: list[str]
    """The names of the terms, starting with the intercept."""
    values: Array
    """Shape (len(names), output_count)."""


@dataclass(frozen=True)
class Coefficients:
    outputs: list[str]
    """[""] in regression; with two classes the second, whose log odds are modelled; else all classes."""
    scaled: CoefficientTable
    """On the preprocessed features, to which the penalty applies."""
    original: CoefficientTable | None
    """On powers of the original features. None after kernel PCA, and for a polynomial of components."""


def extract_coefficients(
    model: Model,
    params: Params,
    preprocessing_arrays: Arrays,
    feature_names: Sequence[str],
    level_names: Sequence[Sequence[str]] = (),
    classes: Sequence[str] = (),
) -> Coefficients:
    """Return the coefficients of `model`, which was fitted on the output of `preprocessing_arrays`."""
    column_names = get_output_feature_names(preprocessing_arrays, feature_names, level_names)
    basis = PolynomialBasis.from_params(params, len(column_names))
    values = np.vstack([model.arrays["intercepts"], model.arrays["weights"].T])
    outputs = [""]
    if classes:
        outputs = [classes[class_index] for class_index in np.flatnonzero(model.arrays["present"]).tolist()]
    outputs = outputs[-values.shape[1] :]
    scaled = CoefficientTable(["intercept", *basis.format_term_names(column_names)], values)
    if "loadings" in preprocessing_arrays:
        if basis.degree > 1 or "landmarks" in preprocessing_arrays:
            return Coefficients(outputs, scaled, None)
        # Undo the linear projection.
        coef = preprocessing_arrays["loadings"] @ values[1:]
        values = np.vstack([values[0] - preprocessing_arrays["origin"] @ coef, coef])
        unprojected_arrays = {
            name: array for name, array in preprocessing_arrays.items() if name != "loadings"
        }
        column_names = get_output_feature_names(unprojected_arrays, feature_names, level_names)
        basis = replace(basis, feature_count=len(column_names))
    power_names = ["intercept", *replace(basis, is_legendre=False).format_term_names(column_names)]
    original = CoefficientTable(power_names, _convert_to_original_units(values, basis, preprocessing_arrays))
    return Coefficients(outputs, scaled, original)


def compute_coefficient_path(
    rows: Rows,
    preprocess: Params,
    params: Params,
    lambdas: Sequence[float],
    feature_names: Sequence[str],
    level_names: Sequence[Sequence[str]] = (),
    context: TaskContext | None = None,
) -> list[Coefficients]:
    """Fit `rows` with `params` at each of `lambdas`, and return the coefficients in that order."""
    preprocessing_arrays, train = fit_preprocessing(rows, preprocess)
    candidates = [params | {"lambda": lambda_} for lambda_ in lambdas]
    models = dict(fit_candidates(train, candidates, (context or TaskContext()).stop))
    return [
        extract_coefficients(
            models[index], params, preprocessing_arrays, feature_names, level_names, rows.classes
        )
        for index in sorted(models)
    ]


def _convert_to_original_units(values: Array, basis: PolynomialBasis, preprocessing_arrays: Arrays) -> Array:
    """Substitute (x - center) * factor into every term, and collect the coefficients of the powers of x."""
    selection, column_count = preprocessing_arrays.get("kept", slice(None)), len(preprocessing_arrays["fill"])
    centers = preprocessing_arrays.get("centre", np.zeros(column_count))[selection]
    factors = preprocessing_arrays.get("factor", np.ones(column_count))[selection]
    if basis.degree == 1:
        coef = values[1:] * factors[:, None]
        return np.vstack([values[0] - centers @ coef, coef])
    polynomial_class = Legendre if basis.is_legendre else Polynomial
    # expansions[j][q] lists the power-series coefficients, in x_j, of the basis polynomial of order q.
    expansions = [
        [
            polynomial_class.basis(order)(Polynomial([-center * factor, factor])).coef.tolist()
            for order in range(basis.degree + 1)
        ]
        for center, factor in zip(centers, factors, strict=True)
    ]
    coef_by_term = {term: np.zeros(values.shape[1]) for term in [(), *basis.list_terms()]}
    for term, term_coef in zip(coef_by_term, values, strict=True):
        for monomials in product(
            *(enumerate(expansions[feature_index][order]) for feature_index, order in term)
        ):
            power_term = tuple(
                (feature_index, power)
                for (feature_index, _), (power, _) in zip(term, monomials, strict=True)
                if power
            )
            coef_by_term[power_term] += term_coef * prod(multiplier for _, multiplier in monomials)
    return np.array(list(coef_by_term.values()))
