"""A benchmark as JSON and as flat records. The keys are public (docs/benchmarks.md); undefined is None."""

from collections.abc import Iterator, Sequence
from typing import Any

from hpcval.batch.analysis.chart import to_optional_floats
from hpcval.batch.benchmark.pairs import PairTest
from hpcval.batch.benchmark.summary import BenchmarkSummary, DatasetSummary, compute_mean_and_sd
from hpcval.batch.output.benchmark.sentences import collect_benchmark_warnings, describe_problems
from hpcval.batch.output.results_json import to_optional_float
from hpcval.engine.rows import Array

type Record = dict[str, Any]

FLAT_COLUMNS = (
    "dataset",
    "method",
    "metric",
    "mean",
    "sd",
    "table",
    "class",
    "versus",
    "se",
    "p_value",
    "p_holm",
)


def serialize_benchmark(summary: BenchmarkSummary) -> Record:
    results, labels = summary.results, summary.method_labels
    tables: dict[str, list[Record]] = {
        name: [] for name in ("benchmark", "classes", "pairs", "validation", "fit_time")
    }
    for dataset in summary.datasets:
        for metric in dataset.test_metrics:
            tables["benchmark"] += _serialize_scores(
                dataset, labels, metric.name, dataset.get_test_scores(metric)
            )
        for name, recalls in dataset.recall_by_class.items():
            records = _serialize_scores(dataset, labels, "recall", recalls)
            tables["classes"] += [record | {"class": name} for record in records]
        tables["pairs"] += [_serialize_pair(dataset, labels, test) for test in dataset.pair_tests]
        tables["validation"] += _serialize_scores(
            dataset, labels, dataset.plan.metric.name, dataset.validation_scores
        )
        tables["fit_time"] += _serialize_scores(dataset, labels, "seconds", dataset.fit_seconds)
    return {
        "run": results.benchmark.run.name,
        "complete": results.is_complete,
        "tested": summary.is_tested,
        "fits": dict(zip(("done", "total"), results.progress, strict=True)),
        "methods": labels,
        "datasets": [
            {"label": dataset.label, "metric": dataset.metric.name, "draws": dataset.draws}
            for dataset in summary.datasets
        ],
        "notes": [*collect_benchmark_warnings(results.benchmark), *describe_problems(summary)],
        **tables,
        "ranks": _serialize_ranks(summary),
        "selected": list(_serialize_selections(summary)),
        "ledger": [
            {"time": entry[0].time, "user": entry[0].user, "run": entry[0].run_name, "models": len(entry)}
            | ({"damaged": True} if entry[0].damaged_path else {})
            for entry in results.test_log
        ],
    }


def list_flat_records(document: Record) -> list[Record]:
    """Return the numbers of `serialize_benchmark` as the rows of one table, with `FLAT_COLUMNS`."""
    records = [
        record | {"table": name, "mean": record.get("mean", record.get("difference"))}
        for name in ("benchmark", "classes", "pairs", "validation", "fit_time")
        for record in document[name]
    ]
    if ranks := document["ranks"]:
        rank_records = [
            *({"method": name, "metric": "rank", "mean": rank} for name, rank in ranks["average"].items()),
            {"metric": "friedman", "mean": ranks["chi_square"], "p_value": ranks["p_value"]},
            {"metric": "critical-difference", "mean": ranks["critical_difference"]},
        ]
        records += [record | {"table": "ranks"} for record in rank_records]
    return [{name: record.get(name) for name in FLAT_COLUMNS} for record in records]


def _serialize_scores(
    dataset: DatasetSummary, labels: Sequence[str], name: str, scores: Array
) -> list[Record]:
    records = []
    for label, method_scores in zip(labels, scores, strict=True):
        mean, sd = map(to_optional_float, compute_mean_and_sd(method_scores))
        identity = {"dataset": dataset.label, "method": label, "metric": name}
        records.append(identity | {"mean": mean, "sd": sd, "scores": to_optional_floats(method_scores)})
    return records


def _serialize_pair(dataset: DatasetSummary, labels: Sequence[str], test: PairTest) -> Record:
    paired = dataset.tested_evaluations[0].paired if dataset.tested_evaluations else None
    return {
        "dataset": dataset.label,
        "method": labels[test.first_index],
        "versus": labels[test.second_index],
        "metric": dataset.metric.name,
        "difference": to_optional_float(test.difference),
        "se": to_optional_float(test.standard_error),
        "p_value": to_optional_float(test.p_value),
        "p_holm": to_optional_float(test.adjusted_p_value),
        "wins": test.win_count,
        "losses": test.loss_count,
        "unit": paired.unit_name if paired else None,
        "draws": [
            {
                "difference": to_optional_float(draw.difference),
                "only_method": to_optional_float(draw.first_only_count),
                "only_versus": to_optional_float(draw.second_only_count),
                "p_value": to_optional_float(draw.p_value),
                "p_holm": to_optional_float(draw.adjusted_p_value),
            }
            for draw in test.draw_tests
        ],
    }


def _serialize_ranks(summary: BenchmarkSummary) -> Record | None:
    if (comparison := summary.rank_comparison) is None:
        return None
    labels = summary.method_labels
    return {
        "average": dict(zip(labels, comparison.average_ranks.tolist(), strict=True)),
        "chi_square": comparison.chi_square,
        "p_value": comparison.p_value,
        "f": to_optional_float(comparison.f_statistic),
        "f_p_value": comparison.f_p_value,
        "critical_difference": comparison.critical_difference,
        "cliques": [[labels[index] for index in clique] for clique in comparison.find_cliques()],
    }


def _serialize_selections(summary: BenchmarkSummary) -> Iterator[Record]:
    for member, outcome in zip(summary.results.benchmark.members, summary.results.outcomes, strict=True):
        candidate = outcome.candidate
        yield {
            "dataset": member.dataset_label,
            "method": member.method_label,
            "draw": member.draw,
            "params": candidate and candidate.params,
            "preprocess": candidate and candidate.preprocess,
            "failure": outcome.failure or None,
        }
