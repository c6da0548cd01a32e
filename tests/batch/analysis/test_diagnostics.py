"""Diagnostics of a run: baseline, over- and underfitting, leakage, convergence and grid edges."""

from dataclasses import replace

import numpy as np
import pytest

from hpcval.batch.analysis.selection import summarize_selection
from hpcval.batch.output.results_json import serialize_results
from hpcval.batch.results.final_models import open_model, save_model
from hpcval.batch.results.run_results import Results

LINEAR = '[[model]]\nfamily = "linear"\n'
SVM = '[[model]]\nfamily = "svm"\n'


def get_diagnostics(results):
    return {diagnostic.kind: diagnostic for diagnostic in summarize_selection(results).diagnostics}


def test_well_specified_model_has_no_diagnostics(evaluate_table, regression_columns, binary_columns):
    assert get_diagnostics(evaluate_table(regression_columns, LINEAR)) == {}
    assert get_diagnostics(evaluate_table(binary_columns, LINEAR)) == {}


def test_baseline_score_equals_that_of_constant_family(evaluate_table, regression_columns):
    results: Results = evaluate_table(regression_columns, LINEAR + '[[model]]\nfamily = "constant"')
    assert summarize_selection(results).baseline_score == pytest.approx(results.table.validation[1])


@pytest.mark.parametrize("scheme", ["kfold", "loocv", "holdout", "forward"])
def test_model_of_noise_is_no_better_than_baseline(evaluate_table, regression_columns, scheme):
    columns = regression_columns | {"y": np.random.default_rng(1).normal(size=100)}
    results = evaluate_table(columns, f'[validation]\nscheme = "{scheme}"\n{LINEAR}')
    assert "constant" in get_diagnostics(results)


def test_overfitting_and_underfitting_are_detected(evaluate_table, regression_columns, binary_columns):
    overfitted = evaluate_table(binary_columns, SVM + "C = 1000\ngamma = 8")
    assert get_diagnostics(overfitted).keys() == {"overfitting"}
    underfitted = evaluate_table(regression_columns, LINEAR + "lambda = 5")
    assert get_diagnostics(underfitted).keys() == {"underfitting"}


def test_leakage_is_detected_and_groups_resolve_duplicates(evaluate_table, regression_columns):
    columns = regression_columns | {"paid": 2 * regression_columns["y"]}
    columns = {name: values.repeat(2) for name, values in columns.items()}
    sections = "[test]\nfraction = 0.2\n" + LINEAR
    ungrouped_sections = '[validation]\nduplicates = "ignore"\n' + sections
    diagnostics = get_diagnostics(evaluate_table(columns, ungrouped_sections))
    assert diagnostics.keys() == {"giveaway", "duplicates", "test-duplicates"}
    assert "'paid'" in diagnostics["giveaway"].message
    columns["subject"] = np.arange(100).repeat(2)
    grouped_results = evaluate_table(columns, sections, data_keys='groups = "subject"')
    assert get_diagnostics(grouped_results).keys() == {"giveaway"}
    summary = summarize_selection(grouped_results)
    assert summary and summary.estimate
    assert (summary.resampling_unit, summary.estimate.unit_count) == ("group", 80)


def test_unconverged_final_model_and_candidates_are_reported(evaluate_table, regression_columns):
    results: Results = evaluate_table(regression_columns, LINEAR + "lambda = [0.01, 0.3]")
    assert serialize_results(results)["final_converged"] is True
    store, key = results.plan.run.store, results.final_model_key
    final = open_model(store, key)
    unconverged_final = replace(final, model=replace(final.model, converged=False))
    save_model(store, key, unconverged_final, results.plan.training_data.key)
    assert "final-unconverged" in get_diagnostics(results)
    results.predictions.converged[0, 3] = False
    assert "unconverged" in get_diagnostics(Results(results.plan, results.predictions))


def test_suggested_wider_grid_improves_selected_score(evaluate_table, regression_columns):
    narrow: Results = evaluate_table(regression_columns, LINEAR + "lambda = { log10 = [0, 1, 0.5] }")
    (change,) = get_diagnostics(narrow)["edge"].changes
    assert change.toml_line == "lambda = { log10 = [-1.0, 1.0, 0.5] }"
    wide: Results = evaluate_table(regression_columns, LINEAR + change.toml_line)
    assert wide.table.validation[wide.selected_index] < narrow.table.validation[narrow.selected_index]
