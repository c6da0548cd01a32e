import numpy as np
import pytest

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data.loading import load_dataset, load_test_dataset
from hpcval.batch.data.prediction_input import read_prediction_chunks
from hpcval.batch.data.scenes.profiles import load_image_pca
from hpcval.engine.rows import dense


class Workspace:
    """A directory with a store. Each method first writes `content`, if given, to the file that it names."""

    def __init__(self, directory):
        self.directory, self.store = directory, directory / "store"

    def write_file(self, name, content=None):
        if content is not None:
            (self.directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.directory / name

    def load_training(self, content=None, path="train", task_hint=None, **keys):
        if content is not None:
            self.write_file(path, content)
        return load_dataset(DataSection(path=path, **keys), self.directory, self.store, task_hint)

    def load_test(self, dataset, content=None, path="test", labels=None):
        if path:
            self.write_file(path, content)
        return load_test_dataset(dataset, dataset.schema.section, self.directory, self.store, path, labels)

    def read_features(self, dataset, content=None, path="new", params=None, on_note=None):
        """Return the features of a file to predict, as one dense matrix."""
        file_path = self.write_file(path, content)
        image_pca = load_image_pca(dataset.schema, params or {}, self.store)
        chunks = read_prediction_chunks(file_path, dataset.schema, params or {}, image_pca, on_note)
        return np.vstack([dense(chunk) for chunk in chunks])


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
