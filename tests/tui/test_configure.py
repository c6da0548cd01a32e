"""The Configure page writes edits to the run file and leaves the rest of the file unchanged."""

import re
import tomllib

import pytest

from hpcval.batch.config.editor import RunFileEditor
from hpcval.batch.config.run_file import RunConfig, parse_run
from hpcval.batch.config.section_validation import get_subsections
from hpcval.engine.families.registry import BUILT_IN_FAMILIES, get_family
from hpcval.tui.forms.fields import build_default_model_table, iter_run_fields
from hpcval.tui.forms.value_syntax import format_field_text, parse_field_text
from tests.tui.driver import RUN_FILE_TEXT, move_to_row, press_keys, type_text


async def test_validation_error_appears_beside_its_field_during_typing(open_app, new_run):
    async with open_app(new_run) as pilot:
        assert "6 candidates, 24 fits" in await press_keys(pilot, "enter")
        await move_to_row(pilot, "folds")
        assert re.search(r"folds +1 +! 1 is not valid", await press_keys(pilot, "1"))
        screen = await press_keys(pilot, "0")
        assert "6 candidates, 60 fits" in screen and "!" not in screen
        assert "24 fits" in await press_keys(pilot, "escape")
        await type_text(pilot, "500")
        assert re.search(r"(Validation|folds) .*! ", await press_keys(pilot, "enter"))
        await press_keys(pilot, "u", "6", "enter", "w")
    assert (new_run / "flowers.toml").read_text() == RUN_FILE_TEXT.replace("folds = 4", "folds = 6")
    assert sorted(path.name for path in new_run.iterdir()) == ["flowers.csv", "flowers.toml"]


async def test_changing_the_scheme_stashes_and_restores_inactive_keys(open_app, new_run):
    async with open_app(new_run) as pilot:
        await press_keys(pilot, "f4")
        await move_to_row(pilot, "scheme")
        assert "6 candidates, 432 fits" in await press_keys(pilot, "right", "right", "w")
        text = (new_run / "flowers.toml").read_text()
        assert tomllib.loads(text)["validation"] == {"scheme": "loocv"} and "# few, to be quick" in text
        assert "Stratified 4-fold" in await press_keys(pilot, "left", "left")


async def test_add_model_select_multiple_choices_and_remove_model(open_app, new_run):
    async with open_app(new_run) as pilot:
        assert "116 candidates" in await press_keys(pilot, "f4", "a", "enter")
        await move_to_row(pilot, "kernel")
        assert "127 candidates" in await press_keys(pilot, "enter", "space", "home", "space", "enter")
        assert "121 candidates" in await press_keys(pilot, "m", "x", "w")
    (model,) = tomllib.loads((new_run / "flowers.toml").read_text())["model"]
    assert model == build_default_model_table("svm") | {"kernel": ["linear", "rbf"]}


async def test_draft_is_restored_and_overwriting_external_changes_needs_confirmation(open_app, new_run):
    path = new_run / "flowers.toml"
    async with open_app(new_run) as pilot:
        await press_keys(pilot, "f4")
        await move_to_row(pilot, "folds")
        await press_keys(pilot, "7")
    assert path.read_text() == RUN_FILE_TEXT
    path.write_text(RUN_FILE_TEXT + "# from elsewhere\n")
    async with open_app(new_run) as pilot:
        screen = await press_keys(pilot, "f4")
        assert "(unsaved)" in screen and "42 fits" in screen
        assert "Overwrite it?" in await press_keys(pilot, "w")
        await press_keys(pilot, "n")
        assert "from elsewhere" in path.read_text()
        screen = await press_keys(pilot, "U", "y")
        assert "(unsaved)" not in screen and "24 fits" in screen


async def test_invalid_toml_opens_in_text_mode_and_can_be_fixed(open_app, new_run):
    (new_run / "flowers.toml").write_text("x" + RUN_FILE_TEXT)
    async with open_app(new_run) as pilot:
        assert "is not valid TOML" in await press_keys(pilot, "enter")
        assert re.search(r"target +kind", await press_keys(pilot, "delete", "escape", "w"))
    assert (new_run / "flowers.toml").read_text() == RUN_FILE_TEXT


