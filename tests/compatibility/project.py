"""The run files and synthetic data of the store fixtures."""

import shutil

import numpy as np

TABLE = 'data = { path = "table.csv", target = "kind", ignore = ["site", "weight"] }\n'
REGRESSION = 'data = { path = "table.csv", target = "height", ignore = ["site", "weight"] }\n'
GROUPED = 'data = { path = "table.csv", target = "kind", groups = "site", weights = "weight" }\n'
SPLITS = "test.fraction = 0.2\nvalidation.folds = 3\n"

FINISHED_RUNS = {
    "svm": TABLE + SPLITS + 'model = [{ family = "svm", C = [1, 10], gamma = [0.1, 1] }]',
    "probability": TABLE
    + SPLITS
    + 'select.metric = "log-loss"\nmodel = [{ family = "svm", C = [1, 10], probability = true }]',
    "svr": REGRESSION + SPLITS + 'model = [{ family = "svm", formulation = ["c", "nu"], C = [1, 10] }]',
    "sparse": """
        data.path = "sparse.libsvm"
        test.path = "sparse-test.libsvm"
        validation = { folds = 3, repeats = 2 }
        model = [{ family = "svm", kernel = "linear", C = [0.01, 1], class_weight = "balanced" }]
    """,
    "ridge": REGRESSION + SPLITS + 'model = [{ family = "linear", degree = [1, 2], lambda = [0.01, 1] }]',
    "logistic": TABLE + SPLITS + 'model = [{ family = "linear", penalty = "l1", lambda = [0.01, 1] }]',
    "mlp": TABLE
    + SPLITS
    + 'model = [{ family = "mlp", width = 4, epochs = 12, rate = 0.1, early_stopping = true, patience = 3 }]',
    "transfer": """
        data = { path = "transfer.csv", target = "kind", ignore = ["site", "weight"] }
        validation.folds = 3
        model = [{ family = "mlp", start_from = "mlp.toml", freeze = [0, 1], epochs = 5, rate = 0.1 }]
    """,
    "tree": TABLE + SPLITS + 'select.rule = "one-se"\nmodel = [{ family = "tree", depth = [1, 2] }]',
    "forest": GROUPED + SPLITS + 'model = [{ family = "forest", trees = [2, 4] }]',
    "boosting": TABLE
    + SPLITS
    + 'model = [{ family = "boosting", rounds = 5, leaf_size = 3, early_stopping = true }]',
    "constant": REGRESSION + 'validation.scheme = "holdout"\nmodel = [{ family = "constant" }]',
    "bagging": GROUPED + SPLITS + 'model = [{ family = "svm", bags = [2, 3] }]',
    "sklearn": TABLE
    + SPLITS
    + 'model = [{ family = "sklearn", estimator = "centroid_estimator.Centroid", power = [1, 2] }]',
    "pca": TABLE
    + SPLITS
    + """
        preprocess = { impute = "median", encode = "dummy", select = 3, reduce = "pca", components = [1, 2] }
        model = [{ family = "svm" }]
    """,
    "kpca": TABLE + SPLITS + 'preprocess = { reduce = "kpca", components = 2 }\nmodel = [{ family = "svm" }]',
    "nwfe": TABLE + SPLITS + 'preprocess = { reduce = "nwfe", components = 2 }\nmodel = [{ family = "svm" }]',
    "scene": """
        data = { path = "cube.npy", labels = "labels.npy", class_names = ["water", "trees", "roofs"] }
        test = { fraction = 0.25, block = 4, buffer = 1 }
        validation = { folds = 3, block = 4, buffer = 1 }
        model = [{ family = "svm", C = 10 }]
        [preprocess]
        profile = ["morphological", "self-dual"]
        profile_components = 2
        profile_area = [4, 16]
    """,
    "nested": TABLE
    + """
        validation = { folds = 3, nested = true, inner_folds = 2 }
        model = [{ family = "svm", C = [0.01, 10] }, { family = "tree", depth = 1 }]
    """,
    "race": TABLE
    + """
        validation.folds = 6
        search.race = true
        model = [{ family = "svm", C = [1, 10] }, { family = "constant" }]
    """,
    "random": "seed = 7\n"
    + TABLE
    + SPLITS
    + """
        search = { method = "random", candidates = 4 }
        model = [{ family = "svm", C = { log2 = [-5, 5, 1] }, gamma = { log2 = [-5, 1, 1] } }]
    """,
    "studies": TABLE
    + """
        validation.folds = 3
        model = [{ family = "tree", depth = [1, 2, 4] }]
        [study]
        learning_curve.points = 2
        bias_variance.repeats = 1
        capacity.label_noise = 0.1
        variability = { repeats = 3, folds = 2 }
        permutation.permutations = 3
        polynomial = { show = "bias-variance", targets = 2 }
    """,
}
SMALL_STORE_RUNS = [
    "svm",
    "ridge",
    "mlp",
    "transfer",
    "tree",
    "forest",
    "boosting",
    "sklearn",
    "scene",
    "studies",
]
"""The finished runs of the archives after format 1, which has all of FINISHED_RUNS."""
OTHER_RUNS = {
    "slurm": TABLE
    + SPLITS
    + 'slurm = { time = "00:10:00", cpus = 1, account = "lab" }\nmodel = [{ family = "svm", C = 3 }]',
    "interrupted": TABLE
    + """
        validation.scheme = "holdout"
        model = [{ family = "mlp", width = 4, epochs = 600, batch = 1 }]
    """,
}
SPARSE_COLUMN_COUNT = 30_000
"""Large enough that the matrix is stored sparse."""
TEST_EVALUATIONS = ("svm", "svm", "probability", "ridge", "sparse", "forest", "sklearn", "scene")
PREDICTION_INPUTS = {"sparse": "sparse-test.libsvm", "scene": "cube.npy"}
"""The file that each run predicts, where it is not table.csv."""

