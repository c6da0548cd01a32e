"""The conformance suite. Under every validation scheme and preprocessing, each family's shortcuts equal
refitting, and no validation row leaks into a fit.

A new family needs one entry in GRIDS.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import sparse

from hpcval.batch.config.sections import ValidationSection
from hpcval.batch.experiment.folds import draw_inner_folds
from hpcval.batch.experiment.row_metadata import RowMetadata
from hpcval.engine.context import TaskContext, WorkerGroup
from hpcval.engine.families.registry import BUILT_IN_FAMILIES, get_family
from hpcval.engine.families.shared_settings import build_family
from hpcval.engine.family import Family, ProblemSize
from hpcval.engine.preprocessing import apply_preprocessing, fit_preprocessing
from hpcval.engine.rows import Rows, UnlabelledRows, dense
from hpcval.engine.splitting import splitters
from hpcval.engine.splitting.folds import FoldSet
from hpcval.engine.splitting.spatial import split_block_kfold
from hpcval.engine.splitting.split_table import SplitTable
from hpcval.engine.splitting.unlabelled import take_training_rows

ROW_COUNT, SEED = 36, 5
GROUPS = np.arange(ROW_COUNT) // 4
GRIDS = {
    "constant": [{}],
    "linear": [
        {"lambda": [0.01, 1.0], "penalty": ["l2", "elastic"]},
        {"lambda": [0.1], "degree": [2], "basis": ["legendre"], "order_weights": ["low"]},
    ],
    "svm": [
        {"C": [0.5, 8.0], "gamma": [0.1, 0.5], "tolerance": [1e-7]},
        {"kernel": ["linear", "polynomial"], "C": [0.25, 2.0], "tolerance": [1e-7]},
        {"formulation": ["nu"], "nu": [0.4, 0.5], "gamma": [0.5], "tolerance": [1e-7]},
    ],
    "mlp": [{"width": [5], "epochs": [3, 6]}, {"width": [5], "epochs": [6], "early_stopping": [True]}],
    "cnn": [{"channels": [2], "depth": [1], "dropout": [0.2], "epochs": [1, 2]}],
    "tree": [{"depth": [1, 3]}, {"pruning": [0.02]}],
    "forest": [{"trees": [2, 4]}],
    "boosting": [{"rounds": [1, 3], "leaf_size": [4]}],
    "sklearn": [{"n_estimators": [2]}],
    "bagged linear": [{"lambda": [0.01, 1.0], "bags": [1, 3]}],
    "self-trained linear": [{"lambda": [0.1], "self_training": [True]}],
}
TOLERANCES = {"svm": 1e-3, "mlp": 1e-4, "cnn": 1e-4}
"""Absolute tolerances on predictions and probabilities."""
DEFAULT_TOLERANCE = 1e-6

SCHEMES = {
    "holdout": lambda strata: splitters.split_holdout(ROW_COUNT, 0.2, 1, SEED, strata),
    "repeated holdout": lambda strata: splitters.split_holdout(ROW_COUNT, 0.3, 2, SEED),
    "kfold": lambda strata: splitters.split_kfold(ROW_COUNT, 3, 1, SEED),
    "repeated stratified": lambda strata: splitters.split_kfold(ROW_COUNT, 2, 2, SEED, strata),
    "grouped": lambda strata: splitters.split_kfold(ROW_COUNT, 3, 1, SEED, groups=GROUPS),
    "stratified grouped": lambda strata: splitters.split_kfold(ROW_COUNT, 3, 1, SEED, strata, GROUPS),
    "loocv": lambda strata: splitters.split_leave_one_out(ROW_COUNT),
    "leave one group out": lambda strata: splitters.split_leave_one_out(ROW_COUNT, GROUPS),
    "forward": lambda strata: splitters.split_time_series(np.arange(ROW_COUNT), 2, 1),
    "predefined": lambda strata: splitters.split_predefined(np.arange(ROW_COUNT) % 3 - 1),
    "blocks": lambda strata: split_block_kfold(
        np.indices((12, 3), float).reshape(2, -1).T, strata, 4, 3, 1, SEED
    ),
    "nested": lambda strata: draw_inner_folds(
        ValidationSection(nested=True, inner_folds=2),
        RowMetadata(GROUPS if strata is None else strata, strata is not None, None, None, None),
        [np.arange(24), np.arange(12, ROW_COUNT)],
        SEED,
    ),
}
PREPROCESSING = {
    "default": {},
    "none": {"scale": "none"},
    "range": {"scale": "range"},
    "common": {"scale": "common"},
    "sparse": {"scale": "range"},
    "categorical": {"scale": "range"},
    "missing values": {"scale": "standard", "impute": "median"},
    "select pca": {"select": 3, "reduce": "pca", "components": 2},
    "kpca": {"reduce": "kpca", "components": 3},
    "nwfe": {"reduce": "nwfe", "components": 2},
}
CASES = [
    (scheme, preprocessing, class_count)
    for scheme, preprocessing, class_count in product(SCHEMES, PREPROCESSING, (0, 3))
    if (preprocessing == "default" or scheme in ("kfold", "loocv"))
    and (class_count or preprocessing != "nwfe")
] + [("kfold", "default", 2), ("loocv", "range", 2)]


def make_case_rows(scheme, preprocessing, class_count):
    rng = np.random.default_rng(SEED)
    x = rng.normal(size=(ROW_COUNT, 4))
    y = np.sin(x[:, 0]) + x[:, 1] + rng.normal(0, 0.5, ROW_COUNT)
    if class_count:
        y = (y.argsort().argsort() * class_count // ROW_COUNT).astype(np.int32)
    if preprocessing == "categorical":
        x[:, 3] = np.where(np.arange(ROW_COUNT), x[:, 3] > 0, 2)  # Category 2 occurs only in row 0.
    if preprocessing == "missing values":
        x[::5, 1] = np.nan
    return Rows(
        sparse.csr_array(x * (abs(x) > 0.4)) if preprocessing == "sparse" else x,
        y,
        tuple("abc"[:class_count]),
        (0, 0, 0, 3) if preprocessing == "categorical" else (),
        GROUPS if "group" in scheme else None,
    )


def expand_grid(family, grid, task):
    """Yield each point of `grid`, with the family's defaults filled in."""
    for values in product(*grid.values()):
        params = dict(zip(grid, values, strict=True))
        for setting in family.settings:
            if setting.default is not None and setting.is_applicable(params | {"task": task}):
                params.setdefault(setting.name, setting.default)
        yield params


