"""`hpcval export`: write the selected model, or its out-of-fold predictions, outside the store."""

from pathlib import Path

import numpy as np

from hpcval.batch.common.csv_cells import format_label_cell, join_columns
from hpcval.batch.common.output_files import check_outputs, open_output
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.results.model_files import check_model_path, write_model_file
from hpcval.batch.results.oof_table import build_oof_columns
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.class_scores import load_or_compute_oof_scores
from hpcval.batch.runner.prediction import MAP_SUFFIXES, NON_TEXT_SUFFIX
from hpcval.batch.runner.refit import load_or_fit_final_model
from hpcval.engine.errors import InputError

CHUNK_ROW_COUNT = 2**14


def export_run(
    results: Results, pool: Pool, model_path: Path | None, table_path: Path | None, include_rows: bool
) -> list[str]:
    """Write the files that have a path. Return the notes of `write_model_file`."""
    run, notes = results.plan.run, []
    check_outputs(filter(None, (model_path, table_path)), (run.path, *run.input_paths))
    if table_path and (NON_TEXT_SUFFIX.fullmatch(table_path.suffix) or table_path.suffix in MAP_SUFFIXES):
        raise InputError(f"{table_path}: the predictions are written as CSV; name it {table_path.stem}.csv")
    if model_path:
        check_model_path(model_path)
        notes = write_model_file(model_path, load_or_fit_final_model(results, pool), include_rows)
    if table_path:
        _write_oof_table(table_path, results, pool)
    return notes


def _write_oof_table(path: Path, results: Results, pool: Pool) -> None:
    label_cells = np.array([*map(format_label_cell, results.plan.training_data.rows.classes)], object)
    names, columns = zip(
        *build_oof_columns(results, load_or_compute_oof_scores(results, pool), label_cells), strict=True
    )
    with open_output(path) as output_path, output_path.open("w", encoding="utf-8") as file:
        file.write(join_columns([format_label_cell(name)] for name in names))
        for start in range(0, len(columns[0]), CHUNK_ROW_COUNT):
            file.write(join_columns(list(column[start : start + CHUNK_ROW_COUNT]) for column in columns))
