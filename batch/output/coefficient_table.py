"""A linear model's coefficients as a table."""

from collections.abc import Iterator
from typing import Any

from hpcval.batch.output.text_table import TextTable
from hpcval.engine.families.linear.coefficients import Coefficients, CoefficientTable

COEFFICIENT_TABLE_CAPTION = (
    "These are the final model's coefficients. Scaled coefficients apply to the preprocessed features, on "
    "which the penalty acts; original coefficients apply to the raw features."
)


def get_terms_by_scale(model_coefficients: Coefficients) -> dict[str, CoefficientTable]:
    """Return the "scaled" terms and, if the model has them, the "original" ones."""
    terms_by_scale = {"scaled": model_coefficients.scaled}
    if model_coefficients.original:
        terms_by_scale["original"] = model_coefficients.original
    return terms_by_scale


def iter_coefficient_rows(model_coefficients: Coefficients) -> Iterator[list[Any]]:
    """Yield the header, then one row per term, with None where a scale does not have the term."""
    output_names = model_coefficients.outputs
    values_by_scale = {
        scale: dict(zip(terms.names, terms.values.tolist(), strict=True))
        for scale, terms in get_terms_by_scale(model_coefficients).items()
    }
    titles = [
        f"{scale}, for {output_name}" if output_name else scale
        for scale in values_by_scale
        for output_name in output_names
    ]
    yield ["term", *titles]
    missing_values = [None] * len(output_names)
    for name in dict.fromkeys(name for values in values_by_scale.values() for name in values):
        yield [
            name,
            *(value for values in values_by_scale.values() for value in values.get(name, missing_values)),
        ]


def build_coefficient_table(model_coefficients: Coefficients) -> TextTable:
    header, *rows = iter_coefficient_rows(model_coefficients)
    return TextTable(header, [[name, *map(_format_coefficient, values)] for name, *values in rows])


def _format_coefficient(value: float | None) -> str:
    return "" if value is None else f"{value:z.6g}"
