"""Error rates and causes of the fit diagnostics, on synthetic data with a known truth."""

import numpy as np
import pytest

from hpcval.batch.analysis.selection import summarize_selection

LINEAR = '[[model]]\nfamily = "linear"\n'
RIDGE_PATH = LINEAR + "lambda = { log10 = [-3, 1, 1] }"
SVM = '[[model]]\nfamily = "svm"\n'
TREE = '[[model]]\nfamily = "tree"\n'
FOREST = '[[model]]\nfamily = "forest"\ntrees = 30\n'
TARGETS = {
    "linear": lambda x, rng: x[0] + rng.normal(0, 1.5, x.shape[1]),
    "strong": lambda x, rng: x[0] - x[1] + rng.normal(0, 0.7, x.shape[1]),
    "logistic": lambda x, rng: (x[0] + x[1] + rng.logistic(size=x.shape[1]) > 0).astype(int),
    "noise": lambda x, rng: rng.normal(size=x.shape[1]),
    "quadratic": lambda x, rng: x[0] + x[1] ** 2 + rng.normal(size=x.shape[1]),
    "sine": lambda x, rng: np.sin(3 * x[0]) + rng.normal(0, 0.4, x.shape[1]),
    "xor": lambda x, rng: (x[0] * x[1] + rng.normal(0, 0.2, x.shape[1]) > 0).astype(int),
    "rare": lambda x, rng: (x[0] + rng.logistic(size=x.shape[1]) > 3).astype(int),
    "counts": lambda x, rng: rng.poisson(np.exp(1 + 0.5 * x[0].clip(-2, 2))),
    "small": lambda x, rng: (np.sin(x[0]) + rng.normal(0, 0.2, x.shape[1])) / 1000,
    "nominal": lambda x, rng: (x + rng.gumbel(size=x.shape)).argmax(axis=0),
}


@pytest.fixture
def diagnose_run(evaluate_table):
    """Return a function that evaluates `sections` on a seeded data set, and gives each kind's message."""

    def collect_messages(target_name, sections, seed=0, row_count=200, feature_count=5, data_keys=""):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(feature_count, row_count)).round(4)
        columns = {f"x{index}": values for index, values in enumerate(x)} | {
            "y": TARGETS[target_name](x, rng)
        }
        results = evaluate_table(columns, f"[validation]\nfolds = 5\n{sections}", data_keys=data_keys)
        return {item.kind: item.message for item in summarize_selection(results).diagnostics}

    return collect_messages


@pytest.fixture(params=[1, pytest.param(20, marks=pytest.mark.slow)])
def seeds(request):
    return range(request.param)


@pytest.mark.parametrize(
    ("target_name", "sections"),
    [
        ("linear", LINEAR),
        ("linear", RIDGE_PATH),
        ("noise", LINEAR),
        ("logistic", RIDGE_PATH),
        ("logistic", FOREST),
        ("rare", f'[select]\nmetric = "auc"\n{RIDGE_PATH}'),
        ("nominal", LINEAR),
    ],
)
def test_adequate_model_is_rarely_diagnosed(diagnose_run, seeds, target_name, sections):
    kinds_by_seed = [diagnose_run(target_name, sections, seed) for seed in seeds]
    for kind in ("underfitting", "overfitting", "task"):
        assert np.mean([kind in kinds for kinds in kinds_by_seed]) <= 0.1


@pytest.mark.parametrize(
    ("target_name", "sections", "expected_kind"),
    [
        ("quadratic", LINEAR, "underfitting"),
        ("sine", LINEAR, "underfitting"),
        ("xor", LINEAR, "underfitting"),
        ("strong", LINEAR + "lambda = 5", "underfitting"),
        ("strong", TREE, "overfitting"),
        ("linear", SVM + "C = 1000\ngamma = 2", "overfitting"),
    ],
)
def test_inadequate_model_is_usually_diagnosed(diagnose_run, seeds, target_name, sections, expected_kind):
    messages_by_seed = [diagnose_run(target_name, sections, seed) for seed in seeds]
    assert np.mean([expected_kind in messages for messages in messages_by_seed]) >= 0.8


@pytest.mark.slow
def test_constant_diagnostic_separates_signal_from_noise(diagnose_run):
    kinds = {"constant", "inconclusive"}  # Both say that the model is not better than the constant one.
    signal_rate, noise_rate = (
        np.mean([not kinds.isdisjoint(diagnose_run(name, LINEAR, seed, row_count=100)) for seed in range(40)])
        for name in ("linear", "noise")
    )
    assert signal_rate <= 0.1
    assert noise_rate >= 0.9


def test_few_events_are_inconclusive_rather_than_no_signal(evaluate_table):
    rng, y = np.random.default_rng(0), (np.arange(100) % 15 == 0).astype(int)
    columns = {"x": (rng.normal(size=100) + 2 * y).round(4), "y": y}
    results = evaluate_table(columns, f'[select]\nmetric = "balanced-error"\n{LINEAR}lambda = 1')
    (diagnostic,) = summarize_selection(results).diagnostics
    assert diagnostic.kind == "inconclusive"
    assert "too few rows outside the majority class (7)" in diagnostic.message
    assert "imbalanced" in diagnostic.message


def test_interaction_is_not_blamed_on_the_features(diagnose_run):
    assert "The features are predictive" in diagnose_run("xor", LINEAR + "lambda = 100")["constant"]


def test_imbalance_under_error_rate_is_named(diagnose_run):
    message = diagnose_run("rare", RIDGE_PATH)["constant"]
    assert '"balanced-error" or "auc"' in message
    assert "little information" not in message


def test_counts_taken_as_classes_are_named_unless_task_is_set(diagnose_run, seeds):
    for seed in seeds:
        assert 'task = "regression"' in " ".join(
            diagnose_run("counts", LINEAR + "lambda = 0.01", seed).values()
        )
    messages = diagnose_run("counts", LINEAR + "lambda = 0.01", data_keys='task = "classification"')
    assert "task" not in " ".join(messages.values())


def test_epsilon_wider_than_target_is_named(diagnose_run):
    (message,) = diagnose_run("small", SVM + "epsilon = 0.1\nC = [1, 100]\ngamma = [0.5, 2]").values()
    assert "epsilon = 0.1 exceeds" in message
    assert "features" not in message
