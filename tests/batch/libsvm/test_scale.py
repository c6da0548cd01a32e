import re
from pathlib import Path

import numpy as np
import pytest

from hpcval.batch.libsvm import scale, text_io
from hpcval.engine.errors import InputError


@pytest.mark.parametrize("seed", range(12))
def test_output_and_ranges_match_svm_scale_byte_for_byte(
    run_hpcval, run_libsvm, write_rows, monkeypatch, seed
):
    for module in (scale, text_io):
        monkeypatch.setattr(module, "CHUNK_VALUE_COUNT", 10 ** (1 + seed % 3))
    rng = np.random.default_rng(seed)
    for name in ("train", "test"):
        row_count, feature_count = rng.integers(2, 40), rng.integers(3, 12)
        x = rng.normal(size=(row_count, feature_count)).round(seed % 4) * 10.0 ** rng.integers(
            -8, 8, feature_count
        )
        x[rng.random(x.shape) < rng.random(feature_count)] = 0
        x[:, 1] = 3
        write_rows(name, x, rng.normal(size=row_count))
    flags = ["", "-l 0", "-l -3.5 -u -1 -y -2 2", "-u 255 -y 0 1"][seed % 4]
    assert run_hpcval(f"scale {flags} -s actual train").stdout == run_libsvm(
        f"scale {flags} -s expected train"
    )
    assert Path("actual").read_text() == Path("expected").read_text()
    for flags in ("", "-l 5 -u 6 -y 3 4"):
        assert run_hpcval(f"scale {flags} -r expected test").stdout == run_libsvm(
            f"scale {flags} -r actual test"
        )


def test_index_0_is_scaled_like_any_other_feature(run_hpcval):
    Path("data").write_text("1 0:4 1:1\n2 1:1\n3 0:1 1:1\n")
    assert run_hpcval("scale -s range data").stdout == "1 0:1 \n2 0:-1 \n3 0:-0.5 \n"
    assert run_hpcval("scale -r range data").stdout == "1 0:1 \n2 0:-1 \n3 0:-0.5 \n"


def test_warnings(run_hpcval):
    Path("train").write_text("1 1:1\n2 2:1\n")
    Path("test").write_text("1 1:1 5:2\n")
    assert "-l 0 preserves the zeros" in run_hpcval("scale train").stderr
    assert run_hpcval("scale -l 0 -s range train").stderr == ""
    assert "scaled to 0: 5" in run_hpcval("scale -r range test").stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-l 1 -u 1", "not below"),
        ("-y 2 1", "not below"),
        ("-s a -r b", "together"),
        ("-s data", "overwritten"),
    ],
)
def test_invalid_input_is_rejected(run_hpcval, flags, message):
    Path("data").write_text("1 1:1\n2 1:2\n")
    with pytest.raises(InputError, match=re.escape(message)):
        run_hpcval(f"scale {flags} data")
