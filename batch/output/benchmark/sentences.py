"""Sentences on a benchmark: its protocol, progress, significance tests and test-set log."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

from hpcval.batch.analysis.diagnostics import detect_data_leakage
from hpcval.batch.analysis.formatting import format_p_value, get_row_noun, join_with_and
from hpcval.batch.analysis.plan_warnings import collect_plan_warnings
from hpcval.batch.benchmark.definition import Benchmark, Member
from hpcval.batch.benchmark.pairs import is_tested_by_mcnemar
from hpcval.batch.benchmark.summary import BenchmarkSummary, DatasetSummary
from hpcval.batch.benchmark.workload import Workload
from hpcval.batch.output.plan_summary import (
    describe_data,
    describe_test_split,
    describe_validation_scheme,
    format_plan_summary,
)
from hpcval.batch.parallel.pool import Pool
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.statistics.method_ranks import RankComparison
from hpcval.engine.statistics.paired_tests import SIGNIFICANCE_LEVEL
from hpcval.engine.text import format_count

MAX_LISTED_MEMBERS = 3
SCENE_METRIC_TITLES = {"accuracy": "overall accuracy", "balanced-accuracy": "average accuracy"}


def get_metric_title(dataset: DatasetSummary, metric: Metric) -> str:
    is_scene = dataset.plan.dataset.schema.is_scene
    return SCENE_METRIC_TITLES.get(metric.name, metric.title) if is_scene else metric.title


def describe_size(benchmark: Benchmark) -> str:
    """Return a phrase such as "2 datasets x 4 methods x 10 draws"."""
    draw_counts = [len(draws) for draws in benchmark.group_indices().values()]
    draws = ("up to " if len(set(draw_counts)) > 1 else "") + format_count(max(draw_counts), "draw")
    methods = format_count(len(benchmark.method_labels), "method")
    return f"{format_count(len(draw_counts), 'dataset')} x {methods} x {draws}"


def format_workload_summary(workload: Workload, pool: Pool | None = None) -> str:
    """Return the lines that precede a run or a benchmark: its data, its fits on `pool`, and its warnings."""
    return (
        _format_benchmark_plan(workload, pool)
        if isinstance(workload, Benchmark)
        else format_plan_summary(workload, pool)
    )


def _format_benchmark_plan(benchmark: Benchmark, pool: Pool | None) -> str:
    workload = format_count(benchmark.evaluation_count, "fit")
    if benchmark.run.search_strategy.adds_candidates:
        workload += " so far"
    if benchmark.run.search_strategy.is_adaptive:
        workload = f"up to {workload}"
    lines = [f"{benchmark.run.name}: {describe_size(benchmark)}: {workload}{f' on {pool}' if pool else ''}"]
    for label, draws in benchmark.group_indices().items():
        plan = benchmark.members[draws[0][0]].plan
        lines.append(f"{label}: {describe_data(plan)}; tuned by {describe_validation_scheme(plan)}")
    return "\n".join([*lines, *(f"Note: {note}" for note in collect_benchmark_warnings(benchmark))])


def collect_benchmark_warnings(benchmark: Benchmark) -> list[str]:
    """Return the warnings on the first draw of each dataset."""
    groups, warnings = benchmark.group_indices(), []
    for label, draws in groups.items():
        plans = [benchmark.members[index].plan for index in draws[0]]
        messages = [warning for plan in plans for warning in collect_plan_warnings(plan)]
        messages += [item.message for item in detect_data_leakage(plans[0]) if item.kind != "duplicates"]
        warnings += [f"{label}: {text}" if len(groups) > 1 else text for text in dict.fromkeys(messages)]
    return warnings


def format_heading(summary: BenchmarkSummary) -> str:
    benchmark, (done_count, total_count) = summary.results.benchmark, summary.results.progress
    fits = f"{total_count:,} fits" if done_count == total_count else f"{done_count:,} of {total_count:,} fits"
    return f"{benchmark.run.name}: {describe_size(benchmark)}, {fits}"


def describe_protocol(dataset: DatasetSummary) -> str:
    plan, noun = dataset.plan, get_row_noun(dataset.plan)
    training_size = format_count(len(plan.non_test_indices), noun)
    test_size = format_count(len(dataset.members[0][0].test_split), noun)
    draws = f"In each of {len(dataset.draws)} draws, each" if len(dataset.draws) > 1 else "Each"
    first_draw = " in the first draw" if len(dataset.draws) > 1 else ""
    return (
        f"{draws} method is tuned for {plan.metric.title} by {describe_validation_scheme(plan)}, refitted, "
        f"and scored on a test set {describe_test_split(plan)} ({training_size} for training and "
        f"{test_size} for testing{first_draw})."
    )


def describe_pair_tests(dataset: DatasetSummary) -> str:
    paired = dataset.tested_evaluations[0].paired
    assert paired is not None
    is_classification = bool(dataset.plan.training_data.rows.classes)
    units = format_count(paired.unit_count, paired.unit_name)
    t_test = f"a paired t-test over {units}"
    mcnemar_test = f"McNemar's test on {units}"
    draw_test = mcnemar_test if is_classification else t_test
    if len(dataset.draws) > 1:
        test = "a t-test over the draws whose variance is corrected for the rows that they share"
    else:
        test = mcnemar_test if is_tested_by_mcnemar(dataset.metric) else t_test
    tested_pair_count = sum(math.isfinite(pair.p_value) for pair in dataset.pair_tests)
    return (
        f"The difference is the first method minus the second. p is that of {test}. Wins and losses count "
        f"the draws in which {draw_test} finds the first method better or worse at the "
        f"{SIGNIFICANCE_LEVEL:.0%} level. Both tests have Holm's correction for "
        f"{format_count(tested_pair_count, 'pair')}."
    )


def describe_ranks(comparison: RankComparison, labels: Sequence[str]) -> list[str]:
    p_value, ranks = format_p_value(comparison.p_value), comparison.average_ranks
    test = (
        f"Friedman's test over {len(comparison.ranks)} datasets (chi-square {comparison.chi_square:.2f}, "
        f"p {'< ' + p_value[1:] if p_value[0] == '<' else '= ' + p_value})"
    )
    critical_difference = (
        f"Nemenyi's critical difference of average ranks is {comparison.critical_difference:.2f} at the "
        f"{SIGNIFICANCE_LEVEL:.0%} level."
    )
    if not comparison.is_significant:
        return [f"{test} finds no significant difference between the methods.", critical_difference]
    sentences = [f"{test} finds that the methods differ.", critical_difference]
    for index in ranks.argsort(kind="stable").tolist():
        worse_mask = ranks - ranks[index] >= comparison.critical_difference
        if worse_labels := list(compress(labels, worse_mask)):
            sentences.append(f"{labels[index]} is significantly better than {join_with_and(worse_labels)}.")
    return sentences if len(sentences) > 2 else [*sentences, "No pair of methods differs by that much."]


def describe_problems(summary: BenchmarkSummary) -> Iterator[str]:
    """Yield sentences on the members that failed or did not converge."""
    pairs = list(zip(summary.results.benchmark.members, summary.results.outcomes, strict=True))
    for cause in dict.fromkeys(outcome.failure for _, outcome in pairs if outcome.failure):
        names = _list_members([member for member, outcome in pairs if outcome.failure == cause])
        yield f"There is no model for {names}: {cause.rstrip('.')}. Means and tests omit those draws."
    if members := [member for member, outcome in pairs if outcome.failed_count and not outcome.failure]:
        yield f"Some candidates failed for {_list_members(members)}; `hpcval extract` and `results` show why."
    if members := [member for member, outcome in pairs if not outcome.is_converged]:
        yield f"The refit did not converge for {_list_members(members)}; try less extreme hyperparameters."


def describe_test_status(summary: BenchmarkSummary) -> list[str]:
    results, entry_count = summary.results, len(summary.results.test_log)
    if not results.is_complete:
        return ["The benchmark is unfinished; `hpcval batch` or `hpcval submit` computes the rest."]
    if summary.is_tested and entry_count == 1:
        return ["The test sets have been evaluated once, with these methods."]
    if summary.is_tested:
        sentences = [
            f"The test-set log lists {entry_count} evaluations on this data. Choosing methods or "
            "hyperparameters by test scores biases those scores optimistically: report every evaluation."
        ]
    else:
        sentences = ["`hpcval test` scores all models on their held-out test sets at once."]
        if entry_count:
            sentences.append(f"The test-set log already lists {format_count(entry_count, 'evaluation')}.")
    return sentences


def _list_members(members: Sequence[Member]) -> str:
    names = [str(member) for member in members[:MAX_LISTED_MEMBERS]]
    if (omitted_count := len(members) - len(names)) > 0:
        names.append(f"and {omitted_count:,} more")
    return "; ".join(names)
