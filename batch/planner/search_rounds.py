"""Extend a plan by the rounds of a search that proposes candidates from earlier scores."""

from dataclasses import replace

from hpcval.batch.experiment.pinned_plans import restore_search
from hpcval.batch.experiment.plan import InnerSearch, Plan
from hpcval.batch.planner.candidates import CandidateBuilder
from hpcval.batch.planner.pretrained import PretrainedModels
from hpcval.batch.results.run_results import Results, load_results


def extend_plan(plan: Plan) -> Plan:
    """Return the plan of the first round that has missing evaluations, or else the final plan.

    Rounds that the run has pinned are read, and any later ones are proposed again from the stored results.
    """
    if not plan.has_open_round:
        return plan
    plan = restore_search(plan)
    while plan.has_open_round and (results := load_results(plan)).is_complete:
        plan = propose_next_round(results)
    return plan


def propose_next_round(results: Results) -> Plan:
    """Return the plan of the complete `results` with its open round finished and any next one appended."""
    plan, dropped_after = results.plan, results.search_state.dropped_after
    trials = [
        replace(trial, dropped_after=tuple(dropped_after[list(trial.candidate_indices)].tolist()))
        if trial.dropped_after is None
        else trial
        for trial in plan.trials
    ]
    history, strategy = results.search_history.replace_trials(trials), plan.run.search_strategy
    pretrained = PretrainedModels(plan.run, plan.dataset, plan.non_test_indices, plan.test_split)
    builder = CandidateBuilder(plan.run, plan.training_data, plan.dataset.schema, pretrained)
    candidates, new_trials = builder.build_candidates(
        lambda space, seed: strategy.propose_next_points(space, history, seed),
        plan.candidates,
        trials[-1].round_index + 1,
    )
    inner_plans = [propose_next_round(inner_results) for inner_results in results.inner_results]
    inner_models = {key: model for inner in inner_plans for key, model in inner.pretrained_models.items()}
    return replace(
        plan,
        candidates=candidates,
        trials=[*trials, *new_trials],
        inner_searches=[InnerSearch(inner.candidates, inner.trials) for inner in inner_plans],
        pretrained_models={**plan.pretrained_models, **inner_models, **pretrained.arrays_by_key},
    )
