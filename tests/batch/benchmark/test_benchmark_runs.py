"""A benchmark gives the answers of its separate runs, computes only what is new, and logs one test."""

import shutil

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar

import hpcval
from hpcval.batch.benchmark.estimates import estimate_workload
from hpcval.batch.benchmark.extraction import write_member_run_file
from hpcval.batch.benchmark.workload import load_benchmark, pin_workload
from hpcval.batch.jobs.listing import format_usage_table
from hpcval.batch.results.cleanup import remove_run
from tests.batch.benchmark.benchmark_files import (
    DATASET_LABELS,
    DATASETS,
    METHOD_LABELS,
    METHODS,
    PROTOCOL,
    write_benchmark,
)
from tests.runs import make_blobs

SINGLE_DATASET = '[data]\npath = "data0"\n'


def get_scores(records, metric):
    return {(item["dataset"], item["method"]): item["scores"] for item in records if item["metric"] == metric}


def predict_test_rows(outcome, method):
    """Return the true and the predicted test targets of the first draw."""
    member = outcome.get_outcome(method=method)
    split = member._results.plan.test_split
    rows = split.dataset.rows.take(split.row_indices)
    return member.classes[rows.y] if rows.classes else rows.y, member.predict(rows.x)


def test_scores_stay_unseen_until_one_logged_test_and_equal_separate_runs(tmp_path):
    path = write_benchmark(tmp_path / "benchmark")
    outcome = hpcval.run(path, threads=1)
    document = outcome.to_dict()
    assert document["complete"] and document["benchmark"] == document["ledger"] == []
    assert not any("Earlier runs" in note or "Another test set" in note for note in document["notes"])
    scores = get_scores(outcome.test(), "error")
    assert list(scores) == [(dataset, method) for dataset in DATASET_LABELS for method in METHOD_LABELS]
    assert hpcval.results(path).test() == outcome.test()
    assert [entry["models"] for entry in hpcval.results(path).to_dict()["ledger"]] == [8]

    text = '[data]\npath = "data1"\n[test]\nfraction = 0.3\ndraw = 2\n[validation]\nfolds = 3\n'
    separate = write_benchmark(tmp_path / "separate", text + '[[model]]\nfamily = "svm"\nC = [0.1, 10]\n')
    assert hpcval.run(separate, threads=1).test()["error"] == scores[DATASET_LABELS[1], METHOD_LABELS[0]][1]

    member = load_benchmark(path, save=False).find_member(DATASET_LABELS[1], METHOD_LABELS[0], 2)
    write_member_run_file(member, path.with_name("one.toml"))
    extracted = hpcval.results(path.with_name("one.toml")).to_dict()
    assert extracted["complete"] and extracted["test"]["score"] == scores[member[0], member[2]][1]


def test_new_method_dataset_and_repeat_need_only_their_own_fits(tmp_path):
    path = write_benchmark(tmp_path, SINGLE_DATASET + PROTOCOL + METHODS)
    hpcval.run(path, threads=1).test()
    new_method = '[[model]]\nfamily = "tree"\n'
    for text, expected_count in [
        (SINGLE_DATASET + PROTOCOL + new_method + METHODS, 2 * 3),
        (SINGLE_DATASET + PROTOCOL.replace("repeats = 2", "repeats = 3") + METHODS, 3 * 3),
        (DATASETS + PROTOCOL + METHODS, 2 * 3 * 3),
    ]:
        path.write_text(text, encoding="utf-8")
        assert estimate_workload(load_benchmark(path, save=False), is_timed=False).fit_count == expected_count
    outcome = hpcval.run(path, threads=1)
    assert not outcome.to_dict()["tested"] and "already lists 1 evaluation" in repr(outcome)
    outcome.test()
    assert "lists 2 evaluations" in repr(outcome)
    path.write_text(SINGLE_DATASET + PROTOCOL + '[[model]]\nfamily = "constant"\n')
    assert hpcval.results(path).to_dict()["tested"]


def test_pinned_benchmark_runs_without_its_files_and_is_removed_whole(tmp_path):
    path = write_benchmark(tmp_path)
    pinned_path, store = pin_workload(load_benchmark(path, save=True)), tmp_path / "hpcval-store"
    for index in range(2):
        (tmp_path / f"data{index}").unlink()
    expected = hpcval.run(pinned_path, threads=1).test()
    assert hpcval.results(path).to_dict()["benchmark"] == expected
    assert "finished: 36 fits" in "\n".join(format_usage_table(store))
    assert not hpcval.verify(store).damaged_files
    remove_run(store, "paper")
    assert not [*store.glob("models/*"), *store.glob("results/*")] and len([*store.glob("ledger/*")]) == 1


