"""LIBSVM's model files: a header of `key values` lines, the line `SV`, and a line for each support vector."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcval.batch.data import limits
from hpcval.batch.data.formats.libsvm import parse_libsvm
from hpcval.batch.libsvm.one_class_probability import MARK_COUNT
from hpcval.batch.libsvm.text_io import (
    build_feature_matrix,
    format_full_precision,
    format_shortest,
    format_sparse_rows,
    parse_numbers,
    quote_token,
    read_lines,
)
from hpcval.engine.errors import InputError
from hpcval.engine.families.svm.kernel import KERNELS, Kernel
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.rows import Array, Matrix, Task

SVM_TYPES: dict[str, tuple[str, Task]] = {
    "c_svc": ("c", "classification"),
    "nu_svc": ("nu", "classification"),
    "one_class": ("one-class", "classification"),
    "epsilon_svr": ("c", "regression"),
    "nu_svr": ("nu", "regression"),
}
"""The formulation and task of each `svm_type`, in the order of `-s`."""
KERNEL_KEYS = {"polynomial": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
HEADER_KEYS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"),
    *("probA", "probB", "prob_density_marks"),
}


@dataclass(frozen=True, eq=False)
class ModelFile:
    """The contents of a model file."""

    svm_type: str
    svm: SvmModel
    labels: Array
    """The integer label of each class of `svm`; empty for regression and for a one-class model's file."""
    feature_indices: Array
    """The feature index of each column of the support vectors, in ascending order."""
    has_probabilities: bool
    """Whether `svm` has probA, and probB if it is a classifier."""
    density_marks: Array | None = None
    """A one-class model's prob_density_marks, in ascending order."""

    @property
    def supports_probabilities(self) -> bool:
        return self.has_probabilities or self.density_marks is not None


def format_model_file(model_file: ModelFile) -> Iterator[str]:
    """Yield the text of the file in chunks."""
    svm, kernel = model_file.svm, model_file.svm.kernel
    is_classifier = model_file.svm_type.endswith("svc")
    class_count = len(model_file.labels) if is_classifier else 2
    yield f"svm_type {model_file.svm_type}\nkernel_type {kernel.name}\n"
    for key in KERNEL_KEYS.get(kernel.name, ()):
        yield _format_header_line(key, [getattr(kernel, key)])
    yield f"nr_class {class_count}\ntotal_sv {svm.support_vectors.shape[0]}\n"
    for key, values, is_present in (
        ("rho", svm.rho, True),
        ("label", model_file.labels, is_classifier),
        ("probA", svm.prob_a, model_file.has_probabilities),
        ("probB", svm.prob_b, model_file.has_probabilities and is_classifier),
        ("nr_sv", svm.support_counts, is_classifier),
    ):
        if is_present:
            yield _format_header_line(key, values)
    if model_file.density_marks is not None:
        yield _format_header_line("prob_density_marks", model_file.density_marks)
    yield "SV\n"
    indptr, column_indices, stored_values = _get_csr_arrays(svm.support_vectors)
    feature_indices = model_file.feature_indices[column_indices]
    yield from format_sparse_rows(svm.coefficients.T, indptr, feature_indices, stored_values, format_shortest)


def read_model_file(path: Path) -> ModelFile:
    """Read and validate a model file. Column j of its support vectors holds feature j."""
    lines = read_lines(path)
    header = _Header(path, lines)
    svm_type, kernel = header.read_choice("svm_type", SVM_TYPES), header.read_kernel()
    is_classifier = svm_type.endswith("svc")
    min_class_count, max_class_count = (1, limits.MAX_LEVEL_COUNT) if is_classifier else (2, 2)
    class_count = header.read_bounded("nr_class", min_class_count, max_class_count).item()
    pair_count = class_count * (class_count - 1) // 2
    vector_count = header.read_bounded("total_sv", 0, np.inf).item()
    rho = header.read_rho(pair_count)
    labels = support_counts = prob_a = prob_b = np.zeros(0, int)
    if is_classifier:
        labels = header.read_numbers("label", class_count, as_integers=True)
        support_counts = header.read_bounded("nr_sv", 0, vector_count, class_count)
        if support_counts.sum() != vector_count:
            location, _ = header.get_entry("nr_sv")
            raise InputError(
                f"{location}: the sum is {support_counts.sum()}, but total_sv is {vector_count}; "
                "regenerate the model"
            )
    has_probabilities = "probA" in header.entries and svm_type != "one_class"
    if has_probabilities:
        prob_a = header.read_numbers("probA", pair_count)
        if is_classifier:
            prob_b = header.read_numbers("probB", pair_count)
    coefficients, vectors = _parse_support_vectors(
        path, lines, header.line_count, class_count - 1, vector_count
    )
    if kernel.name == "precomputed":
        _check_serial_numbers(vectors, path)
    svm = SvmModel(kernel, vectors, coefficients, rho, np.arange(len(labels)), support_counts, prob_a, prob_b)
    density_marks = None
    if svm_type == "one_class" and "prob_density_marks" in header.entries:
        density_marks = np.sort(header.read_numbers("prob_density_marks", MARK_COUNT))
    return ModelFile(svm_type, svm, labels, np.arange(vectors.shape[1]), has_probabilities, density_marks)