async def test_unknown_key_shows_an_error_and_can_be_deleted(open_app, new_run):
    (new_run / "flowers.toml").write_text(RUN_FILE_TEXT + "lamda = 3\n")
    async with open_app(new_run) as pilot:
        assert re.search(
            r"▸ +lamda +3 +! is not a known key", await press_keys(pilot, "f4", "exclamation_mark")
        )
        assert "24 fits" in await press_keys(pilot, "delete")


@pytest.mark.parametrize(
    "table",
    [
        '[[model]]\nfamily = "sklearn"\nestimator = "marking.Model"',
        '[[model]]\nfamily = "cnn"\nmodule = "marking:Model"',
        '[select]\nmetric = "marking:score"',
    ],
    ids=["estimator", "module", "metric"],
)
async def test_opening_a_run_does_not_import_its_code(open_app, new_run, monkeypatch, table):
    (new_run / "marking.py").write_text("open(__file__ + '.imported', 'w')")
    monkeypatch.setenv("PYTHONPATH", str(new_run))
    (new_run / "flowers.toml").write_text(RUN_FILE_TEXT + table)
    async with open_app(new_run, with_timing=True) as pilot:
        assert "very roughly" in await press_keys(pilot, "f4")
        await pilot.app.workers.wait_for_complete()
    assert not (new_run / "marking.py.imported").exists()


def test_every_declared_key_has_a_field():
    content = {"model": [{"family": name} for name in BUILT_IN_FAMILIES]}
    keys = {field.key for field in iter_run_fields(content, None)}
    for table, section in get_subsections(RunConfig).items():
        assert {(table, name) for name in section.model_fields} <= keys
    for model_index, family in enumerate(BUILT_IN_FAMILIES):
        assert {("model", model_index, setting.name) for setting in get_family(family).settings} <= keys


@pytest.mark.parametrize("family", BUILT_IN_FAMILIES)
def test_default_model_table_is_valid(family, tmp_path):
    text = RunFileEditor(tmp_path, RUN_FILE_TEXT, "").add_model(build_default_model_table(family)).text
    assert parse_run(text, tmp_path).search_spaces[1].size >= 1


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("log2 -5 15 2", "value", {"log2": [-5, 15, 2]}),
        ("log10 -4, 2, .5", "value", {"log10": [-4, 2, 0.5]}),
        ("{ log2 = [1, 2, 1] }", "value", {"log2": [1, 2, 1]}),
        ("1e-3, .1, auto", "value", [0.001, 0.1, "auto"]),
        ("linear, rbf", "value", ["linear", "rbf"]),
        ("true", "value", True),
        ("age", "list", ["age"]),
        ('"a, b", c', "list", ["a, b", "c"]),
        ("2024", "text", "2024"),
        ("00:30:00", "text", "00:30:00"),
        ("-1", "name", -1),
        ("price, $", "name", "price, $"),
        ("[red]", "name", "[red]"),
        ("7 # 8", "value", "7 # 8"),
        ("  ", "value", None),
    ],
)
def test_parse_field_text(text, kind, expected):
    assert repr(parse_field_text(text, kind)) == repr(expected)


@pytest.mark.parametrize("kind", ["text", "name", "list", "value"])
def test_format_and_parse_round_trip(kind):
    texts = ["a", "1", " a ", "a, b", '"', "", "\t", "é", "[x]", "true", "log2 1 2 3"]
    values = {
        "text": texts,
        "name": [*texts, 3, -1],
        "list": [texts, [1], [], [[1, 2]], {"0": "water"}],
        "value": [*texts, texts, 1, 1.0, 1e-30, False, [1], [[4, 4]], {"log2": [1, 2, 1]}, {"a b": 5}, {}],
    }
    for value in values[kind]:
        assert repr(parse_field_text(format_field_text(value, kind), kind)) == repr(value)


@pytest.mark.parametrize(("is_tuned", "expected_default"), [(False, 32), (True, None)])
def test_a_tuned_table_shows_no_fixed_defaults(is_tuned, expected_default):
    fields = iter_run_fields({"model": [{"family": "cnn", "tune": is_tuned}]}, "classification")
    assert [field.default for field in fields if field.label == "channels"] == [expected_default]
