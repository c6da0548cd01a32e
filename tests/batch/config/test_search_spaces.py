"""The syntax of hyperparameter values."""

from pathlib import Path

from hpcval.batch.config.run_file import parse_run

SVM_TABLE = '[[model]]\nfamily = "svm"\n'


def parse_values(text, name):
    run = parse_run(f'[data]\npath = "d"\n{SVM_TABLE}{text}', Path("run.toml"))
    return run.search_spaces[0].model.specified_values[name]


def test_hyperparameter_is_a_value_a_list_or_a_range():
    assert parse_values("C = 2", "C") == [2.0]
    assert parse_values("C = [1, 2.5]", "C") == [1.0, 2.5]
    assert parse_values("C = { log2 = [-5, 15, 2] }", "C") == [2.0**power for power in range(-5, 16, 2)]
    assert parse_values("C = { log2 = [3, -2, -2] }", "C") == [8, 2, 0.5]
    assert parse_values("C = { log10 = [-1, 1, 1] }", "C") == [0.1, 1, 10]
    assert parse_values("C = { linear = [0.1, 0.4, 0.1] }", "C") == [0.1, 0.2, 0.3, 0.4]
    assert parse_values("C = [{ log2 = [-1, 3, 2] }, 5]", "C") == [0.5, 2, 8, 5]


def test_wider_range_contains_identical_values():
    assert set(parse_values("C = { log10 = [-1, 1, 0.1] }", "C")) < set(
        parse_values("C = { log10 = [-3.3, 2, 0.1] }", "C")
    )
