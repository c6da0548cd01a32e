"""The methods paragraph states what the run really did."""

import numpy as np

from hpcval.batch.analysis.selection import summarize_selection
from hpcval.batch.output.report.methods_paragraph import format_methods_paragraph
from hpcval.batch.results.run_results import load_results
from tests.command_line import invoke_hpcval

LINEAR = '[[model]]\nfamily = "linear"\n'


def test_grids_keep_none_and_feature_counts_follow_preprocessing(evaluate_table, regression_columns):
    preprocess = '[preprocess]\nscale = ["none", "standard"]\nselect = 2\n'
    tree = '[[model]]\nfamily = "tree"\ndepth = [1, 2, 3, 4, 5, "none"]'
    text = format_methods_paragraph(
        summarize_selection(evaluate_table(regression_columns, preprocess + tree))
    )
    assert "5 values of depth from 1 to 5, and none" in text
    assert "scale none, standard" in text
    assert "turned the 3 input features into 2 features" in text
    assert "Hansen, Lunde and Nason 2011" in text
    assert not any(word in text for word in ("reduce", "imputed", "leakage", "test set"))


def test_leaks_exclusions_imputation_and_perfect_test_are_stated(evaluate_table, binary_columns):
    columns = binary_columns | {
        "id": np.arange(150),
        "site": np.resize(["north", "south", "west"], 150),
        "b": [""] * 10 + list(binary_columns["b"][10:]),
        "paid": (binary_columns["y"] == "yes") + binary_columns["c"] / 100,
    }
    sections = f'[test]\nfraction = 0.2\n[preprocess]\nimpute = "median"\n{LINEAR}lambda = 0.001'
    plan = evaluate_table(columns, sections, data_keys='ignore = ["c"]').plan
    invoke_hpcval("test", plan.run.path)
    text = format_methods_paragraph(summarize_selection(load_results(plan)))
    for phrase in (
        "120 rows with 4 features",
        "test set of 30 rows, drawn at random",
        "excluded the columns 'c' and 'id' (which counts the rows)",
        "feature 'paid' alone predicted the target",
        "missing numeric values with the training median",
        "one-hot coding to 1 categorical feature",
        "4 input features into 6 features",
        "its error on the held-out test set was 0.00% (95% confidence interval 0.00% to",
    ):
        assert phrase in text
