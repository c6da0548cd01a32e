"""Small benchmarks, with labels that look like markup."""

from tests.runs import make_blobs, write_libsvm

DATASET_LABELS = ["[b]a&b_1", "=日本 50%"]
METHOD_LABELS = ["SVM $x^2$ [red]", "constant"]
DATASETS = "".join(
    f'[[dataset]]\nlabel = "{label}"\npath = "data{index}"\n' for index, label in enumerate(DATASET_LABELS)
)
PROTOCOL = "[test]\nfraction = 0.3\nrepeats = 2\n[validation]\nfolds = 3\n"
METHODS = f'[[model]]\nlabel = "{METHOD_LABELS[0]}"\nfamily = "svm"\nC = [0.1, 10]\n'
METHODS += '[[model]]\nfamily = "constant"\n'


def write_benchmark(directory, text=DATASETS + PROTOCOL + METHODS):
    directory.mkdir(exist_ok=True)
    for index in range(2):
        write_libsvm(directory / f"data{index}", *make_blobs(90, seed=index, spread=0.7))
    path = directory / "paper.toml"
    path.write_text(text, encoding="utf-8")
    return path
