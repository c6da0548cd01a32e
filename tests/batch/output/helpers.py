"""Run-file sections, sample strings, an HTML parser and random charts for the output tests."""

import base64
from html.parser import HTMLParser

import numpy as np

from hpcval.batch.analysis.chart import Chart, Mark, Series

LINEAR = '[[model]]\nfamily = "linear"\n'
SVM_GRID = '[[model]]\nfamily = "svm"\nC = { log2 = [-5, 3, 2] }\ngamma = [0.1, 1, 30]\n'
TEST_SECTION = "[test]\nfraction = 0.3\n"
SPECIAL_STRINGS = ["<b>x</b> & y", "=1+1", r"$\frac{$ 5%_#", "[red]a|b`c`*d*", "bell\a\x1b[31m", "_été 森"]
"""HTML, a spreadsheet formula, LaTeX, Rich and Markdown markup, control characters, and non-ASCII text."""


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.urls = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text

    def decode_images(self, image_format):
        return [base64.b64decode(url.partition(",")[2]) for url in self.urls if image_format in url[:20]]


def normalize_whitespace(text):
    return " ".join(text.split())


def make_random_chart(seed):
    rng = np.random.default_rng(seed)
    point_count, scale = int(rng.choice([0, 1, 2, 7, 300])), 10.0 ** rng.integers(-9, 9)

    def sample_values():
        values, missing_mask = scale * rng.normal(size=point_count), rng.random(point_count) < 0.2
        return [None if is_missing else value for value, is_missing in zip(values, missing_mask, strict=True)]

    def make_series(name):
        error = [value and abs(value) for value in sample_values()] if rng.random() < 0.5 else None
        style = rng.choice(["line", "points", "bars"])
        return Series(name=name, x=list(range(point_count)), y=sample_values(), error=error, style=style)

    return Chart(
        title=SPECIAL_STRINGS[2],
        x_label=SPECIAL_STRINGS[3],
        y_label=SPECIAL_STRINGS[4],
        series=[make_series(name) for name in SPECIAL_STRINGS[rng.integers(6) :]],
        log_x=bool(rng.integers(2)) and point_count != 7,
        log_y=bool(rng.integers(2)),
        ticks=[*SPECIAL_STRINGS, "last"] if point_count == 7 else None,
        marks=[Mark(name="selected model", x=1)],
    )
