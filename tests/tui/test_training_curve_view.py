"""The Epochs view of a candidate without a training curve."""

from types import SimpleNamespace

import pytest

from hpcval.tui.views.registry import ViewRequest, build_training_curve_view
from tests.runs import run_batch, write_run


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("class_weight = 'balanced'", "needs early_stopping = true"), ("bags = 2", "`bags` records none")],
)
def test_message_names_the_setting_that_prevents_a_curve(tmp_path, setting, expected):
    text = f"[validation]\nfolds = 2\n[[model]]\nfamily = 'mlp'\nepochs = 1\n{setting}"
    snapshot = SimpleNamespace(results=run_batch(write_run(tmp_path, text)))
    content = build_training_curve_view(ViewRequest(snapshot, 0, "", True, 0, 80))
    assert expected in content.renderer(80, 20).plain
