"""The built-in example: scikit-learn's copy of the handwritten digits dataset."""

from pathlib import Path

import numpy as np

from hpcval.engine.errors import InputError

EXAMPLE_RUN_FILE = """\
# Model selection for handwritten digit classification: 1,797 images of 8 x 8 pixels.
# Data: E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits, UCI Machine Learning
# Repository; the copy that comes with scikit-learn.

[data]
path = "digits.csv"
target = "digit"

[test]
fraction = 0.2  # held out until `hpcval test`

[validation]
scheme = "kfold"
folds = 5

[[model]]
family = "svm"
C = { log2 = [-3, 7, 2] }
gamma = { log2 = [-11, -1, 2] }

[[model]]
family = "linear"
lambda = { log10 = [-4, 0, 1] }
"""


def write_example(directory: Path) -> Path:
    """Write the example's data and run file to `directory`, overwriting nothing. Return the run file."""
    from sklearn.datasets import load_digits

    data_file, run_file = directory / "digits.csv", directory / "digits.toml"
    for path in (data_file, run_file):
        if path.exists():
            raise InputError(f"{path}: already exists; move it, or use an empty directory")
    digits = load_digits()
    header = ",".join([*digits.feature_names, "digit"])
    table = np.column_stack([digits.data, digits.target])
    np.savetxt(data_file, table, "%d", ",", header=header, comments="")
    run_file.write_text(EXAMPLE_RUN_FILE, encoding="utf-8")
    return run_file
