"""The output of `hpcval results` in each format."""

import contextlib
import csv
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt

from hpcval.batch.output.report.html_report import write_report
from hpcval.batch.output.results_json import serialize_results
from hpcval.batch.output.terminal.results import RESULT_FORMATTERS, format_results
from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.planner.plan_builder import load_plan, load_plan_for_browsing
from hpcval.batch.results.run_results import Results, load_results
from hpcval.batch.runner.run import run_plan
from hpcval.engine.errors import InputError
from hpcval.engine.scoring.metrics import METRICS
from tests.batch.output.helpers import LINEAR, SVM_GRID, TEST_SECTION, ParsedHtml, normalize_whitespace
from tests.command_line import invoke_hpcval


def test_text_contains_table_heat_map_and_selection(evaluate_table, binary_columns):
    results: Results = evaluate_table(binary_columns, SVM_GRID + TEST_SECTION)
    text, table, selected_index = format_results(results), results.table, results.selected_index
    (selected_row,) = re.findall(r"^\*  svm.*", text, re.M)
    expected_cells = [f"{column[selected_index]:.2%}" for column in (table.train, table.validation, table.se)]
    assert selected_row.split()[-3:] == expected_cells
    assert re.search(r"C \\ gamma +0.1 +1 +30", text)
    assert f"{100 * table.validation[selected_index]:.2f}*" in text
    assert (
        "The selected model is svm (C = {C:g}, gamma = {gamma:g})".format(**results.selected_candidate.params)
        in text
    )
    assert "held-out test set is unused" in text
    assert text.isascii()


def test_formats_agree(evaluate_table, binary_columns):
    results = evaluate_table(binary_columns, SVM_GRID)
    record = json.loads(RESULT_FORMATTERS["json"](results))
    rows = list(csv.DictReader(io.StringIO(RESULT_FORMATTERS["csv"](results))))
    assert [record[key] for key in ("complete", "rows", "metric", "test")] == [True, 150, "error", None]
    candidates = record["candidates"]
    assert [float(row["validation"]) for row in rows] == [candidate["validation"] for candidate in candidates]
    assert [index for index, row in enumerate(rows) if row["selected"] == "true"] == [record["selected"]]
    tied_indices = [index for index, row in enumerate(rows) if row["tied"] == "true"]
    assert tied_indices == sorted(record["decision"]["ties"])
    for candidate in candidates:
        assert np.mean(candidate["folds"]) == pytest.approx(candidate["validation"])
    assert MarkdownIt().enable("table").render(RESULT_FORMATTERS["markdown"](results)).count("<tr>") == 16
    assert RESULT_FORMATTERS["latex"](results).count(r" \\") == 16


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "scheme", ["repeats = 2\nnested = true\nfolds = 3", 'scheme = "holdout"', 'scheme = "loocv"']
)
def test_selection_is_summarized_for_every_metric_and_scheme(
    evaluate_table, binary_columns, regression_columns, metric, scheme
):
    columns = regression_columns if METRICS[metric].task == "regression" else binary_columns
    if metric == "poisson-deviance":
        columns = columns | {"y": np.add(columns["y"], 10)}
    if METRICS[metric].is_per_fold and "loocv" in scheme:
        scheme = 'scheme = "forward"'
    results = evaluate_table(
        {name: values[:60] for name, values in columns.items()},
        f'{LINEAR}lambda = [0.01, 1]\n[select]\nmetric = "{metric}"\n[validation]\n{scheme}',
    )
    record = json.loads(RESULT_FORMATTERS["json"](results))
    selection, estimate = record["decision"], record["decision"]["corrected"]
    assert estimate["low"] <= estimate["value"] <= estimate["high"]
    assert estimate["low"] <= record["candidates"][record["selected"]]["validation"] <= estimate["high"]
    assert all(0 <= candidate["p_value"] <= 1 for candidate in record["candidates"])
    assert bool(selection["nested"]) == ("nested" in scheme) == ("nested" in selection["sentences"])
    assert "nan" not in format_results(results)


def test_incomplete_and_unconverged_runs_render_in_every_format(
    evaluate_table, write_table_run, binary_columns, tmp_path
):
    complete: Results = evaluate_table(binary_columns, SVM_GRID)
    done_mask, converged_mask = complete.predictions.done_mask.copy(), complete.predictions.converged.copy()
    done_mask[:7, 4:] = done_mask[7:, :6] = done_mask[14] = converged_mask[2] = False
    partial = Results(
        complete.plan, replace(complete.predictions, done_mask=done_mask, converged=converged_mask)
    )
    unstarted = load_results(load_plan(write_table_run(binary_columns, LINEAR, name="new"), save=False))
    unconverged = Results(
        complete.plan, replace(complete.predictions, converged=np.zeros_like(converged_mask))
    )
    for results, expected in (
        (partial, "selected model so far"),
        (unstarted, "No model is selected yet"),
        (unconverged, "none can be selected"),
    ):
        outputs = {name: formatter(results) for name, formatter in RESULT_FORMATTERS.items()}
        assert expected in outputs["table"]
        assert not any(re.search(r"\bnan\b", output, re.I) for output in outputs.values())
        assert expected in write_report(results, tmp_path / "page.html")[0].read_text()
    assert "not converged, 4 of 10 folds" in format_results(partial)
    partial_text = normalize_whitespace(format_results(partial))
    assert re.search(r"fewer than \d+ folds done are not yet eligible", partial_text)
    assert "not yet eligible" not in normalize_whitespace(format_results(complete))
    assert serialize_results(partial)["decision"]["corrected"] is None


