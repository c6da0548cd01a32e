"""The workloads of `width`: every user-facing operation except the SVM solver, the TUI and Slurm."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.io import savemat

import hpcval
from benchmarks.workload_inputs import (
    BLOCK_ROW_COUNT,
    generate_data,
    generate_frame,
    write_arrays,
    write_categorical_csv,
    write_csv,
    write_hdf5,
    write_libsvm,
    write_regression,
    write_scene,
    write_words,
)
from benchmarks.workload_steps import (
    Call,
    Workload,
    bind_command,
    define_follow_up,
    define_run,
    prepare_import,
)

CONSTANT_TOML = 'family = "constant"'
RIDGE_TOML = 'family = "linear"\nlambda = { log10 = [-4, 1, 0.25] }'
LASSO_TOML = 'family = "linear"\npenalty = "l1"'


def generate_reader_workloads() -> Iterator[Workload]:
    for name, path, row_count, write_data in (
        ("CSV", "rows.csv", 10_000, write_csv),
        ("CSV, gzip", "rows.csv.gz", 5_000, write_csv),
        (
            "CSV, decimal commas, quoted",
            "rows.csv",
            5_000,
            partial(write_csv, sep=";", decimal=",", quoting=1),
        ),
        ("white-space table", "rows.txt", 5_000, partial(write_csv, sep=" ")),
        ("xlsx", "rows.xlsx", 50, lambda path, size: generate_frame(size).to_excel(path, index=False)),
        ("Parquet", "rows.parquet", 10_000, lambda path, size: generate_frame(size).to_parquet(path)),
        ("LIBSVM text", "rows.svm", 10_000, write_libsvm),
        (".npz", "rows.npz", 10_000, lambda _, row_count: write_arrays(row_count)),
        ("HDF5", "rows.h5", 10_000, write_hdf5),
        (
            ".mat",
            "rows.mat",
            10_000,
            lambda path, row_count: savemat(path, dict(zip("xy", generate_data(row_count), strict=True))),
        ),
    ):
        yield Workload(f"Read {name}", row_count, partial(prepare_import, path, write_data))


def generate_scheme_workloads() -> Iterator[Workload]:
    groups_toml, coordinates_toml = 'groups = "group"', 'coordinates = ["east", "north"]'
    for name, extra_toml, section_toml in (
        ("stratified k-fold, repeated", "", "repeats = 5"),
        ("stratified group k-fold", groups_toml, ""),
        ("repeated holdout", "", 'scheme = "holdout"\nrepeats = 10'),
        ("forward", "", 'scheme = "forward"'),
        ("predefined", "", 'scheme = "predefined"\nfile = "folds.txt"'),
        ("spatial blocks", coordinates_toml, ""),
    ):
        yield Workload(
            f"Scheme: {name}", 2_000, define_run(CONSTANT_TOML, f"{extra_toml}\n[validation]\n{section_toml}")
        )
    for name, extra_toml, section_toml in (
        ("leave-one-out", "", 'scheme = "loocv"'),
        ("leave-one-group-out", groups_toml, 'scheme = "loocv"'),
        ("nested", "", "nested = true"),
        ("racing", "[search]\nrace = true", ""),
    ):
        yield Workload(
            f"Scheme: {name}, ridge",
            300,
            define_run(RIDGE_TOML, f"{extra_toml}\n[validation]\n{section_toml}", write_regression),
        )


def generate_family_workloads() -> Iterator[Workload]:
    write_binary_words = partial(write_words, class_count=2)
    holdout_toml = '[validation]\nscheme = "holdout"'
    bayes_toml = 'family = "sklearn"\nestimator = "sklearn.naive_bayes.GaussianNB"'
    yield Workload("Ridge path", 5_000, define_run(RIDGE_TOML, write_data=write_regression))
    yield Workload("Lasso path", 5_000, define_run(LASSO_TOML, write_data=write_regression))
    yield Workload(
        "Ridge path, degree 2", 500, define_run(f"{RIDGE_TOML}\ndegree = 2", write_data=write_regression)
    )
    yield Workload("L2 softmax path", 500, define_run(RIDGE_TOML))
    yield Workload("L1 softmax path", 300, define_run(LASSO_TOML))
    yield Workload(
        "Lasso path, 100,000 sparse columns", 100, define_run(LASSO_TOML, holdout_toml, write_words)
    )
    yield Workload(
        "L1 logistic path, 100,000 sparse columns",
        100,
        define_run(LASSO_TOML, holdout_toml, write_binary_words),
    )
    yield Workload(
        "Ridge path, 100,000 sparse columns", 100, define_run(RIDGE_TOML, holdout_toml, write_words)
    )
    yield Workload("MLP, 20 epochs", 500, define_run('family = "mlp"\nepochs = 20'))
    yield Workload("Tree, 4 depths", 300, define_run('family = "tree"\ndepth = [2, 4, 8, "none"]'))
    yield Workload("Forest, 20 trees", 200, define_run('family = "forest"\ntrees = [10, 20]'))
    yield Workload("Boosting, 5 rounds", 500, define_run('family = "boosting"\nrounds = [2, 5]'))
    yield Workload("scikit-learn estimator, 10 bags", 500, define_run(f"{bayes_toml}\nbags = 10"))


def generate_preprocessing_workloads() -> Iterator[Workload]:
    write_with_missing = partial(write_arrays, with_missing_values=True)
    for name, row_count, section_toml, write_data in (
        ("range scaling", 10_000, 'scale = "range"', write_arrays),
        ("standard scaling", 10_000, 'scale = "standard"', write_arrays),
        ("mean imputation", 5_000, 'impute = "mean"', write_with_missing),
        ("median imputation", 5_000, 'impute = "median"', write_with_missing),
        ("one-hot encoding", 5_000, "", write_categorical_csv),
        ("feature selection", 5_000, "select = 10", write_arrays),
        ("PCA", 5_000, 'reduce = "pca"\ncomponents = 10', write_arrays),
        ("kernel PCA", 1_000, 'reduce = "kpca"\ncomponents = 10\nkpca_rows = 500', write_arrays),
        ("NWFE", 200, 'reduce = "nwfe"\ncomponents = 10', write_arrays),
    ):
        yield Workload(
            f"Preprocessing: {name}",
            row_count,
            define_run(CONSTANT_TOML, f"[preprocess]\n{section_toml}", write_data),
        )


def generate_scene_workloads() -> Iterator[Workload]:
    linear_toml = 'family = "linear"\nlambda = 0.1'
    yield Workload(
        "Scene: read and split", 10_000, define_run(CONSTANT_TOML, write_data=write_scene), "pixels"
    )
    for profile in ("morphological", "self-dual"):
        prepare_run = define_run(CONSTANT_TOML, f'[preprocess]\nprofile = "{profile}"', write_scene)
        yield Workload(f"Scene: {profile} profile", 2_500, prepare_run, "pixels")
    prepare_map = define_follow_up(
        define_run(linear_toml, write_data=write_scene), "predict run.toml cube.tif -o map.tif -o map.png"
    )
    yield Workload("Scene: predict a map", 2_500, prepare_map, "pixels")


def generate_study_workloads() -> Iterator[Workload]:
    for name in ("learning-curve", "bias-variance", "capacity", "variability", "permutation"):
        yield Workload(
            f"Study: {name}",
            500,
            define_follow_up(define_run(RIDGE_TOML, write_data=write_regression), f"study {name} run.toml"),
        )
    polynomial = "study polynomial --show penalties --targets"
    yield Workload(
        "Study: polynomial", 2, lambda target_count: bind_command(f"{polynomial} {target_count}"), "targets"
    )


def generate_results_workloads() -> Iterator[Workload]:
    def prepare_fine_grid(candidate_count: int) -> Call:
        model_toml = f'family = "linear"\nlambda = {np.logspace(-4, 2, candidate_count).tolist()}'
        return define_run(model_toml, write_data=write_regression)(500)

    for output_format in ("table", "json", "csv", "markdown", "latex"):
        prepare_results = define_follow_up(prepare_fine_grid, f"results run.toml --format {output_format}")
        yield Workload(f"Results as {output_format}", 100, prepare_results, "candidates")
    for metric in ("error", "kappa", "auc"):
        prepare_run = define_run(RIDGE_TOML, f'[select]\nmetric = "{metric}"\n[test]\nfraction = 0.2')
        yield Workload(f"Selection by {metric}", 500, define_follow_up(prepare_run, "results run.toml"))
    yield Workload("Test-set evaluation", 500, define_follow_up(prepare_run, "test run.toml"))
    yield Workload("Report", 100, define_follow_up(prepare_fine_grid, "report run.toml"), "candidates")


def generate_interface_workloads() -> Iterator[Workload]:
    def prepare_validate(row_count: int) -> Call:
        table, model = generate_frame(row_count), {"family": "linear", "lambda": 0.01}
        x, y = table.drop(columns="y"), table["x0"] + table["y"]
        return lambda: hpcval.validate(x, y, model).predict(x)

    def prepare_predict(row_count: int) -> Call:
        write_csv("rows.csv", BLOCK_ROW_COUNT)
        write_csv("new.csv", row_count)
        prepare_run = define_run('family = "linear"\nlambda = 0.01', write_data=lambda _: 'path = "rows.csv"')
        return define_follow_up(prepare_run, "predict run.toml new.csv")(row_count)

    def prepare_libsvm(command_line: str, row_count: int) -> Call:
        write_libsvm("train", BLOCK_ROW_COUNT)
        write_libsvm("rows", row_count)
        bind_command("libsvm train -q train model")()
        return bind_command(f"libsvm {command_line}")

    yield Workload("Python: validate and predict a data frame", 2_000, prepare_validate)
    yield Workload("Predict a CSV file", 10_000, prepare_predict)
    yield Workload("`libsvm scale`", 2_000, partial(prepare_libsvm, "scale rows"))
    yield Workload("`libsvm predict`", 5_000, partial(prepare_libsvm, "predict rows model out"))


def list_workloads() -> list[Workload]:
    generators = (
        generate_reader_workloads,
        generate_scheme_workloads,
        generate_family_workloads,
        generate_preprocessing_workloads,
        generate_scene_workloads,
        generate_study_workloads,
        generate_results_workloads,
        generate_interface_workloads,
    )
    return [workload for generate in generators for workload in generate()]
