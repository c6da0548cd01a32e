"""The run file's [test], [validation], [select] and [resources] tables."""

from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, field_validator, model_validator

from hpcval.batch.config.base_section import Section
from hpcval.engine.scoring.metrics import get_metric
from hpcval.engine.scoring.user_metric import is_user_metric

MAX_FOLDS = 1_000_000


class SamplingSection(Section):
    """The keys that [test] and [validation] share."""

    sampling: Literal["fields", "blocks", "random"] | None = None
    """Hold out a scene's fields or polygons (its default where possible), spatial blocks (the default for
    other rows with coordinates), or rows drawn at random. Folds follow the test set's by default."""
    block: Annotated[float, Field(gt=0)] | Literal["auto"] | None = None
    """The side of a spatial block, in pixels or the unit of the coordinates. "auto" sets it and the buffer
    from the measured range of spatial autocorrelation."""
    buffer: Annotated[float, Field(ge=0)] | Literal["auto"] | None = None
    """Rows within this distance of a held-out row are excluded from training; "auto" is that range."""

    @property
    def requests_spatial_sampling(self) -> bool:
        return self.sampling in ("fields", "blocks") or self.block is not None or self.buffer is not None

    @property
    def allows_spatial_sampling(self) -> bool:
        return self.sampling != "random"

    def reject_keys_unless(self, applies: bool, keys: str, reason: str) -> None:
        """Raise ValueError if one of the space-separated `keys` is set although `applies` is false."""
        for key in keys.split():
            if key in self.model_fields_set and not applies:
                raise ValueError(f"{key} = {getattr(self, key)!r} has no effect {reason}; remove it")

    @model_validator(mode="after")
    def _check_block_keys(self) -> Self:
        self.reject_keys_unless(self.sampling != "random", "block buffer", 'with sampling = "random"')
        self.reject_keys_unless(self.sampling != "fields", "block", 'with sampling = "fields"')
        return self


class TestSection(SamplingSection):
    """The held-out test set, which only `hpcval test` scores. Give one of the first four keys."""

    path: str | list[str] | None = None
    """A file of test rows, laid out like the data."""
    labels: str | list[str] | None = None
    """Scenes: separate maps, polygons or points of test pixels."""
    fraction: float | None = Field(None, gt=0, lt=1)
    """The fraction of the data to hold out. A row keeps its side across seeds and edits of the file."""
    train_per_class: int | None = Field(None, ge=1)
    """Train on this many random rows of each class (at most half of it), and test on the rest."""
    draw: int = Field(1, ge=1, lt=2**31)
    """Raise it to draw the test set again. The test-set log records every draw that is scored."""
    probability_sample: bool = Field(False, exclude=True)
    """Scenes: declares that the test pixels are a random or systematic sample of the whole scene, or are
    stratified by the predicted map. `predict --areas` then estimates the true class areas."""
    repeats: int | None = Field(None, ge=1, le=1000)
    """The number of draws. It makes the run a [benchmark](benchmarks.md), whose methods are the models."""

    @property
    def is_drawn(self) -> bool:
        return self.fraction is not None or self.train_per_class is not None

    @property
    def allows_spatial_sampling(self) -> bool:
        return self.fraction is not None and super().allows_spatial_sampling

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if sum(map(bool, (self.path or self.labels, self.fraction, self.train_per_class))) != 1:
            raise ValueError("give exactly one of path, labels, fraction and train_per_class")
        self.reject_keys_unless(self.is_drawn, "draw sampling block buffer", "on a test set from a file")
        self.reject_keys_unless(self.is_drawn or self.repeats == 1, "repeats", "on a test set from a file")
        if self.train_per_class and self.sampling in ("fields", "blocks"):
            raise ValueError(
                f'train_per_class draws rows at random; use fraction with sampling = "{self.sampling}"'
            )
        self.reject_keys_unless(not self.train_per_class, "block buffer", "with train_per_class")
        return self


class ValidationSection(SamplingSection):
    """How the rows outside the test set are split into folds."""

    scheme: Literal["kfold", "holdout", "loocv", "forward", "predefined"] = "kfold"
    """k-fold, holdout, leave-one-out (one group out, with groups), forward in time, or folds from a file.
    With `time` under [data], the default is forward."""
    folds: int = Field(10, ge=2, le=MAX_FOLDS)
    """kfold and forward: the number of folds."""
    repeats: int = Field(1, ge=1, le=1000)
    """kfold and holdout: the number of times that the split is drawn."""
    fraction: float = Field(0.2, gt=0, lt=1)
    """holdout: the fraction of rows held out."""
    file: str | None = None
    """predefined: a file with one fold number for each row; -1 always trains."""
    gap: int = Field(0, ge=0)
    """forward: rows left out between the training rows and the fold."""
    stratify: bool | None = None
    """kfold and holdout: keep the classes in proportion. The default for classification."""
    nested: bool = False
    """Nested cross-validation: repeat the selection inside every fold, for an estimate without selection
    bias."""
    inner_folds: int = Field(5, ge=2, le=1000)
    """nested: the number of inner folds."""
    duplicates: Literal["group", "ignore"] = "group"
    """Keep rows with identical features on one side of every split, unless chance explains them; or treat
    them as independent observations."""

    @property
    def allows_spatial_sampling(self) -> bool:
        return self.scheme not in ("forward", "predefined") and super().allows_spatial_sampling

    @model_validator(mode="after")
    def _check_scheme_keys(self) -> Self:
        for keys, schemes in {
            "folds": "kfold forward",
            "repeats stratify block buffer": "kfold holdout",
            "sampling": "kfold holdout loocv",
            "fraction": "holdout",
            "file": "predefined",
            "gap": "forward",
        }.items():
            self.reject_keys_unless(self.scheme in schemes.split(), keys, f"with scheme = {self.scheme!r}")
        self.reject_keys_unless(self.nested, "inner_folds", "without nested = true")
        if self.scheme == "predefined" and not self.file:
            raise ValueError('scheme = "predefined" needs file = "...", with one fold number for each row')
        return self


class SelectSection(Section):
    """How the model is selected."""

    metric: str | None = None
    """error (the default), accuracy, balanced-error, balanced-accuracy, kappa, mcc, macro-f1, auc, log-loss
    or brier; for two classes also f1, sensitivity, specificity or average-precision; for regression mse (the
    default), rmse, mae, r2 or poisson-deviance. "module:function" names a function of (y_true, y_pred)."""
    rule: Literal["best", "one-se"] = "best"
    """The best candidate, or the simplest within one standard error of it. Ties go to the simpler."""

    @field_validator("metric")
    @classmethod
    def _normalize_metric(cls, name: str | None) -> str | None:
        return name if name is None or is_user_metric(name) else get_metric(name).name


class ResourcesSection(Section):
    """Resource limits. Neither changes a result."""

    threads: int | None = Field(None, ge=1, le=4096)
    """Threads in each process. By default, the CPUs allocated to it."""
    memory: ByteSize | None = None
    """The memory budget of a node, such as "8GB". By default, the job's limit."""

    @field_validator("memory")
    @classmethod
    def _check_memory(cls, size: ByteSize | None) -> ByteSize | None:
        if size is not None and size < 2**20:
            raise ValueError(f'{int(size):,} bytes is too little; write a size with its unit, such as "8GB"')
        return size