class _Header:
    """The lines up to `SV`. `entries` maps each key to its location for error messages, and its tokens."""

    def __init__(self, path: Path, lines: list[bytes]) -> None:
        self.path = path
        self.entries: dict[str, tuple[str, list[bytes]]] = {}
        for line_number, tokens in enumerate(map(bytes.split, lines), 1):
            if tokens == [b"SV"]:
                self.line_count = line_number
                return
            if not tokens:
                continue
            key, location = tokens[0].decode(errors="replace"), f"{path}, line {line_number}"
            if key not in HEADER_KEYS or key in self.entries:
                reason = "is repeated" if key in self.entries else "is not a key of a LIBSVM model"
                raise InputError(
                    f"{location}: {quote_token(tokens[0])} {reason}; pass a model file written by train"
                )
            self.entries[key] = f"{location}, {key}", tokens[1:]
        raise InputError(f"{path}: has no 'SV' line, so it is truncated or not a model file; regenerate it")

    def get_entry(self, key: str) -> tuple[str, list[bytes]]:
        if key not in self.entries:
            raise InputError(f"{self.path}: the header lacks {key}; regenerate the model")
        return self.entries[key]

    def read_choice(self, key: str, choices: Iterable[str]) -> str:
        location, tokens = self.get_entry(key)
        if (value := b" ".join(tokens).decode(errors="replace")) not in choices:
            raise InputError(f"{location}: {value[:40]!r} is not known; choose from {', '.join(choices)}")
        return value

    def read_numbers(self, key: str, count: int, as_integers: bool = False) -> Array:
        location, tokens = self.get_entry(key)
        return parse_numbers(tokens, location, count, as_integers)

    def read_rho(self, count: int) -> Array:
        """LIBSVM writes an infinite rho for a pair of classes in which one has a weight of 0."""
        location, tokens = self.get_entry("rho")
        finite_tokens = [
            token.replace(b"inf", b"1e30") if token.lstrip(b"-") == b"inf" else token for token in tokens
        ]
        return parse_numbers(finite_tokens, location, count)

    def read_bounded(
        self, key: str, minimum: int, maximum: float, count: int = 1, as_integers: bool = True
    ) -> Array:
        values = self.read_numbers(key, count, as_integers)
        if len(invalid_values := values[(values < minimum) | (values > maximum)]):
            location, _ = self.get_entry(key)
            raise InputError(
                f"{location}: {invalid_values[0]:g} must be from {minimum} to {maximum:g}; correct it"
            )
        return values

    def read_kernel(self) -> Kernel:
        name = self.read_choice("kernel_type", KERNELS)
        keys = KERNEL_KEYS.get(name, ())
        return Kernel(
            name,
            self.read_bounded("gamma", 0, np.inf, as_integers=False).item() if "gamma" in keys else 0.0,
            self.read_bounded("degree", 0, 1000).item() if "degree" in keys else 3,
            self.read_numbers("coef0", 1).item() if "coef0" in keys else 0.0,
        )


def _format_header_line(key: str, values: Iterable[float]) -> str:
    return " ".join([key, *map(format_full_precision, values)]) + "\n"


def _get_csr_arrays(x: Matrix) -> tuple[Array, Array, Array]:
    """Return `(indptr, column_indices, values)`, with sorted indices."""
    if isinstance(x, np.ndarray):
        return np.append(0, np.count_nonzero(x, axis=1).cumsum()), np.nonzero(x)[1], x[x != 0]
    x = x.sorted_indices()
    return x.indptr, x.indices, x.data


def _parse_support_vectors(
    path: Path, lines: list[bytes], header_line_count: int, coefficient_count: int, vector_count: int
) -> tuple[Array, Matrix]:
    """Return the coefficients, shape (coefficient_count, vector_count), and the support vectors.

    From its last coefficient on, a line has the format of a labelled row, so the data parser reads that part.
    """
    leading_count = max(0, coefficient_count - 1)
    leading_coefficients, row_lines = [], []
    for line_number, line in enumerate(lines[header_line_count:], header_line_count + 1):
        *leading_tokens, row_line = line.split(None, leading_count) or [b""]
        row_lines.append(row_line)
        if row_line:
            location = f"{path}, line {line_number}"
            leading_coefficients.append(parse_numbers(leading_tokens, location, leading_count))
    data = parse_libsvm(b"\n".join(row_lines), path, header_line_count + 1)
    if len(incomplete_lines := data.lines[np.isnan(data.labels)]):
        raise InputError(
            f"{path}, line {incomplete_lines[0]}: a coefficient is missing; regenerate the model"
        )
    has_expected_count = len(leading_coefficients) == len(data.labels) == vector_count
    if not has_expected_count or (vector_count and not coefficient_count):
        raise InputError(
            f"{path}: has {len(data.labels)} support vectors, but total_sv is {vector_count}; "
            "check whether the file is truncated"
        )
    coefficients = np.vstack([np.reshape(leading_coefficients, (vector_count, leading_count)).T, data.labels])
    return coefficients[:coefficient_count], build_feature_matrix(data, 0)


def _check_serial_numbers(vectors: Matrix, path: Path) -> None:
    _, _, serial_numbers = _get_csr_arrays(vectors)
    invalid_mask = (serial_numbers < 1) | (serial_numbers >= 2**31) | (serial_numbers % 1 != 0)
    if vectors.shape != (len(serial_numbers), 1) or invalid_mask.any():
        raise InputError(
            f"{path}: with a precomputed kernel, each support vector must consist of 0:n, "
            "where n is its serial number starting at 1; regenerate the model"
        )
