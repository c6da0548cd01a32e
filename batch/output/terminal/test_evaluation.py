"""The output of `hpcval test`."""

from hpcval.batch.analysis.diagnostics import detect_data_leakage
from hpcval.batch.analysis.formatting import format_candidate, format_score, get_row_noun
from hpcval.batch.analysis.hyperparameters import find_distinguishing_hyperparameters
from hpcval.batch.output.confusion_tables import format_confusion_blocks, get_test_confusion_matrix
from hpcval.batch.output.plain_text import print_blocks, wrap_paragraph
from hpcval.batch.output.test_set_text import (
    build_test_set_log_table,
    describe_test_score,
    describe_test_set_reuse,
)
from hpcval.batch.results.run_results import Results
from hpcval.batch.results.test_set_log import TestEvaluation, read_test_log
from hpcval.engine.scoring.metrics import METRICS
from hpcval.engine.text import format_count

MAX_PRINTED_LOG_ENTRIES = 20


def print_test_evaluation(results: Results, test_evaluation: TestEvaluation) -> None:
    plan, candidate = results.plan, results.selected_candidate
    # Reload the log: the copy cached in `results` can predate `test_evaluation`.
    log_entries = read_test_log(plan.run.store, plan.test_split) if plan.test_split else []
    names = find_distinguishing_hyperparameters(plan.candidates)[candidate.label]
    training_size = format_count(len(plan.training_data.rows), get_row_noun(plan))
    other_scores = (
        f"{METRICS[metric_name].title} {format_score(METRICS[metric_name], score)}"
        for metric_name, score in test_evaluation.scores.items()
        if metric_name != plan.metric.name and metric_name in METRICS
    )
    heading_lines = [
        f"{plan.run.name}: {format_candidate(candidate, names)}, fitted on {training_size}.",
        describe_test_score(results, test_evaluation),
        f"Other metrics: {', '.join(other_scores)}.",
    ]
    # Duplicates between folds do not bias the test score.
    leakage_messages = [
        diagnostic.message for diagnostic in detect_data_leakage(plan) if diagnostic.kind != "duplicates"
    ]
    blocks = ["\n".join(map(wrap_paragraph, heading_lines))]
    blocks += [wrap_paragraph(note, "Note: ") for note in (*plan.notes, *leakage_messages)]
    if confusion := get_test_confusion_matrix(test_evaluation):
        accuracy_sentence, *tables = format_confusion_blocks(confusion, plan.dataset.schema.is_scene)
        if plan.has_weighted_scores and plan.test_split and plan.test_split.dataset.rows.weights is not None:
            blocks.append("The scores above use the sample weights; those below count each row once.")
            blocks.append(accuracy_sentence)
        elif plan.dataset.schema.is_scene:  # It repeats three scores in the terms of remote sensing.
            blocks.append(accuracy_sentence)
        blocks += tables
    blocks.append("\n".join(map(wrap_paragraph, describe_test_set_reuse(log_entries, test_evaluation))))
    if len(log_entries) > 1:
        blocks.append(build_test_set_log_table(results, log_entries[-MAX_PRINTED_LOG_ENTRIES:]).to_text())
    print_blocks(*blocks)
