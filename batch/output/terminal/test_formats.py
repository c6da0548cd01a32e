"""The output of `hpcval test` on a single run, for programs, spreadsheets and papers."""

from hpcval.batch.analysis.formatting import format_score
from hpcval.batch.output.confusion_tables import build_class_score_table, get_test_confusion_matrix
from hpcval.batch.output.results_json import to_optional_float
from hpcval.batch.output.terminal.results import RESULT_FORMATTERS
from hpcval.batch.output.test_set_text import describe_test_score, describe_test_set_reuse
from hpcval.batch.output.text_table import TextTable, format_csv
from hpcval.batch.results.run_results import Results
from hpcval.batch.results.test_set_log import TestEvaluation
from hpcval.engine.statistics.intervals import CONFIDENCE_LEVEL


def format_test_evaluation(results: Results, evaluation: TestEvaluation, output_format: str) -> str:
    """`results` must be loaded after `evaluation` is logged. The JSON is that of `hpcval results`."""
    if output_format == "json":
        return RESULT_FORMATTERS["json"](results)
    values_by_name = {
        name: [score, *map(to_optional_float, evaluation.intervals[name])]
        for name, score in evaluation.scores.items()
    }
    if output_format == "csv":
        rows = ([name, *values] for name, values in values_by_name.items())
        return format_csv([["metric", "score", "low", "high"], *rows])
    metrics = [results.plan.get_metric(name) for name in values_by_name]
    score_table = TextTable(
        ["metric", "test score", f"{CONFIDENCE_LEVEL:.0%} CI from", "to"],
        [
            [metric.title, *(format_score(metric, value) for value in values_by_name[metric.name])]
            for metric in metrics
        ],
    )
    notes = [
        describe_test_score(results, evaluation),
        *results.plan.notes,
        *describe_test_set_reuse(results.test_log, evaluation),
    ]
    blocks = [score_table.render(output_format, notes)]
    if confusion := get_test_confusion_matrix(evaluation):
        blocks.append(
            build_class_score_table(confusion, results.plan.dataset.schema.is_scene).render(output_format)
        )
    return "\n\n".join(blocks)
