"""The screen that `hpcval batch` ends with."""

import os

from hpcval.batch.common.log import redirect_library_output
from hpcval.batch.output.terminal.batch_summary import format_batch_summary
from tests.runs import SVM_GRID, run_batch, write_run


def test_summary_fits_one_screen_and_gives_the_best_of_each_model(tmp_path):
    models = (
        '\nlabel = "RBF SVM"\n[[model]]\nfamily = "linear"\npenalty = "l2"\n[[model]]\nfamily = "constant"'
    )
    results = run_batch(write_run(tmp_path, "[validation]\nfolds = 3" + SVM_GRID + models))
    lines = format_batch_summary(results).splitlines()
    assert len(results.plan.candidates) > 100 and len(lines) < 40
    first_index = lines.index("The best candidate of each model:") + 2
    rows = [line for line in lines[first_index : lines.index("The best overall:")] if "%" in line]
    for row, label, indices in zip(
        rows, ["RBF SVM", "linear", "constant"], results.plan.candidate_indices_by_model, strict=True
    ):
        assert label in row and f"{results.table.validation[indices].min():.2%}" in row


def test_python_and_native_output_of_libraries_goes_to_standard_error(capfd):
    with redirect_library_output():
        print("python")
        os.write(1, b"native\n")
    print("result")
    assert capfd.readouterr() == ("result\n", "python\nnative\n")
