"""Exported models: one checksummed record that predicts without the store or the data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hpcval.batch.common.output_files import open_output
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.schema import Schema
from hpcval.batch.results.final_models import FinalModel
from hpcval.batch.store import hdf5, layout
from hpcval.engine.errors import InputError
from hpcval.engine.user_code.search_path import allow_imports_from

EXPORTED_DATA_KEYS = frozenset(
    {"target", "features", "ignore", "groups", "weights", "auxiliary", "time", "coordinates", "categorical"}
    | {"class_names", "missing", "delimiter", "decimal", "encoding", "drop_bands", "no_data"}
)
"""The keys of [data] that reading a file to predict depends on. None of them names a file."""
EXPORTED_PROVENANCE_KEYS = ("time", "versions")
EXPORT_HINT = "create one with `hpcval export RUN --model FILE.h5`"


class ModelFile(NamedTuple):
    final_model: FinalModel
    labels: list[Any] | None
    """The classes as the Python values that `validate` received, if the model comes from there."""


def is_model_path(path: Path) -> bool:
    """Return whether `path`, given in place of a run file, names an exported model and not a pinned plan."""
    is_pinned_plan = path.absolute().match(f"plans/{layout.KEY_PATTERN}{layout.RECORD_SUFFIX}")
    return path.suffix == layout.RECORD_SUFFIX and not is_pinned_plan


def is_exported_model(path: Path) -> bool:
    """Return whether the file `path` holds an exported model, and not data or a record of a store."""
    try:
        return is_model_path(path) and "export" in hdf5.read_metadata(path)
    except hdf5.DamagedFileError, OSError:
        return False


def check_model_path(path: Path) -> None:
    if not is_model_path(path):
        raise InputError(f"{path}: a model's file name must end in {layout.RECORD_SUFFIX}")


def write_model_file(
    path: Path, final_model: FinalModel, include_rows: bool, labels: Sequence[Any] | None = None
) -> list[str]:
    """Write `final_model` to `path`. Return sentences on the training rows and the code that it involves."""
    check_model_path(path)
    notes = _collect_notes(final_model, include_rows)
    provenance = {key: final_model.provenance[key] for key in EXPORTED_PROVENANCE_KEYS}
    metadata, arrays = replace(
        final_model, schema=_strip_schema(final_model.schema), provenance=provenance
    ).to_record()
    metadata["export"] = {"label": final_model.candidate.label, "labels": labels}
    with open_output(path) as output_path, output_path.open("w+b") as raw:
        hdf5.serialize_record(raw, metadata, arrays | hdf5.add_group_prefix("image", final_model.image_pca))
    return notes


def read_model_file(path: Path, trusted_packages: Iterable[str] = ()) -> ModelFile:
    """Load an exported model. A module in `trusted_packages` may also lie in the file's directory."""
    try:
        record = hdf5.read_record(path) if hdf5.verify_record(path) else hdf5.Record({}, {})
    except hdf5.DamagedFileError as error:
        raise hdf5.DamagedFileError(path, error.cause, "copy or export the model again") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; name an exported model") from None
    if "export" not in record.metadata:
        raise InputError(f"{path}: is not an exported model; {EXPORT_HINT}")
    if packages := frozenset(trusted_packages):
        allow_imports_from(path.parent)
    final_model, export = FinalModel.from_record(record), record.metadata["export"]
    final_model = replace(
        final_model,
        candidate=replace(final_model.candidate, table_label=export["label"]),
        trusted_packages=packages,
        image_pca=hdf5.extract_group("image", record.arrays),
    )
    return ModelFile(final_model, export["labels"])


def _strip_schema(schema: Schema) -> Schema:
    """Return `schema` without file names, group identifiers and keys of the store."""
    keys = schema.section.model_dump(mode="json", include=set(EXPORTED_DATA_KEYS))
    section = DataSection.model_validate(keys | {"path": "training data"})
    return replace(schema, section=section, group_names=(), empty_row_offsets=(), image_key="")


def _collect_notes(final_model: FinalModel, include_rows: bool) -> list[str]:
    family, params = final_model.candidate.family, final_model.params
    clauses = [family.check_export(final_model.model, params, include_rows)]
    if "landmarks" in final_model.preprocessing_arrays:
        clauses.append("the landmarks of kernel PCA are training rows")
    notes = [f"Share the file only as you would the data: {clause}." for clause in clauses if clause]
    if packages := sorted(family.list_untrusted_packages(params)):
        options = " ".join(f"--trust {package}" for package in packages)
        notes.append(
            f"Predicting needs {', '.join(packages)}, installed or beside the file, and `{options}`."
        )
    return notes
