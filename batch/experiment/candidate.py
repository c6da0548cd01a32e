"""A candidate: one family, with one value for each hyperparameter of the model and of its preprocessing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

from hpcval.batch.common.hashing import hash_values
from hpcval.batch.config.search_spaces import PREPROCESS_SETTINGS
from hpcval.engine.families.common.threshold import ThresholdFamily
from hpcval.engine.families.registry import get_family
from hpcval.engine.families.shared_settings import build_family, get_model_settings
from hpcval.engine.family import Family
from hpcval.engine.search.space import SearchSpace
from hpcval.engine.settings import Params, compute_complexity_key


@dataclass(frozen=True, eq=False)
class Candidate:
    family_name: str
    params: Params
    preprocess: Params
    revision: int
    seed: int | None
    """None if the seed has no effect, so that runs with different seeds share results."""
    fingerprint: str = ""
    data_revision: int = 0
    """The result of `Family.get_data_revision`."""
    unlabelled_key: str = ""
    """Identifies the unlabelled rows of a self-trained candidate."""
    model_indices: tuple[int, ...] = ()
    """The [[model]] tables that gave the candidate. Like `table_label`, it is not part of `key`."""
    table_label: str = ""
    """The `label` of the first of those tables, if it has one."""
    disabled_params: Params = field(default_factory=dict)
    """Flags that this table varies and that are off here. They are shown, but are not part of `key`."""

    @classmethod
    def create(
        cls, family_name: str, params: Params, preprocess: Params, seed: int, data_revision: int = 0
    ) -> Candidate:
        """Return a candidate for the installed version of the family."""
        family = get_family(family_name)
        effective_seed = seed if build_family(family_name, params).random(params) else None
        return cls(
            family_name,
            params,
            preprocess,
            family.revision,
            effective_seed,
            family.compute_source_fingerprint(params),
            data_revision,
        )

    def to_record(self) -> dict[str, Any]:
        """Return the stored form, which is also the input of `key`."""
        return {
            "family_name": self.family_name,
            "params": self.params,
            "preprocess": self.preprocess,
            "revision": self.revision,
            "seed": self.seed,
            "fingerprint": self.fingerprint,
            **({"data_revision": self.data_revision} if self.data_revision else {}),
            **({"unlabelled": self.unlabelled_key} if self.unlabelled_key else {}),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Candidate:
        return cls(
            family_name=record["family_name"],
            params=record["params"],
            preprocess=record["preprocess"],
            revision=record["revision"],
            seed=record["seed"],
            fingerprint=record.get("fingerprint", ""),
            data_revision=record.get("data_revision", 0),
            unlabelled_key=record.get("unlabelled", ""),
        )

    def assign_tables(self, first_space: SearchSpace, model_indices: Sequence[int]) -> Candidate:
        """Return the candidate as given by the tables `model_indices`, starting with `first_space`."""
        return replace(
            self,
            model_indices=tuple(model_indices),
            table_label=first_space.label,
            disabled_params={
                name: False for name in first_space.varied_flag_names if name not in self.params
            },
        )

    @cached_property
    def key(self) -> str:
        return hash_values(self.to_record())

    @cached_property
    def label(self) -> str:
        """The name of the candidate's model in tables and plots."""
        return self.table_label or get_family(self.family_name).get_default_label(self.params)

    @property
    def is_outdated(self) -> bool:
        """Whether the family's code has changed since the candidate was created, as far as it is found."""
        family = get_family(self.family_name)
        fingerprint = family.compute_source_fingerprint(self.params) or self.fingerprint
        return (self.revision, self.fingerprint) != (family.revision, fingerprint)

    @property
    def family(self) -> Family:
        return build_family(self.family_name, self.params)

    @property
    def has_threshold(self) -> bool:
        return "threshold" in self.params and isinstance(self.family, ThresholdFamily)

    @property
    def settings(self) -> Params:
        """The hyperparameters of the model and of the preprocessing together."""
        return self.params | self.disabled_params | self.preprocess

    @cached_property
    def complexity(self) -> tuple[Any, ...]:
        """A sort key, simplest first: by family, then by model hyperparameters, then by preprocessing."""
        family = get_family(self.family_name)
        model_key = compute_complexity_key(get_model_settings(family), self.params)
        return (
            family.rank,
            family.name,
            model_key,
            compute_complexity_key(PREPROCESS_SETTINGS, self.preprocess),
        )


def find_varying_settings(candidates: Sequence[Candidate]) -> dict[str, list[str]]:
    """Return, for each label, the names of the hyperparameters in which its candidates differ."""
    points_by_label: dict[str, list[Params]] = defaultdict(list)
    for candidate in candidates:
        points_by_label[candidate.label].append(candidate.settings)
    return {
        label: [
            name
            for name in dict.fromkeys(chain.from_iterable(points))
            if [point.get(name) for point in points].count(points[0].get(name)) < len(points)
        ]
        for label, points in points_by_label.items()
    }
