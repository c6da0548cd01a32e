"""`Model`: a final model that predicts arrays, data frames and files."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from hpcval.batch.config.sections import ResourcesSection
from hpcval.batch.data.prediction_input import build_prediction_matrix, is_cube
from hpcval.batch.parallel.launch import open_thread_pool
from hpcval.batch.parallel.pool import Pool
from hpcval.batch.results.final_models import FinalModel
from hpcval.batch.results.model_files import read_model_file
from hpcval.batch.results.run_results import Results
from hpcval.batch.runner.map_request import MapRequest
from hpcval.batch.runner.prediction import check_probabilities, get_input_schema, predict_chunks, predict_file
from hpcval.engine.rows import Array, dense, parse_labels

PathLike = str | os.PathLike[str]


class Model:
    """A fitted model with its preprocessing."""

    def __init__(
        self,
        final_model: FinalModel,
        labels: Array | None,
        resources: ResourcesSection,
        results: Results | None = None,
    ) -> None:
        """`results` is the model's run, unless the model was exported."""
        self._final_model, self._resources, self._results = final_model, resources, results
        self.classes = parse_labels(final_model.classes) if labels is None else labels
        """The labels, in the order of the columns of `predict_proba`; empty for regression."""

    def __repr__(self) -> str:
        return f"<hpcval.Model {self._final_model.candidate.label} {self.params}>"

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The columns that a data frame must have, in the order that an array must have."""
        return self._final_model.schema.feature_names

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._final_model.params)

    def predict(self, x: Any, *, force: bool = False) -> Array:
        """Return the predictions for `x`: an array, a sparse matrix or a data frame.

        A scene's model also takes a cube of shape (height, width, band_count), and returns a map in which
        no-data pixels are masked. Unless `force`, raise InputError if the values of `x` do not resemble the
        training data.
        """
        return self._predict_matrix(x, force, with_probabilities=False)

    def predict_proba(self, x: Any, *, force: bool = False) -> Array:
        """Like `predict`, but return probabilities, with a last axis in the order of `classes`."""
        check_probabilities(self._final_model.candidate, self._final_model.classes)
        return self._predict_matrix(x, force, with_probabilities=True)

    def predict_file(
        self,
        path: PathLike | Sequence[PathLike],
        output: PathLike | None = None,
        *,
        probabilities: bool = False,
        force: bool = False,
        uncertainty: PathLike | None = None,
        applicability: PathLike | None = None,
        areas: PathLike | None = None,
        figure: PathLike | None = None,
    ) -> None:
        """Predict the rows or the scene at `path`, which may be a list or a glob of band files.

        The other arguments are the options of `hpcval predict`.
        """
        paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
        request = MapRequest(
            *(Path(name) if name else None for name in (uncertainty, applicability, areas, figure))
        )
        outputs, results = [Path(output)] if output else [], self._results
        inputs = [results.plan.run.path, *results.plan.run.input_paths] if results else []
        with self._open_pool() as pool:
            sheet = predict_file(
                self._final_model, paths, outputs, inputs, pool, force, probabilities, request, results
            )
        if sheet and request.figure:
            from hpcval.batch.output.report.figure_files import save_figure
            from hpcval.batch.output.report.map_figures import draw_map_sheet

            save_figure(draw_map_sheet(sheet), request.figure)

    def _open_pool(self) -> AbstractContextManager[Pool]:
        return open_thread_pool(self._resources.threads, self._resources.memory)

    def _predict_matrix(self, x: Any, force: bool, with_probabilities: bool) -> Array:
        final_model, schema = self._final_model, get_input_schema(self._final_model, force)
        features = build_prediction_matrix(x, schema, final_model.candidate.preprocess, final_model.image_pca)
        with self._open_pool() as pool:
            (prediction,) = predict_chunks(final_model, [features], pool, with_probabilities)
        result = self.classes[prediction.values] if final_model.classes else prediction.values
        if prediction.scores is not None:
            result = prediction.scores
        if not is_cube(x, schema):
            return result
        masked = np.ma.masked_array(result, mask=False)
        masked[np.isnan(dense(features)).all(axis=1)] = np.ma.masked
        return masked.reshape(*x.shape[:2], *result.shape[1:])


def load_model(path: PathLike, trust: Iterable[str] = ()) -> Model:
    """Load a file of `hpcval export --model`. `trust` names the packages whose code the model may run."""
    final_model, labels = read_model_file(Path(path), [trust] if isinstance(trust, str) else trust)
    return Model(final_model, None if labels is None else np.array(labels), ResourcesSection())
