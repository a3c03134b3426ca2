"""Expected values come from scikit-learn and SciPy."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef
from synthetic_targets import make_targets

from gguf_glue.stats.metrics import compute_leave_one_out_scores, compute_score

pytestmark = pytest.mark.filterwarnings("ignore:A single label was found")

REFERENCE_METRICS = {
    "accuracy": accuracy_score,
    "f1": lambda gold, predicted: f1_score(gold, predicted, zero_division=0),
    "macro_f1": lambda gold, predicted: f1_score(gold, predicted, average="macro", zero_division=0),
    "matthews": matthews_corrcoef,
    "pearson": lambda gold, predicted: stats.pearsonr(gold, predicted).statistic,
    "spearman": lambda gold, predicted: stats.spearmanr(gold, predicted).statistic,
}
# (metric, class count). Spearman is apart, because its replicates keep the full sample's ranks.
EXACT_JACKKNIFE_CASES = [
    ("accuracy", 3),
    ("f1", 2),
    ("macro_f1", 3),
    ("matthews", 2),
    ("matthews", 3),
    ("pearson", 0),
]


def draw_gold_and_predicted(data, class_count, min_size, max_size):
    """Draw two equally long arrays of classes or, for 0 classes, of halves from 0 to 5."""
    if class_count:
        labels = st.integers(0, class_count - 1)
    else:
        labels = st.integers(0, 10).map(lambda halves: halves / 2)
    pairs = data.draw(st.lists(st.tuples(labels, labels), min_size=min_size, max_size=max_size))
    return np.array(pairs, dtype=float).T


def compute_reference_score(metric, gold, predicted):
    """Return the library's value from 0 to 100. Reject an example on which it is undefined."""
    if metric in ("pearson", "spearman"):
        assume(np.ptp(gold) and np.ptp(predicted))
    return 100 * REFERENCE_METRICS[metric](gold, predicted)


@pytest.mark.parametrize(("metric", "class_count"), [*EXACT_JACKKNIFE_CASES, ("spearman", 0)])
@settings(max_examples=25)
@given(data=st.data())
def test_score_matches_scikit_learn_and_scipy(metric, class_count, data):
    gold, predicted = draw_gold_and_predicted(data, class_count, min_size=2, max_size=60)
    expected = compute_reference_score(metric, gold, predicted)
    targets = make_targets(gold, (metric,), class_count, group_ids=np.arange(len(gold)) // 3)
    assert compute_score(targets, predicted) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("metric", "class_count"), EXACT_JACKKNIFE_CASES)
@settings(max_examples=15)
@given(data=st.data(), group_size=st.integers(2, 5))
def test_leave_one_out_score_equals_score_of_other_groups(metric, class_count, data, group_size):
    gold, predicted = draw_gold_and_predicted(data, class_count, min_size=10, max_size=24)
    group_ids = np.arange(len(gold)) // group_size
    masks = [group_ids != group_id for group_id in np.unique(group_ids)]
    expected = [compute_reference_score(metric, gold[mask], predicted[mask]) for mask in masks]
    targets = make_targets(gold, (metric,), class_count, group_ids=group_ids)
    assert compute_leave_one_out_scores(targets, predicted) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("metric", "class_count", "constant"),
    [("matthews", 2, 1.0), ("pearson", 0, 2.3), ("spearman", 0, 2.3)],
)
def test_constant_prediction_has_zero_correlation(metric, class_count, constant):
    gold = np.random.default_rng(0).integers(class_count or 6, size=60)
    targets = make_targets(gold, (metric,), class_count, group_ids=np.arange(60) // 3)
    assert compute_score(targets, np.full(60, constant)) == 0


@pytest.mark.parametrize("metric", ["macro_f1", "matthews"])
def test_leave_one_out_scores_allocate_no_class_by_example_matrix(metric):
    class_count = 200
    example_count = 50_000
    gold, predicted = np.random.default_rng(0).integers(class_count, size=(2, example_count))
    targets = make_targets(gold, (metric,), class_count)
    predicted = predicted.astype(float)
    tracemalloc.start()
    compute_leave_one_out_scores(targets, predicted)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    dense_matrix_bytes = 8 * class_count * example_count
    assert peak_bytes < dense_matrix_bytes / 2