class ConformanceCase:
    def __init__(self, grid_name, scheme, preprocessing, class_count):
        base_family = get_family(grid_name.split()[-1])
        self.family = build_family(base_family.name, GRIDS[grid_name][0])
        self.tolerance = TOLERANCES.get(grid_name, DEFAULT_TOLERANCE)
        self.rows = rows = make_case_rows(scheme, preprocessing, class_count)
        if "self_training" in GRIDS[grid_name][0]:
            x_unlabelled = rows.x[::2] * np.array([0.9, 1.1, -1, 1])
            x_unlabelled = sparse.csr_array(x_unlabelled) if sparse.issparse(rows.x) else x_unlabelled
            self.rows = rows = replace(rows, unlabelled=UnlabelledRows(x_unlabelled, GROUPS[::2]))
        self.splits = SplitTable.from_splits(
            ROW_COUNT, SCHEMES[scheme](rows.y if class_count else None), SEED
        )
        self.preprocess = {"scale": base_family.get_default_scale({})} | PREPROCESSING[preprocessing]
        self.candidates = [
            resolved
            for grid in GRIDS[grid_name]
            for params in expand_grid(base_family, grid, rows.task)
            for resolved in self.family.resolve_params(
                params, rows, lambda: fit_preprocessing(rows, self.preprocess)[1]
            )
        ]
        # Only a family that shares computation between folds can treat some folds differently.
        has_multi_fold_shortcut = type(self.family).score_folds is not Family.score_folds
        self.fold_indices = list(range(len(self.splits)))[: 12 if has_multi_fold_shortcut else 2]
        self.with_scores_options = (False, True) if class_count else (False,)

    def predict_with_shortcuts(self, rows, fold_indices, with_scores, thread_count=1):
        """Return `[y_pred]` or `[y_pred, scores]` for each candidate, using the family's candidate groups."""
        splits, outputs_by_candidate = self.splits, {}
        class_sizes = tuple(rows.compute_class_sizes().tolist())
        problem_size = ProblemSize(
            ROW_COUNT, rows.x.shape[1], class_sizes, rows.x.size, len(splits), splits.is_leave_one_out
        )
        groups = self.family.chains(self.candidates, problem_size)
        assert sorted(index for group in groups for index in group) == list(range(len(self.candidates)))
        context = TaskContext(worker_group=WorkerGroup(thread_count), seed=SEED)
        for group in groups:
            folds = FoldSet(rows, splits, fold_indices, self.preprocess)
            result = self.family.score_folds(
                folds, [self.candidates[index] for index in group], context, with_scores
            )
            assert result.converged.shape == (len(group), len(fold_indices))
            assert result.converged.all()
            for position, candidate_index in enumerate(group):
                outputs_by_candidate[candidate_index] = [result.values[position]]
                if with_scores:
                    outputs_by_candidate[candidate_index].append(result.scores[position])
        return [outputs_by_candidate[index] for index in range(len(self.candidates))]

    def predict_by_refitting(self, params, with_scores):
        """Return `[y_pred]` or `[y_pred, scores]` from one `fit` and `predict` per fold."""
        predictions = []
        for fold_index in self.fold_indices:
            train = take_training_rows(self.rows, self.splits.get_training_indices(fold_index))
            preprocessing_arrays, train = fit_preprocessing(train, self.preprocess)
            x = apply_preprocessing(
                preprocessing_arrays,
                self.rows.x[self.splits.prediction_indices[self.splits.get_fold_slice(fold_index)]],
            )
            model = self.family.fit(train, params, TaskContext(seed=SEED))
            assert all(np.asarray(array).dtype.kind in "biuf" for array in model.arrays.values())
            predictions.append(self.family.predict(model, params, x, TaskContext(seed=SEED), with_scores))
        outputs = [np.concatenate([prediction.values for prediction in predictions])]
        if with_scores:
            outputs.append(np.concatenate([prediction.scores for prediction in predictions]))
        return outputs

    def assert_outputs_close(self, actual_outputs, expected_outputs, params, selection=slice(None)):
        for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
            assert np.isfinite(actual).all()
            np.testing.assert_allclose(
                actual[selection], expected[selection], rtol=0, atol=self.tolerance, err_msg=str(params)
            )


