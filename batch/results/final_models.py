"""Final models, stored as plain arrays."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hpcval.batch.data.schema import Schema
from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.store import hdf5, layout
from hpcval.engine.context import TaskContext
from hpcval.engine.errors import InputError
from hpcval.engine.family import Model, Prediction
from hpcval.engine.preprocessing import apply_preprocessing
from hpcval.engine.rows import Arrays, Matrix
from hpcval.engine.settings import Params


@dataclass(frozen=True, eq=False)
class FinalModel:
    """A candidate fitted on all non-test rows, with everything needed to predict a file."""

    candidate: Candidate
    params: Params
    """The candidate's hyperparameters, updated from the folds, such as the early-stopping epoch."""
    schema: Schema
    classes: tuple[str, ...]
    feature_count: int
    """After preprocessing."""
    preprocessing_arrays: Arrays
    model: Model
    provenance: dict[str, Any]
    trusted_packages: frozenset[str] = frozenset()
    """Those whose code the user lets the model run. Never stored, since a file must not vouch for itself."""
    image_pca: Arrays = field(default_factory=dict)
    """With attribute profiles: the training image's principal axes. A store keeps them with the image."""

    @property
    def arrays(self) -> Arrays:
        model_arrays = hdf5.add_group_prefix("model", self.model.arrays)
        return model_arrays | hdf5.add_group_prefix("preprocess", self.preprocessing_arrays)

    def predict(self, x: Matrix, with_scores: bool, context: TaskContext) -> Prediction:
        """Preprocess and predict `x`, shape (row_count, input_feature_count)."""
        if untrusted := self.candidate.family.list_untrusted_packages(self.params) - self.trusted_packages:
            raise InputError(
                f"this model runs code from {', '.join(sorted(untrusted))}, which is not trusted; if you "
                f"trust the model's author, pass --trust {min(untrusted)} (trust=[...] in Python)"
            )
        family, x = self.candidate.family, apply_preprocessing(self.preprocessing_arrays, x)
        if x.shape[1] > self.feature_count and not family.uses_extra_features:
            x = x[:, : self.feature_count]
        context = replace(context, seed=self.candidate.seed or 0)
        return family.predict(self.model, self.params, x, context, with_scores)

    def to_record(self) -> hdf5.Record:
        """Return the stored form. Its keys are part of the store format."""
        metadata = {
            "candidate": self.candidate.to_record(),
            "params": self.params,
            "schema": self.schema.to_record(),
            "classes": self.classes,
            "width": self.feature_count,
            "converged": bool(self.model.converged),
            "note": self.model.note,
            "provenance": self.provenance,
        }
        return hdf5.Record(metadata, self.arrays)

    @classmethod
    def from_record(cls, record: hdf5.Record) -> FinalModel:
        metadata, arrays = record
        return cls(
            candidate=Candidate.from_record(metadata["candidate"]),
            params=metadata["params"],
            schema=Schema.from_record(metadata["schema"]),
            classes=tuple(metadata["classes"]),
            feature_count=metadata["width"],
            preprocessing_arrays=hdf5.extract_group("preprocess", arrays),
            model=Model(hdf5.extract_group("model", arrays), metadata["converged"], metadata["note"]),
            provenance=metadata["provenance"],
        )


def save_model(store: Path, key: str, final_model: FinalModel, training_data_key: str) -> None:
    metadata, arrays = final_model.to_record()
    hdf5.write_record(layout.get_model_path(store, key), {"sample": training_data_key} | metadata, arrays)


def open_model(store: Path, key: str) -> FinalModel:
    return FinalModel.from_record(hdf5.read_record(layout.get_model_path(store, key)))
