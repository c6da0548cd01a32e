"""Export of a run's final SVM as a LIBSVM model, with a range file that reproduces its preprocessing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hpcval.batch.common.output_files import check_outputs
from hpcval.batch.data.features import describe_derived_features
from hpcval.batch.experiment.plan import Plan
from hpcval.batch.libsvm.model_file import SVM_TYPES, ModelFile, format_model_file
from hpcval.batch.libsvm.range_file import Interval, RangeFile, format_range_file
from hpcval.batch.libsvm.text_io import print_warning, write_text
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.results.final_models import FinalModel
from hpcval.batch.results.run_results import load_results
from hpcval.batch.runner.refit import load_or_fit_final_model
from hpcval.engine.errors import InputError
from hpcval.engine.families.common.self_training import SelfTrainingFamily
from hpcval.engine.families.registry import get_family
from hpcval.engine.families.shared_settings import list_wrappers
from hpcval.engine.families.svm.family import SvmFamily
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.rows import Array


def export_model(
    plan: Plan, pool: Pool, model_path: Path | None, range_path: Path | None, overwrite: bool = False
) -> list[str]:
    """Write the model and range files of `plan`'s final model. Return usage instructions as lines.

    Unless `overwrite`, an existing file with other content is an error, and neither file is written.
    """
    run, results = plan.run, load_results(plan)
    model_path = model_path or Path(f"{run.name}.model")
    range_path = range_path or model_path.with_name(model_path.name.removesuffix(".model") + ".range")
    check_outputs([model_path, range_path], [run.path, *run.input_paths])
    final = load_or_fit_final_model(results, pool)
    if component := _find_unsupported_component(final):
        raise InputError(f"{run.path}: LIBSVM's files cannot represent {component}; use `hpcval predict`")
    svm, schema = SvmModel.from_arrays(final.model.arrays), final.schema
    is_precomputed = svm.kernel.name == "precomputed"
    column_indices = final.preprocessing_arrays.get("kept", np.arange(svm.support_vectors.shape[1]))
    if is_precomputed:
        feature_indices = column_indices
    else:
        feature_indices = column_indices + (schema.first_index if schema.kind == "libsvm" else 1)
    integer_labels = _parse_integer_labels(schema.labels)
    class_labels = np.arange(len(final.classes)) + 1 if integer_labels is None else integer_labels
    labels = class_labels[svm.classes.astype(int)]
    has_probabilities = bool(final.params.get("probability"))
    model_file = ModelFile(_get_svm_type(final), svm, labels, feature_indices, has_probabilities)
    text_by_path = {model_path: "".join(format_model_file(model_file))}
    if is_precomputed:
        lines = [f"Wrote {model_path}. Its kernel is precomputed, so rows need no scaling."]
    else:
        range_file = _build_range_file(final, column_indices, feature_indices)
        text_by_path[range_path] = "".join(format_range_file(range_file))
        lines = [f"Wrote {model_path} and {range_path}. Scale rows with `svm-scale -r {range_path}` first."]
        if feature_indices[0] == 0:
            print_warning(
                "the features start at index 0, which svm-scale mishandles; use `hpcval libsvm scale`"
            )
    _write_files(text_by_path, overwrite)
    if schema.column_names:
        lines.append(f"Features: {_format_numbering(schema.column_names)}")
    if integer_labels is None and len(labels):
        lines.append(f"Labels: {_format_numbering(final.classes)}")
    return lines


def _write_files(text_by_path: Mapping[Path, str], overwrite: bool) -> None:
    for path, text in text_by_path.items():
        if not overwrite and path.is_file() and path.read_bytes() not in (b"", text.encode()):
            raise InputError(f"{path}: the file exists; name another file, or add --replace to overwrite it")
    for path, text in text_by_path.items():
        write_text(path, [text])


def _find_unsupported_component(final: FinalModel) -> str | None:
    """Describe the first part of `final` that LIBSVM's files cannot represent, if there is one."""
    candidate = final.candidate
    if not isinstance(get_family(candidate.family_name), SvmFamily):
        return f"the selected model, which is of the family {candidate.family_name}"
    if "bags" in final.params:
        return "a bagged ensemble of SVMs"
    for wrapper in list_wrappers(candidate.family_name, final.params):
        if wrapper is not SelfTrainingFamily:  # Its model is the last fit, an ordinary SVM.
            return f"`{wrapper.setting.name}`"
    if "source" in final.preprocessing_arrays:
        return "the encoding of categorical columns"
    if "loadings" in final.preprocessing_arrays:
        return f"reduce = {candidate.preprocess.get('reduce')!r}"
    if describe_derived_features(candidate.preprocess):
        return "features that are computed from the image or its bands"
    return None


def _get_svm_type(final: FinalModel) -> str:
    definition = final.params["formulation"], "classification" if final.classes else "regression"
    return next(svm_type for svm_type in SVM_TYPES if SVM_TYPES[svm_type] == definition)


def _build_range_file(final: FinalModel, column_indices: Array, feature_indices: Array) -> RangeFile:
    """Express the scaling (x - centre) * factor as the ranges that it maps to [-1, 1].

    This is exact, since svm-scale does not clip. A constant or unselected column is omitted, so it becomes 0.
    """
    column_count = len(final.preprocessing_arrays["fill"])
    centre = final.preprocessing_arrays.get("centre", np.zeros(column_count))[column_indices]
    factor = final.preprocessing_arrays.get("factor", np.ones(column_count))[column_indices]
    varying_mask = factor > 0
    centre, half_width = centre[varying_mask], 1 / factor[varying_mask]
    return RangeFile(
        Interval(-1.0, 1.0), feature_indices[varying_mask], centre - half_width, centre + half_width
    )


def _parse_integer_labels(labels: Sequence[str]) -> Array | None:
    """Return `labels` as distinct 32-bit integers, or None if they cannot be converted."""
    if not all(label.removeprefix("-").isdecimal() and abs(int(label)) < 2**31 for label in labels):
        return None
    integer_labels = np.array([int(label) for label in labels], int)
    return integer_labels if len(np.unique(integer_labels)) == len(integer_labels) else None


def _format_numbering(names: Sequence[str]) -> str:
    return ", ".join(f"{number} = {name!r}" for number, name in enumerate(names, 1))
