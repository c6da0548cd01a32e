"""The scores of a benchmark by dataset, method and draw, with its paired tests and ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hpcval.batch.benchmark.definition import Member
from hpcval.batch.benchmark.outcomes import BenchmarkResults, MemberOutcome, load_benchmark_results
from hpcval.batch.benchmark.pairs import PairTest, compare_pairs
from hpcval.batch.benchmark.workload import load_benchmark
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.results.test_set_log import TestEvaluation
from hpcval.engine.errors import InputError
from hpcval.engine.rows import Array
from hpcval.engine.scoring.confusion_matrix import ConfusionMatrix
from hpcval.engine.scoring.metric import Metric
from hpcval.engine.scoring.metrics import METRICS, check_targets
from hpcval.engine.statistics.method_ranks import RankComparison, compare_ranks


def compute_mean_and_sd(scores: Array) -> tuple[float, float]:
    """Return the mean and the sample standard deviation of the defined `scores`; NaN if too few are."""
    defined = scores[np.isfinite(scores)]
    return (
        float(defined.mean()) if len(defined) else math.nan,
        float(defined.std(ddof=1)) if len(defined) > 1 else math.nan,
    )


@dataclass(frozen=True, eq=False)
class DatasetSummary:
    """Sequences are indexed by draw and then by method. Arrays have shape (method_count, draw_count)."""

    members: Sequence[Sequence[Member]]
    outcomes: Sequence[Sequence[MemberOutcome]]
    evaluations: Sequence[Sequence[TestEvaluation | None]]
    """Empty until the benchmark is tested."""
    metric: Metric
    """That of the paired tests and the ranks."""

    @property
    def label(self) -> str:
        return self.members[0][0].dataset_label

    @property
    def plan(self) -> Plan:
        """That of the first draw and method."""
        return self.members[0][0].plan

    @property
    def draws(self) -> list[int]:
        return [members[0].draw for members in self.members]

    @property
    def validation_scores(self) -> Array:
        """Those of the selected candidates, in the selection metric."""
        return np.array([[outcome.validation_score for outcome in draw] for draw in self.outcomes]).T

    @property
    def fit_seconds(self) -> Array:
        return np.array([[outcome.fit_seconds for outcome in draw] for draw in self.outcomes]).T

    @cached_property
    def tested_evaluations(self) -> list[TestEvaluation]:
        return [evaluation for draw in self.evaluations for evaluation in draw if evaluation]

    @cached_property
    def test_metrics(self) -> list[Metric]:
        """The metrics that any method has scores in."""
        names = {name for evaluation in self.tested_evaluations for name in evaluation.scores}
        metrics = {self.metric.name: self.metric} | METRICS | {self.plan.metric.name: self.plan.metric}
        return [metric for name, metric in metrics.items() if name in names]

    def get_test_scores(self, metric: Metric) -> Array:
        scores = [[item and item.scores.get(metric.name) for item in draw] for draw in self.evaluations]
        return np.array(scores, float).T

    @cached_property
    def recall_by_class(self) -> dict[str, Array]:
        """The accuracy on each class; NaN in a draw whose test set lacks it."""
        recalls: dict[str, Array] = {}
        for draw_index, draw in enumerate(self.evaluations):
            for method_index, evaluation in enumerate(draw):
                if evaluation and evaluation.confusion_matrix is not None:
                    matrix = ConfusionMatrix(evaluation.classes, evaluation.confusion_matrix)
                    for name, recall in zip(matrix.classes, matrix.recall, strict=True):
                        if name not in recalls:
                            recalls[name] = np.full((len(draw), len(self.evaluations)), np.nan)
                        recalls[name][method_index, draw_index] = recall
        return recalls

    @property
    def size_ratio(self) -> float:
        """Test rows / training rows, over all draws."""
        members = [draw[0] for draw in self.members]
        test_count = sum(len(member.test_split) for member in members)
        return test_count / sum(len(member.plan.non_test_indices) for member in members)

    @cached_property
    def pair_tests(self) -> list[PairTest]:
        return compare_pairs(self.evaluations, self.metric, self.size_ratio) if self.evaluations else []


@dataclass(frozen=True, eq=False)
class BenchmarkSummary:
    results: BenchmarkResults
    datasets: Sequence[DatasetSummary]

    @property
    def is_tested(self) -> bool:
        return bool(self.datasets[0].evaluations)

    @cached_property
    def method_labels(self) -> list[str]:
        return self.results.benchmark.method_labels

    @cached_property
    def rank_comparison(self) -> RankComparison | None:
        """The ranks of the mean test scores. None without two datasets and two methods."""
        if not self.is_tested or min(len(self.datasets), len(self.method_labels)) < 2:
            return None
        losses = [
            [
                compute_mean_and_sd(scores)[0]
                for scores in item.metric.to_loss(item.get_test_scores(item.metric))
            ]
            for item in self.datasets
        ]
        return compare_ranks(np.array(losses))


def summarize_benchmark(results: BenchmarkResults, metric_name: str | None = None) -> BenchmarkSummary:
    """`metric_name` selects the metric of the paired tests and the ranks. It changes no selected model."""
    members, evaluations, datasets = results.benchmark.members, results.find_test_evaluations(), []
    for draws in results.benchmark.group_indices().values():
        datasets.append(
            DatasetSummary(
                [[members[index] for index in draw] for draw in draws],
                [[results.outcomes[index] for index in draw] for draw in draws],
                [[evaluations[index] for index in draw] for draw in draws] if evaluations else [],
                _resolve_metric(members[draws[0][0]].plan, metric_name),
            )
        )
    return BenchmarkSummary(results, datasets)


def _resolve_metric(plan: Plan, metric_name: str | None) -> Metric:
    """By default, the selection metric. A scene's error is reported as its overall accuracy."""
    if metric_name is None:
        is_scene_default = plan.dataset.schema.is_scene and not plan.run.config.select.metric
        return METRICS["accuracy"] if is_scene_default and plan.metric.name == "error" else plan.metric
    metric = plan.get_metric(metric_name)
    check_targets(metric, plan.scored_rows)
    return metric


def load_summary(path: Path, metric_name: str | None = None, rule: str | None = None) -> BenchmarkSummary:
    """Summarize what the store holds for the benchmark at `path`. Nothing is written."""
    if rule is not None:
        raise InputError(
            f"{path}: a benchmark's models are fixed; set rule = {rule!r} under [select] instead"
        )
    benchmark = load_benchmark(path, save=False, allow_missing_data=True)
    return summarize_benchmark(load_benchmark_results(benchmark), metric_name)
