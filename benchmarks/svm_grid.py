"""An SVM grid, as a run file for hpcval and as a scikit-learn baseline. The tests also use both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC, SVR

from benchmarks.datasets import (
    LabelledData,
    generate_land_cover,
    generate_uneven_classes,
    load_indian_pines,
    load_reference_data,
)
from benchmarks.paths import create_temporary_directory
from benchmarks.timing import time_batch
from hpcval.engine.text import format_count

FOLD_COUNT = 10
STANDARD_C_VALUES = tuple(2.0**exponent for exponent in range(-5, 16, 2))
STANDARD_GAMMA_VALUES = tuple(2.0**exponent for exponent in range(-15, 4, 2))

type Split = tuple[np.ndarray, np.ndarray]
"""`(train_indices, validation_indices)`."""


@dataclass(frozen=True)
class SvmGrid:
    """A data set and the values of C and gamma to cross-validate on it. The defaults are grid.py's."""

    name: str
    data: LabelledData
    kernel: str = "rbf"
    is_regression: bool = False
    c_values: Sequence[float] = STANDARD_C_VALUES
    gamma_values: Sequence[float] = STANDARD_GAMMA_VALUES

    @classmethod
    def from_reference_data(cls, name: str) -> SvmGrid:
        return cls(name, load_reference_data(name))

    @classmethod
    def from_first_rows(cls, file_name: str, row_count: int = 8_000) -> SvmGrid:
        x, y = load_reference_data(file_name)
        return cls(f"{Path(file_name).stem}, {row_count:,} rows", (x[:row_count], y[:row_count]))

    @classmethod
    def from_uneven_classes(cls) -> SvmGrid:
        return cls("16,000 x 9, 7 uneven classes", generate_uneven_classes())

    @classmethod
    def from_land_cover(cls, row_count: int) -> SvmGrid:
        """Return a 5 x 5 grid around the best candidates."""
        return cls(
            f"land cover, {row_count:,} x 55, 5 x 5",
            generate_land_cover(row_count),
            c_values=[2.0**exponent for exponent in range(-1, 8, 2)],
            gamma_values=[2.0**exponent for exponent in range(-7, 2, 2)],
        )

    @classmethod
    def from_indian_pines(cls) -> SvmGrid:
        return cls("Indian Pines, 10,249 pixels", load_indian_pines())

    def write_run_file(self, directory: Path, extra_toml: str = "", validation_toml: str = "") -> Path:
        """Write the data and a run file that ends with `extra_toml`, and return the run file's path."""
        dump_svmlight_file(*self.data, str(directory / "data"), zero_based=False)
        task = "regression" if self.is_regression else "classification"
        gamma_line = "" if self.kernel == "linear" else f"gamma = {list(self.gamma_values)}\n"
        epsilon_line = "epsilon = 0.1\n" if self.is_regression else ""  # LIBSVM's default.
        run_file = directory / "run.toml"
        # scikit-learn's splitters do not keep duplicate rows together.
        run_file.write_text(
            f'[validation]\nduplicates = "ignore"\n{validation_toml}\n'
            f'[data]\npath = "data"\ntask = "{task}"\n[[model]]\nfamily = "svm"\n'
            f'kernel = "{self.kernel}"\nC = {list(self.c_values)}\n{gamma_line}{epsilon_line}{extra_toml}'
        )
        return run_file

    def time_hpcval(self, extra_toml: str = "", **options: Any) -> tuple[float, dict[str, Any]]:
        """Return `(seconds, results)` for `hpcval batch` on one core."""
        with create_temporary_directory() as directory:
            return time_batch(self.write_run_file(directory, extra_toml), **options)

    def build_splits(self) -> list[Split]:
        """Return the splits that hpcval makes by default."""
        splitter_class = KFold if self.is_regression else StratifiedKFold
        return list(splitter_class(FOLD_COUNT, shuffle=True, random_state=0).split(*self.data))

    def get_fold_scores(self, results: dict[str, Any]) -> np.ndarray:
        """Return the scores in hpcval's JSON `results`, with shape `(c_count, gamma_count, fold_count)`."""
        scores = {
            (candidate["params"]["C"], candidate["params"].get("gamma", 1.0)): candidate["folds"]
            for candidate in results["candidates"]
        }
        return np.array([[scores[c, gamma] for gamma in self.gamma_values] for c in self.c_values])

    def compute_baseline_losses(self, split: Split) -> Iterator[float]:
        """Yield LIBSVM's error count, or sum of squared errors, on `split` for each gamma and then each C.

        This is the precomputed-kernel loop: scaling and pairwise values once, and one kernel per gamma.
        """
        (x, y), (train_indices, validation_indices) = self.data, split
        train_count, y_true = len(train_indices), y[validation_indices]
        scaler = MinMaxScaler((-1, 1)).fit(x[train_indices])
        # Set constant features to 0, as svm-scale does.
        x_scaled = scaler.transform(x[np.concatenate(split)]) * (scaler.data_range_ > 0)
        x_train = x_scaled[:train_count]
        if self.kernel == "rbf":
            pairwise_values = euclidean_distances(x_scaled, x_train, squared=True)
        else:
            pairwise_values = x_scaled @ x_train.T
        estimator_class = SVR if self.is_regression else SVC
        for gamma in self.gamma_values:
            kernel_matrix = _compute_kernel(self.kernel, gamma, pairwise_values)
            for c in self.c_values:
                estimator = estimator_class(C=c, kernel="precomputed", cache_size=2000)
                estimator.fit(kernel_matrix[:train_count], y[train_indices])
                y_pred = estimator.predict(kernel_matrix[train_count:])
                yield float(np.sum((y_pred - y_true) ** 2 if self.is_regression else y_pred != y_true))


def describe_error_differences(differences: np.ndarray) -> str:
    """Summarise the absolute differences between two error counts, one difference per candidate."""
    max_difference = format_count(round(differences.max()), "row")
    return f"{np.sum(differences < 0.5)} of {differences.size} candidates equal, all within {max_difference}"


def _compute_kernel(kernel: str, gamma: float, pairwise_values: np.ndarray) -> np.ndarray:
    if kernel == "linear":
        return pairwise_values
    if kernel == "rbf":
        exponents = pairwise_values * -gamma
        return np.exp(exponents, out=exponents)
    scaled = pairwise_values * gamma
    return scaled * scaled * scaled
