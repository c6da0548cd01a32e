"""The selection summary: the selected model, its confidence set, bias-corrected estimate and diagnostics."""

import math
from dataclasses import dataclass
from functools import cached_property

from hpcval.batch.analysis.diagnostics import Diagnostic, detect_data_leakage, diagnose_selected_model
from hpcval.batch.analysis.formatting import format_assignments, format_candidate
from hpcval.batch.analysis.hyperparameters import find_distinguishing_hyperparameters
from hpcval.batch.results.resampling import assign_validation_units, get_series_times, get_unit_name
from hpcval.batch.results.run_results import Results
from hpcval.engine.scoring.baseline import build_baseline_scorer
from hpcval.engine.scoring.score_table import SelectionRule
from hpcval.engine.statistics.bias_correction import CorrectedEstimate, compute_corrected_estimate
from hpcval.engine.statistics.contenders import find_contenders
from hpcval.engine.statistics.paired_tests import ConfidenceSet, compute_confidence_set

SELECTION_RULES: tuple[SelectionRule, ...] = ("best", "one-se")


@dataclass(frozen=True, eq=False)
class SelectionSummary:
    """Indices refer to `results.plan.candidates`. The summary is provisional until the run is complete."""

    results: Results
    selected_index: int
    selected_index_by_rule: dict[SelectionRule, int]
    paired_result: ConfidenceSet
    estimate: CorrectedEstimate | None
    """The score corrected for selection bias; None if the run is incomplete or has too few units."""
    resampling_unit: str
    """The name of the independent units, such as "row", "group" or "period"."""
    baseline_score: float
    """The constant model's validation score."""
    diagnostics: list[Diagnostic]

    @property
    def tied_indices(self) -> list[int]:
        """The other candidates in the model confidence set, best first."""
        losses = self.results.plan.metric.to_loss(self.results.table.validation)
        indices = (
            index for index in self.paired_result.nonsignificant_indices if index != self.selected_index
        )
        return sorted(indices, key=lambda index: losses[index])

    @property
    def paired_test_name(self) -> str:
        return f"model confidence set over {self.resampling_unit}s"

    @cached_property
    def distinguishing_hyperparameters(self) -> dict[str, list[str]]:
        """For each label, the hyperparameters that distinguish its candidates."""
        return find_distinguishing_hyperparameters(self.results.plan.candidates)

    def format_candidate_name(self, candidate_index: int) -> str:
        candidate = self.results.plan.candidates[candidate_index]
        return format_candidate(candidate, self.distinguishing_hyperparameters[candidate.label])

    def format_hyperparameters(self, candidate_index: int) -> str:
        candidate = self.results.plan.candidates[candidate_index]
        return format_assignments(candidate, self.distinguishing_hyperparameters[candidate.label])


def summarize_selection(results: Results) -> SelectionSummary | None:
    """Summarise a complete or partial run. Return None if no candidate is eligible."""
    plan, table, selected_index = results.plan, results.table, results.selected_index
    if selected_index is None:
        return None
    selected_index_by_rule = {
        rule: table.select_candidate(rule, results.get_complexity) or 0 for rule in SELECTION_RULES
    }
    best_error = float(table.se[selected_index_by_rule["best"]])
    margin = 2 * best_error if plan.rule == "one-se" and math.isfinite(best_error) else 0
    unit_indices = assign_validation_units(plan, results.scoring, selected_index)
    contenders = find_contenders(
        results.scoring, table, selected_index, unit_indices, margin, get_series_times(plan)
    )
    baseline = build_baseline_scorer(plan.metric, plan.splits, plan.scored_rows)
    baseline_score = float(baseline.compute_pooled_scores(baseline.validation_sums)[0])
    estimate, diagnostics = None, list(detect_data_leakage(plan))
    if results.is_complete:
        estimate = compute_corrected_estimate(
            contenders, plan.rule, results.get_complexity, baseline, plan.round_indices
        )
        diagnostics += diagnose_selected_model(results, selected_index, estimate, baseline_score)
    return SelectionSummary(
        results=results,
        selected_index=selected_index,
        selected_index_by_rule=selected_index_by_rule,
        paired_result=compute_confidence_set(contenders),
        estimate=estimate,
        resampling_unit=get_unit_name(plan),
        baseline_score=baseline_score,
        diagnostics=diagnostics,
    )
