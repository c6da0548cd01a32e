import pytest
from numpy.testing import assert_allclose

from hpcval.engine.families.linear.coefficients import compute_coefficient_path, extract_coefficients
from hpcval.engine.preprocessing import apply_preprocessing, fit_preprocessing
from tests.engine.families.linear.helpers import fit_model, make_linear_rows, predict_outputs


@pytest.mark.parametrize(
    ("preprocess", "params"),
    [
        ({"scale": "standard"}, {"degree": 3, "lambda": 0.1}),
        ({"scale": "range", "select": 3}, {"degree": 4, "basis": "legendre", "lambda": 0.1}),
        ({"scale": "standard", "select": 3, "reduce": "pca", "components": 2}, {"degree": 1}),
    ],
)
def test_coefficients_in_original_units_reproduce_the_predictions(preprocess, params):
    rows = make_linear_rows(feature_count=4)
    preprocessing_arrays, train = fit_preprocessing(rows, preprocess)
    model = fit_model(train, **params)
    columns = dict(zip("abcd", rows.x.T, strict=True)) | {"intercept": 1}
    table = extract_coefficients(model, params, preprocessing_arrays, "abcd").original
    y_pred = sum(
        eval(name.replace("^", "**"), columns) * value
        for name, (value,) in zip(table.names, table.values, strict=True)
    )
    expected = predict_outputs(model, apply_preprocessing(preprocessing_arrays, rows.x), **params)
    assert_allclose(y_pred, expected, atol=1e-9)


def test_coefficient_path_keeps_the_requested_lambda_order():
    rows, lambdas = make_linear_rows(class_count=2), [0.01, 9.0, 0.1]
    path = compute_coefficient_path(rows, {"scale": "none"}, {"penalty": "l1"}, lambdas, "uvwxyz")
    assert path[0].outputs == ["b"]
    for coefficients, lambda_ in zip(path, lambdas, strict=True):
        expected = fit_model(rows, penalty="l1", lambda_=lambda_).arrays["weights"]
        assert_allclose(coefficients.scaled.values[1:].T, expected, atol=1e-6)


def test_kernel_pca_has_no_coefficients_in_original_units():
    rows, preprocess = make_linear_rows(class_count=2), {"scale": "none", "reduce": "kpca", "components": 2}
    assert compute_coefficient_path(rows, preprocess, {}, [1.0], "uvwxyz")[0].original is None
