"""A sweep: the candidates of a run that differ in one hyperparameter only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from hpcval.batch.analysis.chart import Chart
from hpcval.batch.analysis.formatting import format_hyperparameter_value
from hpcval.batch.experiment.candidate import Candidate, find_varying_settings
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.studies.context import StudyContext
from hpcval.engine.errors import InputError, suggest_name


@dataclass(frozen=True)
class Sweep:
    setting: str
    candidates: Sequence[Candidate]
    """Simplest first."""

    @property
    def values(self) -> list[Any]:
        return [candidate.settings[self.setting] for candidate in self.candidates]

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)

    @property
    def x(self) -> list[float]:
        return self.values if self.is_numeric else list(range(len(self.candidates)))

    def format_point(self, index: int) -> str:
        value = self.values[index]
        text = f"{value:.4g}" if type(value) is float else format_hyperparameter_value(value)
        return f"{self.setting} = {text}"

    def filter_converged(self, converged_mask: Sequence[bool]) -> Sweep:
        if not any(converged_mask):
            raise InputError(
                f"no candidate along {self.setting} converged; scale the data, or try less extreme "
                "hyperparameters"
            )
        return replace(self, candidates=list(compress(self.candidates, converged_mask)))

    def build_chart(self, **fields: Any) -> Chart:
        log_x = self.is_numeric and 0 < 20 * min(self.values) <= max(self.values)
        ticks = None if self.is_numeric else [*map(format_hyperparameter_value, self.values)]
        return Chart(x_label=self.setting, log_x=log_x, ticks=ticks, **fields)


def find_sweep_settings(plan: Plan, setting: str | None) -> list[str]:
    """Return `[setting]`, or by default all hyperparameters that vary. Raise InputError if there is none."""
    names = [name for varying in find_varying_settings(plan.candidates).values() for name in varying]
    if not names:
        raise InputError(
            "this study needs a hyperparameter with several values; give one a list, as in depth = [1, 2, 4]"
        )
    if setting is not None and setting not in names:
        raise InputError(f"{setting!r} does not vary in this run; {suggest_name(setting, names)}")
    return [setting] if setting else names


def find_sweep(context: StudyContext, setting: str | None) -> Sweep:
    """Return the longest sweep through the selected model. A one-dimensional grid needs no selection."""
    candidates, names = context.plan.candidates, find_sweep_settings(context.plan, setting)

    def find_longest(anchor: Candidate) -> Sweep:
        sweeps = (_build_sweep(anchor, name, candidates) for name in names)
        return max(sweeps, key=lambda sweep: len(sweep.candidates))

    sweep = find_longest(candidates[-1])
    if len(sweep.candidates) < len(candidates):
        sweep = find_longest(context.selected_candidate)
    if len(sweep.candidates) < 2:
        raise InputError(
            f"no candidate differs from the selected model ({context.selected_candidate.label}) in "
            f"{' or '.join(names)} alone; study a run file with one [[model]] and a full grid"
        )
    return sweep


def _build_sweep(anchor: Candidate, setting: str, candidates: Sequence[Candidate]) -> Sweep:
    """Members may lack a hyperparameter that their value of `setting` disables, as width = 0 does depth."""

    def find_differences(candidate: Candidate) -> set[str]:
        names = candidate.settings | anchor.settings
        return {name for name in names if candidate.settings.get(name) != anchor.settings.get(name)}

    by_value: dict[str, Candidate] = {}
    related = (c for c in candidates if c.label == anchor.label and setting in c.settings)
    for candidate in sorted(related, key=lambda candidate: len(find_differences(candidate))):
        if find_differences(candidate) & candidate.settings.keys() & anchor.settings.keys() <= {setting}:
            by_value.setdefault(repr(candidate.settings[setting]), candidate)
    members = list(by_value.values())
    if Sweep(setting, members).is_numeric:
        members.sort(key=lambda candidate: candidate.settings[setting])
    return Sweep(setting, sorted(members, key=lambda candidate: candidate.complexity))
