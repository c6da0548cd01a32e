"""The split-variability study."""

import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, cross_val_score

from tests.batch.studies.linear_data import LINEAR_TABLE, make_linear_data


def test_holdout_and_kfold_estimates_match_sklearn(run_study, write_csv_run):
    data = make_linear_data(100, 3)
    (chart,) = run_study("variability", write_csv_run(LINEAR_TABLE, **data), "--repeats", 8)
    splitters = ShuffleSplit(8, test_size=0.2, random_state=0), RepeatedKFold(n_repeats=8, random_state=0)
    for series, splitter in zip(chart["series"].values(), splitters, strict=True):
        sklearn_scores = cross_val_score(
            LinearRegression(), *data.values(), cv=splitter, scoring="neg_mean_squared_error"
        )
        assert series["y"] == pytest.approx(-sklearn_scores.reshape(8, -1).mean(axis=1))
