"""The polynomial basis: products of the features' powers or Legendre polynomials, up to a total degree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from hpcval.engine.errors import InputError
from hpcval.engine.families.linear.settings import get_degree
from hpcval.engine.rows import Array, Matrix, dense
from hpcval.engine.settings import Params

MAX_TERM_COUNT = 100_000
MAX_DESIGN_VALUES = 2**29

type Term = tuple[tuple[int, int], ...]
"""The factors of a term, as pairs of a feature index and its order."""


@dataclass(frozen=True)
class PolynomialBasis:
    feature_count: int
    degree: int
    is_legendre: bool

    @classmethod
    def from_params(cls, params: Params, feature_count: int) -> PolynomialBasis:
        return cls(feature_count, get_degree(params), params.get("basis") == "legendre")

    @property
    def term_count(self) -> int:
        """The number of terms, excluding the intercept."""
        return comb(self.feature_count + self.degree, self.degree) - 1

    def check_size(self, row_count: int) -> None:
        """Raise InputError if the design matrix for `row_count` rows would be too large."""
        max_term_count = min(MAX_TERM_COUNT, MAX_DESIGN_VALUES // row_count)
        if self.degree > 1 and self.term_count > max_term_count:
            count_text = f"{self.term_count:,}" if self.term_count < 10**12 else "over a trillion"
            raise InputError(
                f"degree = {self.degree} on {self.feature_count:,} columns gives {count_text} terms, and the "
                f"limit for {row_count:,} rows is {max_term_count:,}; lower the degree, keep fewer columns "
                "with select or reduce under [preprocess], or use an svm with a polynomial kernel"
            )

    def list_terms(self) -> list[Term]:
        """Return the terms by increasing total order."""
        return _enumerate_terms(self.feature_count, self.degree)

    def compute_term_orders(self) -> Array:
        """Return the total order of each term, shape (term_count,)."""
        orders = np.arange(1, self.degree + 1)
        return np.repeat(orders, [comb(self.feature_count + order - 1, order) for order in orders.tolist()])

    def expand_features(self, x: Matrix) -> Matrix:
        """Return the design matrix, shape (row_count, term_count). The caller must check for overflow."""
        if self.degree == 1:
            return x
        build_vandermonde = (
            np.polynomial.legendre.legvander if self.is_legendre else np.polynomial.polynomial.polyvander
        )
        expanded = np.empty((self.term_count, x.shape[0]))
        values_by_term: dict[Term, Array] = {(): np.ones(x.shape[0])}
        with np.errstate(over="ignore", invalid="ignore"):
            factors = build_vandermonde(np.ascontiguousarray(dense(x).T), self.degree)
            for term, values in zip(self.list_terms(), expanded, strict=True):
                feature_index, order = term[-1]
                np.multiply(values_by_term[term[:-1]], factors[feature_index, :, order], out=values)
                values_by_term[term] = values
        return expanded.T

    def format_term_names(self, feature_names: Sequence[str]) -> list[str]:
        """Return names such as "a*b^2", or "a*P2(b)" for the Legendre basis."""
        if self.degree == 1:
            return list(feature_names)

        def format_factor(feature_index: int, order: int) -> str:
            name = feature_names[feature_index]
            if order == 1:
                return name
            return f"P{order}({name})" if self.is_legendre else f"{name}^{order}"

        return ["*".join(format_factor(*factor) for factor in term) for term in self.list_terms()]


@lru_cache(maxsize=8)
def _enumerate_terms(feature_count: int, degree: int) -> list[Term]:
    return [
        tuple(Counter(feature_indices).items())
        for order in range(1, degree + 1)
        for feature_indices in combinations_with_replacement(range(feature_count), order)
    ]
