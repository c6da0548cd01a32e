"""Model and range files that were edited, moved between systems or corrupted."""

import gzip
import random
import re
from pathlib import Path

import pytest

from hpcval.engine.errors import InputError

MODEL = """svm_type c_svc
kernel_type polynomial
degree 2
gamma 0.5
coef0 1
nr_class 3
total_sv 4
rho 0.25 -0.5 0.125
label 7 -2 3
probA -1 -2 -3
probB 0.1 0 -0.1
nr_sv 2 1 1
SV
0.5 0 1:1 3:-0.5
0.5 1 2:0.25
-1 0.75
-1 -0.75 1:-1 2:2
"""
RANGES = "y\n0 1\n-2 7\nx\n-1 1\n1 0 2.5\n3 -4 4\n"
COMMANDS = {MODEL: "predict -b 1 test file out", RANGES: "scale -r file test"}


@pytest.fixture
def run_with_file(run_hpcval):
    """Run the command that reads a file like `template` on `content`, and return all its output."""
    Path("test").write_text("7 1:1 3:1\n-2 2:-1\n3 1:-2 2:1\n")

    def run_with_file(template, content):
        Path("file").write_bytes(content)
        Path("out").write_text("")
        return run_hpcval(COMMANDS[template]).stdout + Path("out").read_text()

    return run_with_file


@pytest.mark.parametrize("template", COMMANDS, ids=["model", "ranges"])
def test_whitespace_encoding_and_compression_do_not_change_the_output(run_with_file, template):
    original = template.encode()
    variants = [original.replace(b"\n", line_ending) for line_ending in (b"\r\n", b"\r", b" \n\n", b"\n  ")]
    variants += [
        b"\xef\xbb\xbf" + original,
        original.rstrip(),
        original.replace(b" ", b"\t "),
        gzip.compress(original),
    ]
    assert {run_with_file(template, variant) for variant in variants} == {run_with_file(template, original)}


@pytest.mark.parametrize(
    ("template", "old", "new", "message"),
    [
        (MODEL, "-1 -0.75 1:-1 2:2\n", "", "has 3 support vectors, but total_sv is 4"),
        (MODEL, "0.5 1 2:", "0.5 2:", "line 15: a coefficient is missing"),
        (MODEL, "2:0.25", "2:0,25", "line 15: '2:0,25'"),
        (MODEL, "gamma 0.5\n", "", "lacks gamma"),
        (MODEL, "gamma 0.5", "gamma nan", "line 4, gamma: 'nan' is not a finite number"),
        (MODEL, " 0.125", "", "line 8, rho: expected 3 numbers, got 2"),
        (MODEL, "nr_sv 2", "nr_sv 3", "the sum is 5, but total_sv is 4"),
        (MODEL, "nr_class 3", "nr_class 2000000000", "line 6, nr_class"),
        (MODEL, "polynomial", "precomputed", "serial number"),
        (MODEL, "SV\n0.5 0", "0.5 0", "line 13: '0.5' is not a key"),
        (RANGES, "x\n", "", "line 4: '-1 1' is not 'x'"),
        (RANGES, "3 -4 4", "3 -4", "line 7: expected 3 numbers, got 2"),
        (RANGES, "3 -4 4", "1 -4 4", "line 7: the index 1 is not valid"),
        (RANGES, "2.5", "2,5", "line 6: '2,5' is not a finite number"),
    ],
    ids=lambda value: value[:12],
)
def test_errors_locate_the_corruption(run_with_file, template, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run_with_file(template, template.replace(old, new).encode())


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("template", COMMANDS, ids=["model", "ranges"])
def test_random_corruption_gives_finite_output_or_an_input_error(run_with_file, template):
    rng, rejected_count = random.Random(0), 0
    replacements = [
        "",
        "\n",
        "0",
        "1",
        "-1",
        "1e308",
        "1e-320",
        "2147483648",
        "x",
        "#",
        ":",
        "0:1",
        "\xff",
        "nu_svr",
    ]
    for _ in range(300):
        tokens = re.split(r"(\s)", template)
        for _ in range(rng.choice([1, 1, 2])):
            tokens[rng.randrange(len(tokens))] = rng.choice(replacements + tokens[:20])
        try:
            assert not re.search("inf|nan", run_with_file(template, "".join(tokens).encode("latin-1")))
        except InputError:
            rejected_count += 1
    assert 0 < rejected_count < 300
