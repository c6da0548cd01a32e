"""Training of a regularisation path: every one-vs-one problem, for candidates that differ only in C."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcval.engine.context import TaskContext
from hpcval.engine.families.svm.bindings import lib
from hpcval.engine.families.svm.decision_function import (
    RHO_COLUMN,
    DecisionFunctions,
    build_decision_functions,
)
from hpcval.engine.families.svm.expansion import KernelExpansion, build_validation_expansion
from hpcval.engine.families.svm.kernel import Kernel
from hpcval.engine.families.svm.model import SvmModel
from hpcval.engine.families.svm.precomputed import get_serial_numbers
from hpcval.engine.families.svm.prediction import Predictor
from hpcval.engine.families.svm.probability import fit_probability_parameters
from hpcval.engine.families.svm.solver import INFO_SIZE, Solver, Workspace
from hpcval.engine.families.svm.training_set import BinaryProblem, TrainingSet
from hpcval.engine.rows import Array
from hpcval.engine.settings import Params

MIN_ROWS_FOR_SHARDING = 4_000
"""For a single dual problem with fewer rows, communication between workers costs more than it saves."""


@dataclass(frozen=True, eq=False)
class TrainedPath:
    """One model for each C, with a dual coefficient for every row of the training set."""

    training_set: TrainingSet
    kernel: Kernel
    coefficients: Array
    """Shape (model_count, coef_row_count, row_count): a stack of `SvmModel.coefficients` matrices."""
    info: Array
    """Shape (model_count, problem_count, INFO_SIZE + 2): `DecisionFunctions.info`, then probA and probB."""
    is_calibrated: bool

    @classmethod
    def allocate(cls, training_set: TrainingSet, params: Params, model_count: int) -> TrainedPath:
        """Return a path whose arrays are zero, for `set_functions` to fill."""
        coef_row_count = len(training_set.classes) - 1 if training_set.class_names else 1
        coefficients = np.zeros((model_count, coef_row_count, len(training_set)))
        info = np.zeros((model_count, len(training_set.get_problems(params)), INFO_SIZE + 2))
        kernel = Kernel.from_params(params, training_set.x.shape[1])
        return cls(training_set, kernel, coefficients, info, bool(params.get("probability")))

    @property
    def converged(self) -> Array:
        """Shape (model_count,): whether all of a model's problems converged."""
        return np.asarray(self.info[:, :, lib.SVM_INFO_CONVERGED].all(axis=1))

    def set_functions(
        self, models: slice, problem_index: int, problem: BinaryProblem, functions: DecisionFunctions
    ) -> None:
        """Store one problem's decision functions in the slice `models`."""
        self.info[models, problem_index, :INFO_SIZE] = functions.info
        for coef_row, points, problem_rows in problem.coefficient_blocks:
            self.coefficients[models, coef_row, points] = functions.coefficients[:, problem_rows]

    def build_predictor(
        self, expansion: KernelExpansion | None = None, cache_tiles: bool = False
    ) -> Predictor:
        """`expansion` must cover all training rows. If it is None, build one from the support vectors."""
        coefficients = self.coefficients
        if expansion is None:
            support, support_counts = self._find_support(slice(None))
            expansion = build_validation_expansion(
                self.training_set.x[support], support_counts, self.kernel.name
            )
            coefficients = coefficients[:, :, support]
        calibrated_info = self.info if self.is_calibrated else self.info[:, :0]
        prob_a, prob_b = calibrated_info[:, :, INFO_SIZE], calibrated_info[:, :, INFO_SIZE + 1]
        classes, rho = self.training_set.classes, self.info[:, :, RHO_COLUMN]
        return Predictor(expansion, self.kernel, classes, coefficients, rho, prob_a, prob_b, cache_tiles)

    def extract_model(self, model_index: int) -> SvmModel:
        training_set, info = self.training_set, self.info[model_index]
        support, support_counts = self._find_support(slice(model_index, model_index + 1))
        support_vectors = training_set.x[support]
        if self.kernel.name == "precomputed":
            support_vectors = get_serial_numbers(support_vectors)[:, None].astype(float)
        return SvmModel(
            kernel=self.kernel,
            support_vectors=support_vectors,
            coefficients=self.coefficients[model_index][:, support],
            rho=info[:, RHO_COLUMN],
            classes=training_set.classes,
            support_counts=support_counts,
            prob_a=info[:, INFO_SIZE] if self.is_calibrated else np.zeros(0),
            prob_b=info[:, INFO_SIZE + 1] if self.is_calibrated and training_set.class_names else np.zeros(0),
            support_indices=training_set.row_indices[support],
            objectives=info[:, lib.SVM_INFO_OBJECTIVE],
            iteration_counts=info[:, lib.SVM_INFO_ITERATIONS].astype(np.int64),
        )

    def _find_support(self, models: slice) -> tuple[Array, Array]:
        """Return the indices of the support vectors of any of `models`, and their count in each class."""
        support = np.flatnonzero(self.coefficients[models].any(axis=(0, 1)))
        class_ends = np.searchsorted(support, np.cumsum(self.training_set.class_sizes))
        return support, np.diff(class_ends, prepend=0)


