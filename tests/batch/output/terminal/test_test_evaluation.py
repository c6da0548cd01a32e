"""The output of `hpcval test`."""

from hpcval.batch.output.results_json import serialize_results
from hpcval.batch.output.terminal.results import format_results
from hpcval.batch.output.terminal.test_evaluation import print_test_evaluation
from hpcval.batch.parallel.launch import open_pool
from hpcval.batch.results.run_results import Results, load_results
from hpcval.batch.runner.test_evaluation import evaluate_test_set
from tests.batch.experiment.split_fixtures import TEST_FRACTION, make_frame, write_run
from tests.batch.output.helpers import LINEAR, SVM_GRID, TEST_SECTION, normalize_whitespace
from tests.command_line import invoke_hpcval


def test_second_model_and_second_draw_are_reported(evaluate_table, binary_columns):
    def run_test_command(sections) -> tuple[str, Results]:
        results: Results = evaluate_table(binary_columns, sections)
        return normalize_whitespace(invoke_hpcval("test", results.plan.run.path).stdout), load_results(
            results.plan
        )

    output, results = run_test_command(LINEAR + TEST_SECTION)
    score = serialize_results(results)["test"]["score"]
    assert f"Test error: {score:.2%} on 45 rows" in output
    assert output.lower().count(f"metrics: accuracy {1 - score:.2%}") == output.lower().count("kappa") == 1
    assert "evaluated once" in output
    assert "model 2 of 2" in run_test_command(SVM_GRID + TEST_SECTION)[0]
    assert "model 1 of 2" in format_results(load_results(results.plan))
    assert "1 other draw" in run_test_command(SVM_GRID + TEST_SECTION + "draw = 2")[0]


def test_duplicate_test_rows_are_reported_with_test_score(evaluate_table, regression_columns, capsys):
    columns = {name: values.repeat(2) for name, values in regression_columns.items()}
    sections = '[validation]\nduplicates = "ignore"\n[test]\nfraction = 0.2\n'
    results = evaluate_table(columns, sections + LINEAR)
    with open_pool() as pool:
        print_test_evaluation(results, evaluate_test_set(results, pool))
    assert "of the 40 test rows" in capsys.readouterr().out


def test_weighted_scores_are_distinguished_from_row_counts(tmp_path):
    path = write_run(tmp_path, make_frame().assign(w=[1, 3] * 100), TEST_FRACTION, 'weights = "w"')
    invoke_hpcval("batch", path)
    assert "those below count each row once" in invoke_hpcval("test", path).stdout