def generate_case_params():
    """Yield all cases. All but default k-fold and leave-one-out are marked slow; they take a minute."""
    for grid_name, (scheme, preprocessing, class_count) in product(
        [*BUILT_IN_FAMILIES, "bagged linear", "self-trained linear"], CASES
    ):
        if grid_name.startswith("self-trained") and not class_count:
            continue
        is_quick = scheme in ("kfold", "loocv") and preprocessing == "default"
        arguments = (grid_name, scheme, preprocessing, class_count)
        yield pytest.param(
            arguments, id="-".join(map(str, arguments)), marks=() if is_quick else pytest.mark.slow
        )


@pytest.fixture(autouse=True)
def require_extras(request):
    if "[cnn-" in request.node.name:
        request.getfixturevalue("torch")


@pytest.fixture(params=list(generate_case_params()))
def case(request):
    return ConformanceCase(*request.param)


def test_shortcuts_equal_refitting(case):
    for with_scores in case.with_scores_options:
        outputs_by_candidate = case.predict_with_shortcuts(case.rows, case.fold_indices, with_scores)
        for params, outputs in zip(case.candidates, outputs_by_candidate, strict=True):
            case.assert_outputs_close(outputs, case.predict_by_refitting(params, with_scores), params)
            if with_scores and case.family.calibrated(params):
                np.testing.assert_allclose(outputs[1].sum(axis=1), 1, atol=1e-5)


def test_validation_rows_do_not_leak_into_predictions(case):
    """Change the target of every row that the fold does not train on, and the features of all but one."""
    rows, splits = case.rows, case.splits
    for fold_index in sorted({case.fold_indices[0], case.fold_indices[-1]}):
        excluded_mask = ~np.isin(np.arange(ROW_COUNT), splits.get_training_indices(fold_index))
        perturbed_mask = excluded_mask & (
            np.arange(ROW_COUNT) != splits.get_validation_indices(fold_index)[0]
        )
        x = dense(rows.x).copy()
        x[perturbed_mask, :3] = 7 - 20 * np.nan_to_num(x[perturbed_mask, :3])
        x[perturbed_mask, 3] = 2
        y = np.where(excluded_mask, (rows.y + 1) % len(rows.classes) if rows.classes else 50 - rows.y, rows.y)
        perturbed_rows = replace(rows, x=sparse.csr_array(x) if sparse.issparse(rows.x) else x, y=y)
        unchanged_mask = ~perturbed_mask[splits.prediction_indices[splits.get_fold_slice(fold_index)]]
        for with_scores in case.with_scores_options:
            original_outputs = case.predict_with_shortcuts(rows, [fold_index], with_scores)
            perturbed_outputs = case.predict_with_shortcuts(perturbed_rows, [fold_index], with_scores)
            for params, actual, expected in zip(
                case.candidates, perturbed_outputs, original_outputs, strict=True
            ):
                case.assert_outputs_close(actual, expected, params, unchanged_mask)


@pytest.mark.parametrize("scheme", ["kfold", "loocv"])
@pytest.mark.parametrize(
    ("grid_name", "class_count"),
    [case for case in product(GRIDS, (0, 3)) if case != ("self-trained linear", 0)],
)
def test_results_are_bitwise_independent_of_the_thread_count(grid_name, scheme, class_count):
    case = ConformanceCase(grid_name, scheme, "default", class_count)
    single_threaded, multi_threaded = (
        case.predict_with_shortcuts(case.rows, case.fold_indices, bool(class_count), thread_count)
        for thread_count in (1, 3)
    )
    np.testing.assert_equal(multi_threaded, single_threaded)