def test_racing_reports_dropped_candidates_and_their_fold_counts(evaluate_table, binary_columns):
    results = evaluate_table(binary_columns, SVM_GRID + "[search]\nrace = true")
    dropped = [record for record in serialize_results(results)["candidates"] if record["dropped_after"]]
    assert dropped
    for record in dropped:
        assert record["folds_done"] == record["dropped_after"]
        assert record["p_value"] is None
    assert format_results(results).count("dropped after") == len(dropped)


def test_long_table_is_truncated_to_best_candidates_and_selected_model(evaluate_table, regression_columns):
    sections = LINEAR + 'lambda = { log10 = [-3, 1, 0.01] }\n[select]\nrule = "one-se"'
    results = evaluate_table(regression_columns, sections)
    assert len(re.findall("^.  linear", format_results(results), re.M)) == 26
    assert len(re.findall("^.  linear", format_results(results, show_all=True), re.M)) == 401


def test_out_of_bag_error_is_reported(evaluate_table, binary_columns):
    sections = '[validation]\nfolds = 3\n[[model]]\nfamily = "forest"\ntrees = 20\n' + LINEAR
    results: Results = evaluate_table(binary_columns, sections)
    expected = np.mean([note["out_of_bag"] for note in results.predictions.get_notes(0)])
    errors = [record["out_of_bag"] for record in serialize_results(results)["candidates"]]
    assert errors == [pytest.approx(expected), None]
    assert re.search(f"forest +{expected:.2%} ", format_results(results), re.M)


def test_missing_data_file_is_reported(evaluate_table, regression_columns):
    original_results: Results = evaluate_table(regression_columns, LINEAR)
    path = original_results.plan.run.path
    path.with_suffix(".csv").unlink()
    results = load_results(load_plan_for_browsing(path))
    (note,) = results.plan.notes
    assert note in serialize_results(results)["notes"]
    assert note in normalize_whitespace(format_results(results))


def test_metric_and_rule_options_reuse_predictions_or_request_refit(evaluate_table, binary_columns, hpcval):
    results: Results = evaluate_table(binary_columns, SVM_GRID)
    path = results.plan.run.path
    process = hpcval("results", path, "--metric", "kappa", "--rule", "one-se", "--format", "json")
    record = json.loads(process.stdout)
    assert (record["complete"], record["metric"], process.stderr) == (True, "kappa", "")
    assert record["selected"] == record["decision"]["winners"]["one-se"]
    assert "must be fitted again" in invoke_hpcval("results", path, "--metric", "auc").stderr
    assert "did you mean 'kappa'" in invoke_hpcval("results", path, "--metric", "kapa", status=2).stderr


def test_results_command_imports_no_heavy_library(evaluate_table, binary_columns, hpcval):
    results: Results = evaluate_table(binary_columns, SVM_GRID)
    import_log = hpcval("results", results.plan.run.path, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "hpcval.engine.statistics.bias_correction" in import_log
    assert not re.search(r"\| +(scipy\.(stats|special)|sklearn|matplotlib|rich)$", import_log, re.M)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("y", "sections"),
    [
        ([0.5, 1.5, 0.25], '[validation]\nscheme = "loocv"'),
        ([2.5] * 40, ""),
        ([2.5] * 40, '[select]\nmetric = "r2"'),
        (["a"] * 39 + ["b"], '[select]\nmetric = "kappa"'),
        (["a", "b"] * 3, '[validation]\nscheme = "holdout"'),
        (np.linspace(0.5, 1e100, 40), ""),
    ],
)
def test_degenerate_data_renders_without_nan_or_inf(write_table_run, tmp_path, y, sections):
    x = np.random.default_rng(0).normal(size=(2, len(y)))
    path = write_table_run({"a": x[0], "b": x[1], "y": y}, f"{LINEAR}lambda = [0.1, 1]\n{sections}")
    with contextlib.suppress(InputError), open_pool() as pool:  # Raised if no candidate is eligible.
        run_plan(load_plan(path, save=True), pool)
    results = load_results(load_plan(path, save=False))
    assert results.is_complete
    outputs = [formatter(results) for formatter in RESULT_FORMATTERS.values()]
    outputs.append(ParsedHtml(write_report(results, tmp_path / "page.html")[0].read_text()).text)
    assert not any(re.search(r"\b(nan|inf)\b", output, re.I) for output in outputs)
