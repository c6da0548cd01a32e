"""Early stopping, training curves and divergence detection."""

import json
from dataclasses import replace

import numpy as np
import pytest

from hpcval.engine.context import TaskContext
from hpcval.engine.families.common.early_stopping import split_for_early_stopping
from hpcval.engine.families.registry import get_family
from hpcval.engine.splitting.folds import Fold, FoldSet
from hpcval.engine.splitting.split_table import Split, SplitTable


@pytest.mark.parametrize(
    ("family_name", "overrides", "length_name"),
    [("mlp", {"rate": 0.05}, "epochs"), ("boosting", {"rate": 0.4, "leaf_size": 3}, "rounds")],
)
@pytest.mark.parametrize("stop_on", ["loss", "error"])
def test_early_stopping_restores_the_best_epoch_and_sets_the_refit_length(
    make_rows, resolve_params, family_name, overrides, length_name, stop_on
):
    family, rows = get_family(family_name), make_rows()
    params = resolve_params(family, rows, **overrides, early_stopping=True, patience=3, stop_on=stop_on)
    model = family.fit(rows, params, TaskContext())
    best_epoch, curve = model.note["best_epoch"], model.note["curve"]
    points = zip(curve[f"validation_{stop_on}"], curve["validation_loss"], curve["epoch"], strict=True)
    assert min(points)[2] == best_epoch == curve["epoch"][-1] - 3
    refit_params = family.get_refit_params(params, [{"best_epoch": 1}, model.note, {"best_epoch": 99}])
    assert refit_params == resolve_params(family, rows, **overrides, **{length_name: best_epoch})
    fixed_length_model = family.fit(split_for_early_stopping(rows, params, 0)[0], refit_params, TaskContext())
    np.testing.assert_array_equal(
        family.predict(model, params, rows.x, TaskContext(), True).scores,
        family.predict(fixed_length_model, params, rows.x, TaskContext(), True).scores,
    )


@pytest.mark.parametrize("seed", range(5))
def test_inner_split_respects_groups_and_is_stratified(make_rows, seed):
    params = {"early_stopping": True, "inner_fraction": 0.2}
    grouped_rows = make_rows(groups=np.random.default_rng(seed).integers(100, 110, 120))
    train, validation = split_for_early_stopping(grouped_rows, params, seed)
    assert len(train) + len(validation) == 120
    assert len(set(validation.groups)) == 2
    assert not set(train.groups) & set(validation.groups)
    assert split_for_early_stopping(make_rows(), params, seed)[1].compute_class_sizes().tolist() == [8, 8, 8]


@pytest.mark.parametrize(
    ("family_name", "overrides"), [("mlp", {"epochs": 40}), ("boosting", {"rounds": 21})]
)
def test_validation_labels_affect_only_the_curve(make_rows, resolve_params, family_name, overrides):
    family, original_rows = get_family(family_name), make_rows()
    assert family.has_training_curves
    splits = SplitTable.from_splits(120, [Split(np.arange(30))])
    candidates = [resolve_params(family, original_rows, **overrides)]
    changed_y = np.concatenate([(original_rows.y[:30] + 1) % 3, original_rows.y[30:]])
    scores = []
    for rows in (original_rows, replace(original_rows, y=changed_y)):
        result = family.score_folds(
            FoldSet(rows, splits, [0], {"scale": "none"}), candidates, TaskContext(), True
        )
        error = np.mean(result.values[0, :30] != rows.y[:30])
        assert result.notes[0, 0]["curve"]["validation_error"][-1] == pytest.approx(error, abs=1e-4)
        scores.append(result.scores)
    np.testing.assert_array_equal(*scores)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize(
    ("family_name", "overrides"),
    [("mlp", {"optimizer": "sgd", "rate": 1e3}), ("boosting", {"rate": 1e3, "rounds": 30})],
)
def test_diverged_fit_is_marked_as_not_converged(
    make_rows, resolve_params, family_name, overrides, class_count
):
    family, rows = get_family(family_name), make_rows(class_count)
    result = family.score(
        Fold(rows, rows.x), [resolve_params(family, rows, **overrides)], TaskContext(), bool(class_count)
    )
    assert not result.converged.any()
    assert np.isfinite(result.values).all()
    json.dumps([*result.notes.values()], allow_nan=False)
