"""The run file's [study] tables, which are also the options of `hpcval study`."""

from typing import Literal

from pydantic import Field

from hpcval.batch.config.base_section import Section


class LearningCurveSection(Section):
    """The selected model's error against the number of training rows."""

    points: int = Field(6, ge=2, le=20)
    """The number of training sizes; each is half of the next."""


class SweepSection(Section):
    setting: str | None = None
    """The hyperparameter to vary; by default the one with the most values in the selected model's grid."""


class BiasVarianceSection(SweepSection):
    """Bias and variance against a hyperparameter of the grid, such as a capacity or lambda."""

    repeats: int = Field(3, ge=1, le=100)
    """The number of times that each fold's training rows are split in half."""


class CapacitySection(SweepSection):
    """Training and validation error against a capacity, with the interpolation threshold."""

    label_noise: float = Field(0.0, ge=0, lt=1)
    """The fraction of the training labels to replace by wrong ones."""


class VariabilitySection(Section):
    """The variability of the selected model's score: repeated holdout against repeated k-fold."""

    repeats: int = Field(20, ge=2, le=1000)
    """The number of times that each scheme is drawn."""
    folds: int = Field(5, ge=2, le=100)
    """The k of k-fold. The holdout validates on 1/k of the rows, so both have the same training size."""


class PermutationSection(Section):
    """A permutation test of the best score: repeats the whole search on permuted labels."""

    permutations: int = Field(99, ge=1, le=9999)
    """The number of permutations; the smallest possible p-value is 1 / (permutations + 1)."""


class ImportanceSection(Section):
    """The selected model's permutation importance, and how often each feature is selected."""

    repeats: int = Field(5, ge=1, le=1000)
    """The number of permutations of each feature in each fold."""


class PolynomialSection(Section):
    """Overfitting and regularisation on random polynomial targets, where the truth is known."""

    show: Literal["all", "overfitting", "penalties", "best-lambda", "bias-variance"] = "all"
    """The experiment to run."""
    complexity: int = Field(20, ge=1, le=200)
    """The order of the target."""
    decay: float = Field(0.0, ge=0, le=10)
    """How smooth the target is: its coefficient of order q has the standard deviation (1 + q)^-decay."""
    noise: float = Field(0.5, ge=0, le=100)
    """The standard deviation of the noise; the target's mean square is 1."""
    rows: int = Field(30, ge=3, le=10_000)
    """The size of each training sample."""
    degree: int = Field(10, ge=3, le=100)
    """The order of the fitted polynomial."""
    targets: int = Field(60, ge=2, le=10_000)
    """The number of target functions to draw. Each is fitted on 10 samples."""


class StudySection(Section):
    """Studies that `hpcval batch` computes after the run. An empty table requests one with its defaults."""

    learning_curve: LearningCurveSection | None = None
    bias_variance: BiasVarianceSection | None = None
    capacity: CapacitySection | None = None
    variability: VariabilitySection | None = None
    permutation: PermutationSection | None = None
    polynomial: PolynomialSection | None = None
    importance: ImportanceSection | None = None
