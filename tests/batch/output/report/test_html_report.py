"""The HTML report: escaping of user-supplied text, and masking of a scene's test labels."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from hpcval.batch.output.report.html_report import write_report
from hpcval.batch.planner.plan_builder import load_plan
from hpcval.batch.results.run_results import Results, load_results
from tests.batch.output.helpers import LINEAR, SPECIAL_STRINGS, TEST_SECTION, ParsedHtml
from tests.command_line import invoke_hpcval


@pytest.mark.parametrize(
    "formats", [["png"], pytest.param(["pdf", "png"], marks=pytest.mark.slow)], ids="+".join
)
def test_special_characters_are_escaped_in_terminal_report_and_plots(evaluate_table, hpcval, formats):
    rng = np.random.default_rng(0)
    y = np.arange(120) % len(SPECIAL_STRINGS)
    columns = {
        "<i>$a$": y + rng.normal(size=120) / 100,
        "b": rng.normal(size=120),
        "y": np.array(SPECIAL_STRINGS)[y],
    }
    sections = f"{TEST_SECTION}{LINEAR}lambda = [0.01, 0.1]\n# </pre><u>"
    results: Results = evaluate_table(columns, sections, name="<s>&")
    path = results.plan.run.path
    for command in (["test"], ["results", "--coefficients"]):
        output = hpcval(*command, path, env={"PYTHONIOENCODING": "ascii"}).stdout
        assert output.replace("\n", "").isprintable()
        assert all(label in output for label in SPECIAL_STRINGS[:4])
    process = hpcval("report", path, *(f"--plots={name}" for name in formats))
    report_path, *plot_paths = (path.parent / name for name in process.stdout.splitlines())
    page = ParsedHtml(report_path.read_text())
    printable_labels = {*SPECIAL_STRINGS[:4], SPECIAL_STRINGS[5]}
    assert process.stderr == ""
    assert not page.tags & {"i", "s", "u", "script", "link"}
    assert all(text in page.text for text in (*printable_labels, "<i>$a$", "<s>&", "</pre><u>"))
    assert page.text.replace("\n", "").isprintable()
    assert all(url.startswith("data:image/") for url in page.urls)
    svg_texts = {text for svg in page.decode_images("svg") for text in ElementTree.fromstring(svg).itertext()}
    assert svg_texts >= printable_labels
    assert any(text.startswith("<i>$a$ for ") for text in svg_texts)
    signatures = [plot_path.read_bytes()[1:4].decode().lower() for plot_path in plot_paths]
    assert sorted(signatures) == sorted(formats * 7)


def test_scene_test_labels_are_masked_until_test_evaluation(tmp_path):
    from scipy.io import savemat

    labels = 1 + np.arange(30)[:, None] // 5 % 3 + np.zeros(30, int)
    cube = labels[..., None] + np.random.default_rng(0).normal(size=(30, 30, 4))
    savemat(tmp_path / "cube.mat", {"cube": cube})
    savemat(tmp_path / "truth.mat", {"truth": labels})
    path = tmp_path / "scene.toml"
    path.write_text(
        f'[data]\npath = "cube.mat"\nlabels = "truth.mat"\n{TEST_SECTION}[validation]\nfolds = 3\n{LINEAR}'
    )

    def render_report_after(command):
        invoke_hpcval(command, path)
        results = load_results(load_plan(path, save=False))
        return ParsedHtml(write_report(results, tmp_path / "page.html")[0].read_text())

    before, after = render_report_after("batch"), render_report_after("test")
    assert "pixels with 4 features" in after.text
    for page, hidden_count in ((before, 1), (after, 0)):
        figures = [image.decode() for image in page.decode_images("svg+xml") if b" pixels<" in image]
        titles = [re.search(">(Ground truth|Predicted map|Folds)<", figure)[1] for figure in figures]
        assert titles == ["Ground truth", "Predicted map", "Folds"]
        assert sum("test (hidden)" in figure for figure in figures) == hidden_count
