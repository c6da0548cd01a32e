"""The test-set log: one record for every evaluation on a test set. Removing a run does not remove them."""

import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from hpcval.batch.experiment.test_split import TestSplit
from hpcval.batch.store import hdf5, layout
from hpcval.engine.rows import Array
from hpcval.engine.statistics.intervals import Interval


class PairedStatistics(NamedTuple):
    """A model of a benchmark against each model that was evaluated with it on the same test rows."""

    model_keys: list[str]
    metric_names: list[str]
    unit_name: str
    unit_count: int
    """The number of independent units, such as rows or blocks."""
    values: Array
    """A row for each of `model_keys`: McNemar's p-value, the rows that only this model classifies correctly,
    those that only the other does, and the standard error of the difference in each of `metric_names`."""

    def get_values(self, model_key: str, metric_name: str) -> list[float]:
        """Return the first three `values` and the standard error, which is NaN for an unknown metric."""
        p_value, first_only, second_only, *errors = self.values[self.model_keys.index(model_key)].tolist()
        standard_error = dict(zip(self.metric_names, errors, strict=True)).get(metric_name, math.nan)
        return [p_value, first_only, second_only, standard_error]


@dataclass(frozen=True, eq=False)
class TestEvaluation:
    time: str
    user: str
    run_name: str
    model_key: str
    candidate_record: dict[str, Any]
    test_key: str
    source_keys: list[str]
    rows_key: str
    """With the two fields above, the keys of the `TestSplit`."""
    draw: int
    row_count: int
    scores: dict[str, float | None]
    """By metric name, for every metric that the model's predictions support; None where undefined."""
    classes: list[str]
    confusion_matrix: Array | None
    intervals: dict[str, Interval] = field(default_factory=dict)
    """By metric name; NaN where there are too few independent units. Empty in entries of older versions."""
    damaged_path: Path | None = None
    """The entry's file if it is damaged. The other fields are then placeholders."""
    paired: PairedStatistics | None = None
    log_name: str = ""
    """The name of the entry's file, once it is read. The evaluations of a benchmark share one."""

    @classmethod
    def from_damaged_file(cls, path: Path, test_split: TestSplit) -> TestEvaluation:
        """Return an entry that assumes the worst: another model was evaluated on exactly these test rows."""
        nanoseconds = path.stem.partition("-")[0]
        time = datetime.fromtimestamp(int(nanoseconds[:-9] or 0), UTC) if nanoseconds.isdecimal() else None
        return cls(
            time=time.isoformat() if time else "?",
            user="?",
            run_name="?",
            model_key=path.stem,
            candidate_record={},
            test_key=test_split.key,
            source_keys=list(test_split.source_keys),
            rows_key=test_split.rows_key,
            draw=0,
            row_count=0,
            scores={},
            classes=[],
            confusion_matrix=None,
            damaged_path=path,
        )

    def to_record(self) -> hdf5.Record:
        metadata = {
            "time": self.time,
            "user": self.user,
            "run": self.run_name,
            "model": self.model_key,
            "candidate": self.candidate_record,
            "test": self.test_key,
            "sources": self.source_keys,
            "drawn": self.rows_key,
            "draw": self.draw,
            "rows": self.row_count,
            "figures": self.scores,
            "classes": self.classes,
            "intervals": {
                name: None if math.isnan(interval.low) else list(interval)
                for name, interval in self.intervals.items()
            },
        }
        arrays = {} if self.confusion_matrix is None else {"confusion": self.confusion_matrix}
        if paired := self.paired:
            metadata["paired"] = {
                "models": paired.model_keys,
                "metrics": paired.metric_names,
                "unit": paired.unit_name,
                "units": paired.unit_count,
            }
            arrays["paired"] = paired.values
        return hdf5.Record(metadata, arrays)

    @classmethod
    def from_record(cls, record: hdf5.Record) -> TestEvaluation:
        metadata, arrays = record
        paired = metadata.get("paired")
        return cls(
            time=metadata["time"],
            user=metadata["user"],
            run_name=metadata["run"],
            model_key=metadata["model"],
            candidate_record=metadata["candidate"],
            test_key=metadata["test"],
            source_keys=metadata["sources"],
            rows_key=metadata["drawn"],
            draw=metadata["draw"],
            row_count=metadata["rows"],
            scores=metadata["figures"],
            classes=metadata["classes"],
            confusion_matrix=arrays.get("confusion"),
            intervals={
                name: Interval(*bounds or ()) for name, bounds in metadata.get("intervals", {}).items()
            },
            paired=paired
            and PairedStatistics(
                paired["models"], paired["metrics"], paired["unit"], paired["units"], arrays["paired"]
            ),
        )


def append_to_test_log(store: Path, *evaluations: TestEvaluation) -> None:
    """Add one file. Its name tells which test sets it concerns, even if its content is damaged."""
    source_keys = list(dict.fromkeys(key for evaluation in evaluations for key in evaluation.source_keys))
    records = [evaluation.to_record() for evaluation in evaluations]
    metadata, arrays = records[0]
    if len(records) > 1:
        metadata = {"entries": [record.metadata for record in records]}
        arrays = {
            f"{name}{index}": array
            for index, record in enumerate(records)
            for name, array in record.arrays.items()
        }
    hdf5.write_record(
        layout.make_timestamped_path(layout.get_test_log_directory(store), source_keys), metadata, arrays
    )


def read_test_log(store: Path, *test_splits: TestSplit) -> list[TestEvaluation]:
    """Return, oldest first, any run's evaluations on `test_splits` or on other draws from their sources."""
    source_keys, entries = {key for split in test_splits for key in split.source_keys}, []
    for path in hdf5.list_records(layout.get_test_log_directory(store)):
        if layout.may_have_key(path, list(source_keys)):
            try:
                evaluations = list(map(TestEvaluation.from_record, _split_record(hdf5.read_record(path))))
            except hdf5.DamagedFileError:
                evaluations = [TestEvaluation.from_damaged_file(path, test_splits[0])]
            entries += [replace(evaluation, log_name=path.name) for evaluation in evaluations]
    return [entry for entry in entries if not source_keys.isdisjoint(entry.source_keys)]


def _split_record(record: hdf5.Record) -> list[hdf5.Record]:
    """Return the record of each evaluation in a file of the log."""
    if "entries" not in record.metadata:
        return [record]
    return [
        hdf5.Record(
            metadata,
            {
                name: record.arrays[f"{name}{index}"]
                for name in ("confusion", "paired")
                if f"{name}{index}" in record.arrays
            },
        )
        for index, metadata in enumerate(record.metadata["entries"])
    ]
