"""Simulations of overfitting and regularisation on random polynomial targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hpcval.batch.analysis.chart import Chart, Mark
from hpcval.batch.config.study_section import PolynomialSection
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.parallel.scheduler import Task
from hpcval.batch.runner.progress import Progress, ProgressCallback
from hpcval.batch.studies.series import build_series
from hpcval.engine.rows import Array
from hpcval.engine.settings import Params
from hpcval.engine.studies.polynomial import PolynomialErrors, PolynomialExperiment

LAMBDAS = np.logspace(-3.5, 0.5, 41)
PENALTY_LABELS = {"uniform": "uniform", "low": "favouring low orders", "high": "favouring high orders"}
BASELINE_DEGREE = 2
"""The degree of the simple model that `options.degree` is compared with."""


@dataclass(frozen=True)
class PolynomialStudy:
    options: PolynomialSection
    seed: int
    pool: Pool
    on_progress: ProgressCallback | None

    def run(self) -> list[Chart]:
        experiments = {
            "overfitting": self._run_overfitting,
            "penalties": self._run_penalties,
            "best-lambda": self._run_best_lambda,
            "bias-variance": self._run_bias_variance,
        }
        return [
            chart
            for name, run_experiment in experiments.items()
            if self.options.show in (name, "all")
            for chart in run_experiment()
        ]

    def _run_overfitting(self) -> list[Chart]:
        """Isolate each kind of noise: first a noisy realisable target, then noiseless complex targets."""
        options, degree = self.options, self.options.degree
        base = self._build_experiment(
            [{"degree": q, "basis": "legendre", "penalty": "none"} for q in (BASELINE_DEGREE, degree)]
        )
        noises = np.linspace(0, 2 * options.noise or 1, 9).tolist()
        orders = np.unique(
            np.linspace(BASELINE_DEGREE, 2 * max(degree, options.complexity), 11).round().astype(int)
        ).tolist()
        stochastic_errors = self._compute_errors(
            [replace(base, complexity=degree, noise=noise) for noise in noises]
        )
        deterministic_errors = self._compute_errors(
            [replace(base, complexity=order, noise=0) for order in orders]
        )
        return [
            self._build_overfitting_chart(
                f"Stochastic noise: target of order {degree}", "noise", noises, stochastic_errors
            ),
            self._build_overfitting_chart(
                "Deterministic noise: no noise in y", "target order", orders, deterministic_errors
            ),
        ]

    def _run_penalties(self) -> list[Chart]:
        errors = self._compute_errors(
            [self._build_experiment(self._build_lambda_path(weights)) for weights in PENALTY_LABELS]
        )
        return [
            self._build_lambda_path_chart(
                f"Three penalties: {self._target_description}",
                dict(zip(PENALTY_LABELS.values(), errors, strict=True)),
            )
        ]

    def _run_best_lambda(self) -> list[Chart]:
        options, base = self.options, self._build_experiment(self._build_lambda_path("uniform"))
        noises = {
            f"noise {noise:g}": replace(base, noise=noise)
            for noise in np.linspace(0, 2 * options.noise or 1, 3)
        }
        orders = (max(1, options.complexity // 2), options.complexity, 4 * options.complexity)
        targets = {f"order {order}": replace(base, complexity=order) for order in orders}
        return [
            self._build_lambda_path_chart(
                title, dict(zip(cases, self._compute_errors(list(cases.values())), strict=True))
            )
            for title, cases in (
                (f"Lambda and noise: target of order {options.complexity}", noises),
                (f"Lambda and target complexity: noise {options.noise:g}", targets),
            )
        ]

    def _run_bias_variance(self) -> list[Chart]:
        (errors,) = self._compute_errors([self._build_experiment(self._build_lambda_path("uniform"))])
        bias, variance, noise = (
            errors.squared_bias.mean(axis=0),
            errors.variance.mean(axis=0),
            self.options.noise**2,
        )
        total, measured = bias + variance + noise, errors.test_mse.mean(axis=0)
        best_index, se = (
            int(total.argmin()),
            errors.test_mse.std(axis=0, ddof=1) / np.sqrt(self.options.targets),
        )
        components = {
            "sum": total,
            "squared bias": bias,
            "variance": variance,
            "noise": np.full(len(total), noise),
        }
        lines = [build_series(name, LAMBDAS, values) for name, values in components.items()]
        chart = _build_lambda_chart(
            title=f"Bias, variance and noise: {self._target_description}",
            series=[*lines, build_series("measured", LAMBDAS[::2], measured[::2], se[::2], "points")],
            marks=[Mark(name="least error", x=LAMBDAS[best_index])],
            sentence=f"Lambda trades variance for bias. At the best, {LAMBDAS[best_index]:.2g}, squared bias "
            f"{bias[best_index]:.3f} + variance {variance[best_index]:.3f} + noise {noise:.3f} = "
            f"{total[best_index]:.3f}, and the error measured on new rows is {measured[best_index]:.3f} "
            f"(standard error {se[best_index]:.3f}).",
        )
        return [chart]

    @property
    def _target_description(self) -> str:
        options = self.options
        decay = f", decay {options.decay:g}" if options.decay else ""
        return f"order {options.complexity}{decay}, noise {options.noise:g}, {options.rows} rows"

    def _build_lambda_path(self, weights: str) -> list[Params]:
        shared = {
            "degree": self.options.degree,
            "basis": "legendre",
            "penalty": "l2",
            "order_weights": weights,
        }
        return [shared | {"lambda": value} for value in LAMBDAS.tolist()]

    def _build_experiment(self, candidates: Sequence[Params]) -> PolynomialExperiment:
        options = self.options
        return PolynomialExperiment(
            options.complexity, options.decay, options.noise, options.rows, candidates, self.seed
        )

    def _compute_errors(self, experiments: Sequence[PolynomialExperiment]) -> list[PolynomialErrors]:
        """Return the errors of each experiment, stacked over the target functions along axis 0."""
        target_count = self.options.targets
        tasks = [
            Task(partial(experiment.compute_errors, index))
            for experiment in experiments
            for index in range(target_count)
        ]
        errors_by_task: dict[int, PolynomialErrors] = {}
        for finished in self.pool.run_tasks(tasks):
            errors_by_task.update(finished)
            if self.on_progress:
                self.on_progress(Progress(len(errors_by_task), len(tasks)))
        runs = (
            [errors_by_task[start + index] for index in range(target_count)]
            for start in range(0, len(tasks), target_count)
        )
        return [PolynomialErrors(*map(np.stack, zip(*run, strict=True))) for run in runs]

    def _build_overfitting_chart(
        self, title: str, x_label: str, x: Sequence[float], errors: Sequence[PolynomialErrors]
    ) -> Chart:
        """Chart the fraction of overfitted samples: without a penalty, outliers dominate the mean error."""
        degree = self.options.degree
        overfitted_masks: list[Array] = [
            case.out_of_sample[..., 1] > case.out_of_sample[..., 0] + 1e-12 for case in errors
        ]
        by_target = 100 * np.mean(overfitted_masks, axis=2)
        percentages, se = (
            by_target.mean(axis=1),
            by_target.std(axis=1, ddof=1) / np.sqrt(self.options.targets),
        )
        return Chart(
            title=title,
            x_label=x_label,
            y_label="% of samples overfitted",
            series=[
                build_series(f"degree {degree} is worse than degree {BASELINE_DEGREE}", x, percentages, se)
            ],
            sentence=f"On {self.options.rows} rows, degree {degree} predicts worse than degree "
            f"{BASELINE_DEGREE} for {percentages[0]:.0f}% of the samples at {x_label} {x[0]:g}, "
            f"and for {percentages[-1]:.0f}% at {x_label} {x[-1]:g}.",
        )

    def _build_lambda_path_chart(self, title: str, cases: Mapping[str, PolynomialErrors]) -> Chart:
        means = {name: errors.out_of_sample.mean(axis=(0, 1)) for name, errors in cases.items()}
        summaries = (
            f"{name}, {y.min():.3f} at lambda {LAMBDAS[y.argmin()]:.2g}" for name, y in means.items()
        )
        minima = [(LAMBDAS[y.argmin()], y.min()) for y in means.values()]
        lines = [build_series(name, LAMBDAS, y) for name, y in means.items()]
        return _build_lambda_chart(
            title=title,
            series=[
                *lines,
                build_series("best", [x for x, _ in minima], [y for _, y in minima], style="points"),
            ],
            log_y=max(y.max() for y in means.values()) > 30 * min(y for _, y in minima),
            sentence=f"The lowest error of degree {self.options.degree}: {'; '.join(summaries)}.",
        )


def _build_lambda_chart(**fields: Any) -> Chart:
    return Chart(x_label="lambda", y_label="out-of-sample error", log_x=True, **fields)