def train_path(
    training_set: TrainingSet, params: Params, c_values: Sequence[float], context: TaskContext
) -> TrainedPath:
    """Train a model for each of the ascending `c_values`, which replace the C in `params`.

    The whole memory limit of `context` is available to the solver's workspaces and kernel caches.
    """
    path = TrainedPath.allocate(training_set, params, len(c_values))
    problems = training_set.get_problems(params)
    is_single_use = len(problems) == len(c_values) == 1 and not path.is_calibrated
    solver = Solver(training_set.points, path.kernel, params["tolerance"], context, is_single_use)
    core_count = context.worker_group.rank_count * context.worker_group.thread_count
    largest_first = np.argsort(-training_set.problem_sizes, kind="stable").tolist()
    is_sharded = core_count > 1 and len(problems) == 1 and len(training_set) >= MIN_ROWS_FOR_SHARDING

    def fit_problem(
        problem_index: int, workspace: Workspace | None
    ) -> tuple[DecisionFunctions, Array | float]:
        problem, problem_context = problems[problem_index], context.with_prefix(f"pair{problem_index}")
        solution = solver.solve(problem.dual, c_values, workspace, problem_context.checkpoint)
        functions = build_decision_functions(solver, problem.dual, solution)
        if not path.is_calibrated:
            return functions, 0.0
        is_classification = bool(training_set.class_names)
        return functions, fit_probability_parameters(
            solver, problem, c_values, workspace, problem_context, is_classification
        )

    def fit_on_one_core(problem_index: int) -> tuple[DecisionFunctions, Array | float]:
        largest_dual = problems[largest_first[0]].dual
        memory_bytes = context.memory_bytes // context.worker_group.thread_count
        with training_set.buffer_pool.borrow_workspace(largest_dual, memory_bytes) as workspace:
            return fit_problem(problem_index, workspace)

    coefficients, info, done_count = path.coefficients, path.info, 0
    if saved := context.checkpoint.load("pairs"):
        coefficients[:], info[:], done_count = saved["coefficients"], saved["facts"], int(saved["done"])
    batch_size = 1 if core_count == 1 else 32 * core_count
    while batch := largest_first[done_count : done_count + batch_size]:
        results = (
            [fit_problem(batch[0], None)] if is_sharded else context.worker_group.map(fit_on_one_core, batch)
        )
        for problem_index, (functions, probability_parameters) in zip(batch, results, strict=True):
            path.set_functions(slice(None), problem_index, problems[problem_index], functions)
            info[:, problem_index, INFO_SIZE:] = probability_parameters
        done_count += len(batch)
        state = {"coefficients": coefficients, "facts": info, "done": np.array(done_count)}
        context.checkpoint.save("pairs", state.copy)
    np.nan_to_num(info, copy=False, posinf=0, neginf=0)
    return path


def train_or_reuse_path(
    training_set: TrainingSet, params: Params, c_values: Sequence[float], context: TaskContext
) -> TrainedPath:
    """Return the result of `train_path`, bit for bit, but train only once for all saturated kernels."""
    kernel = Kernel.from_params(params, training_set.x.shape[1])
    # Ranks must make the same collective calls, and their caches can differ.
    if context.worker_group.rank_count > 1 or not training_set.points.has_saturated_kernel(kernel):
        return train_path(training_set, params, c_values, context)

    def train() -> tuple[Array, Array, bool]:
        path = train_path(training_set, params, c_values, context)
        return path.coefficients, path.info, path.is_calibrated

    key = repr(params | {"gamma": None}), tuple(c_values), context.seed
    return TrainedPath(training_set, kernel, *training_set.saturated_path_cache.get_or_compute(key, train))