def test_paired_tests_match_statsmodels_and_scipy(tmp_path):
    protocol = PROTOCOL.replace("repeats = 2", "repeats = 1")
    outcome = hpcval.run(write_benchmark(tmp_path, SINGLE_DATASET + protocol + METHODS), threads=1)
    outcome.test()
    first, second = (np.equal(*predict_test_rows(outcome, label)) for label in METHOD_LABELS)
    expected = mcnemar([[0, (first & ~second).sum()], [(second & ~first).sum(), 0]]).pvalue
    (pair,) = outcome.to_dict()["pairs"]
    assert (pair["p_value"], pair["unit"], pair["wins"]) == (pytest.approx(expected), "row", 1)

    x, _ = make_blobs(90)
    rows = np.column_stack([x, x[:, 0] + np.random.default_rng(1).normal(size=90), np.arange(90) // 3])
    np.savetxt(tmp_path / "table.csv", rows, "%.4f", ",", header="a,b,c,d,y,site", comments="")
    methods = '[[model]]\nfamily = "linear"\n[[model]]\nfamily = "constant"\n'
    text = '[data]\npath = "table.csv"\ntarget = "y"\nignore = ["site"]\n' + protocol + methods
    outcome = hpcval.run(write_benchmark(tmp_path, text), threads=1)
    outcome.test()
    losses = [np.subtract(*predict_test_rows(outcome, label)) ** 2 for label in ("linear", "constant")]
    assert outcome.to_dict()["pairs"][0]["p_value"] == pytest.approx(stats.ttest_rel(*losses).pvalue)

    grouped = hpcval.run(
        write_benchmark(tmp_path, text.replace('ignore = ["site"]', 'groups = "site"')), threads=1
    )
    grouped.test()
    assert grouped.to_dict()["pairs"][0]["unit"] == "group" and "over 9 groups" in " ".join(
        repr(grouped).split()
    )


@pytest.mark.slow
def test_tpe_tunes_each_method_alone_and_resumes_from_its_pinned_rounds(tmp_path):
    search = '[search]\nmethod = "tpe"\ncandidates = 6\nround_size = 3\n'
    svm = '[[model]]\nfamily = "svm"\ngamma = { log_uniform = [0.01, 10] }\n'
    linear = '[[model]]\nfamily = "linear"\nlambda = { log_uniform = [0.01, 10] }\n'
    protocol = PROTOCOL.replace("folds = 3", "folds = 5")
    path = write_benchmark(tmp_path / "both", SINGLE_DATASET + protocol + search + linear + svm)
    expected = hpcval.run(path, threads=2).to_dict()
    assert expected["complete"] and hpcval.results(path).to_dict() == expected
    alone = hpcval.run(
        write_benchmark(tmp_path / "alone", SINGLE_DATASET + protocol + search + svm), threads=1
    )
    assert alone.to_dict()["selected"] == expected["selected"][1::2]
    shutil.rmtree(path.parent / "hpcval-store" / "models")
    assert hpcval.run(path, threads=1).to_dict()["selected"] == expected["selected"]


@pytest.mark.slow
def test_failing_method_has_no_score_and_ranks_last(tmp_path):
    failing = '[[model]]\nlabel = "bad"\nfamily = "sklearn"\nn_neighbors = 500\n'
    failing += 'estimator = "sklearn.neighbors.KNeighborsClassifier"\n'
    outcome = hpcval.run(write_benchmark(tmp_path, DATASETS + PROTOCOL + failing + METHODS), threads=1)
    assert get_scores(outcome.test(), "error")[DATASET_LABELS[0], "bad"] == [None, None]
    assert outcome.to_dict()["ranks"]["average"]["bad"] == 3 and "There is no model for bad" in repr(outcome)
    assert "correction for 1 pair." in " ".join(repr(outcome).split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATASETS + METHODS, "test: is missing"),
        (DATASETS + SINGLE_DATASET + PROTOCOL + METHODS, "data: cannot be combined"),
        ('[dataset]\npath = "data0"\n' + PROTOCOL + METHODS, "with two brackets"),
        (DATASETS + DATASETS + PROTOCOL + METHODS, r"dataset\[3\].label: .* already names"),
        (DATASETS + "targt = 1\n" + PROTOCOL + METHODS, r"dataset\[2\].targt: .*did you mean 'target'"),
        (DATASETS + "test = { fraction = 2 }\n" + PROTOCOL + METHODS, r"dataset\[2\].test.fraction"),
        (DATASETS.replace("data1", "absent") + PROTOCOL + METHODS, r"dataset\[2\]: .*absent"),
        (DATASETS + PROTOCOL.replace("3\n", "900\n").replace("0.900", "0.3") + METHODS, "for the dataset"),
        (DATASETS + PROTOCOL + METHODS + '[[model]]\nfamily = "svm"\ndegree = 2\n', r"model\[3\].degree"),
        (DATASETS + PROTOCOL + "nested = true\n" + METHODS, "validation.nested"),
        (SINGLE_DATASET + '[test]\npath = "data1"\nrepeats = 2\n' + METHODS, "repeats = 2 has no effect"),
        (SINGLE_DATASET + PROTOCOL + 'scheme = "forward"\n' + METHODS, "always the latest rows"),
    ],
)
def test_invalid_benchmark_names_the_key(tmp_path, text, message):
    with pytest.raises(hpcval.InputError, match=message):
        load_benchmark(write_benchmark(tmp_path, text), save=False)


def test_dataset_may_have_its_own_test_file(tmp_path):
    path = write_benchmark(tmp_path, DATASETS + 'test = { path = "data0" }\n' + PROTOCOL + METHODS)
    assert [len(draws) for draws in load_benchmark(path, save=False).group_indices().values()] == [2, 1]