# Results are keyed by the estimator's source, so one from scikit-learn would expire with each upgrade.
ESTIMATOR_SOURCE = """\
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Centroid(ClassifierMixin, BaseEstimator):
    def __init__(self, power=2):
        self.power = power

    def fit(self, x, y):
        self.classes_ = np.unique(y)
        self.means_ = np.array([x[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict_proba(self, x):
        weights = np.exp(-np.linalg.norm(x[:, None] - self.means_, self.power, axis=2))
        return weights / weights.sum(axis=1, keepdims=True)

    def predict(self, x):
        return self.classes_[self.predict_proba(x).argmax(axis=1)]
"""


def write_table(path, rng):
    lines = ["height,girth,age,slope,site,weight,kind"]
    for index in range(48):
        label = index % 3
        height, girth, age = (rng.normal(size=3) + np.array([2, -2, 1]) * label).round(3)
        fields = [height, girth, "" if index % 11 == 5 else age, "ns"[index % 2], f"site{index // 4}"]
        lines.append(",".join(map(str, [*fields, 1 + index % 2, ("ash", "elm", "oak")[label]])))
    path.write_text("\n".join(lines) + "\n")


def write_sparse_data(path, row_count, rng):
    lines = []
    for index in range(row_count):
        columns = sorted({1 + index % 2, *rng.integers(1, SPARSE_COLUMN_COUNT, 2), SPARSE_COLUMN_COUNT})
        entries = " ".join(f"{column}:{rng.uniform(0.1, 1):.3f}" for column in columns)
        lines.append(f"{(-1, 1)[index % 2]} {entries}\n")
    path.write_text("".join(lines))


def write_scene(directory, rng):
    labels = np.tile(1 + np.arange(18) // 2 % 3, (16, 1)).astype(np.uint8)
    cube = rng.normal(100, 8, (16, 18, 4)) + labels[..., None] * np.array([20, -10, 5, 0])
    labels[0] = 0
    np.save(directory / "cube.npy", cube.astype(np.int16))
    np.save(directory / "labels.npy", labels)


def write_project(directory):
    """Create `directory` with the run files, the data and, under `inputs`, the files to predict."""
    (directory / "inputs").mkdir(parents=True)
    rng = np.random.default_rng(0)
    write_table(directory / "table.csv", rng)
    write_table(directory / "transfer.csv", rng)
    write_sparse_data(directory / "sparse.libsvm", 300, rng)
    write_sparse_data(directory / "sparse-test.libsvm", 10, rng)
    write_scene(directory, rng)
    for name in ("table.csv", *PREDICTION_INPUTS.values()):
        shutil.copy(directory / name, directory / "inputs")
    (directory / "centroid_estimator.py").write_text(ESTIMATOR_SOURCE)
    for name, text in ({name: FINISHED_RUNS[name] for name in SMALL_STORE_RUNS} | OTHER_RUNS).items():
        lines = ['store = "store"', "resources.threads = 1", *map(str.strip, text.splitlines())]
        (directory / f"{name}.toml").write_text("\n".join(filter(None, lines)) + "\n")
