"""The benchmarks' metrics, on a scale of 0 to 100.

Each metric is a formula over sufficient statistics, which are sums over the examples. Leaving
out a cell is then one subtraction, so all jackknife replicates cost about as much as one score.
"""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gguf_glue.stats.targets import FloatArray, IntArray, Targets

_POSITIVE_CLASS = 1

# Maps class counts and their class indices to each class's terms of the sufficient statistics.
# Class counts have three rows: gold labels, predictions and true positives.
_ClassTerms = Callable[[FloatArray, IntArray], FloatArray]


class _Sums(NamedTuple):
    """A metric's sufficient statistics, one per row."""

    total: FloatArray
    by_cell: FloatArray  # a column per cell: what leaving that cell out subtracts from `total`


class _Metric(NamedTuple):
    compute_sums: Callable[[Targets, FloatArray], _Sums]  # from the targets and the predictions
    compute_value: Callable[[FloatArray], FloatArray]  # from the sums, column by column


def compute_metrics(targets: Targets, predicted: FloatArray) -> dict[str, float]:
    """Return the value of each of `targets.metrics` for `predicted`, by metric name."""
    values = {}
    for name in targets.metrics:
        metric = _METRICS[name]
        values[name] = float(metric.compute_value(metric.compute_sums(targets, predicted).total))
    return values


def compute_score(targets: Targets, predicted: FloatArray) -> float:
    """Return the split's score: the mean of its metrics."""
    return compute_official_average(compute_metrics(targets, predicted).values())


def compute_official_average(scores: Iterable[float]) -> float:
    """Return the unweighted mean, which GLUE takes over metrics, over splits and over tasks."""
    return fmean(scores)


def compute_leave_one_out_scores(targets: Targets, predicted: FloatArray) -> FloatArray:
    """Return an array with one score per cell: the split's score without that cell's examples.

    A cell is one group of related rows in one prompt variant.
    """
    values_by_metric = []
    for name in targets.metrics:
        metric = _METRICS[name]
        sums = metric.compute_sums(targets, predicted)
        values_by_metric.append(metric.compute_value(sums.total[:, None] - sums.by_cell))
    return np.asarray(np.mean(values_by_metric, axis=0))


def compute_metric_from_counts(name: str, class_counts: FloatArray) -> float:
    """Return the metric `name` (f1, macro_f1 or matthews) from `class_counts`.

    Its rows are the gold labels, predictions and true positives, with a column per class.
    """
    terms = _CLASS_TERMS[name](class_counts, np.arange(class_counts.shape[1]))
    return float(_METRICS[name].compute_value(terms.sum(axis=1)))


def mark_correct_predictions(targets: Targets, predicted: FloatArray) -> FloatArray:
    """Return 1.0 for each example whose predicted class or choice is correct, else 0.0."""
    if targets.choice_credit is None:
        return np.asarray(predicted == targets.gold, dtype=np.float64)
    return _select_credit(targets.choice_credit.accuracy, predicted)


def _select_credit(credit_table: FloatArray, predicted: FloatArray) -> FloatArray:
    """Return each example's entry in `credit_table` for its predicted choice."""
    return credit_table[np.arange(len(predicted)), predicted.astype(np.intp)]


# Sufficient statistics


def _build_sums(*rows: FloatArray | IntArray) -> _Sums:
    """Return `rows`, each of which holds one statistic by cell, together with each row's total."""
    by_cell = np.stack(rows).astype(np.float64)
    return _Sums(by_cell.sum(axis=1), by_cell)


def _sum_and_count(values: FloatArray, cell_indices: IntArray) -> _Sums:
    """Return two statistics, in total and per cell: the sum of `values` and their count.

    `cell_indices` has the cell of each value.
    """
    return _build_sums(np.bincount(cell_indices, values), np.bincount(cell_indices))


def _sum_correct_predictions(targets: Targets, predicted: FloatArray) -> _Sums:
    """Return the numbers of correct predictions and of examples, in total and per cell."""
    return _sum_and_count(mark_correct_predictions(targets, predicted), targets.cell_indices)


def _sum_token_f1(targets: Targets, predicted: FloatArray) -> _Sums:
    """Return the predicted choices' summed token F1 and their count, in total and per cell."""
    assert targets.choice_credit
    token_f1 = _select_credit(targets.choice_credit.token_f1, predicted)
    return _sum_and_count(token_f1, targets.cell_indices)


def _sum_passing_units(example_passes: NDArray[np.bool_], targets: Targets) -> _Sums:
    """Return the numbers of passing units and of all units, in total and per cell.

    A unit is a set of examples that is scored as one item, such as the answers to a MultiRC
    question. It passes if `example_passes` is true for all of its examples.
    """
    unit_passes = np.bincount(targets.unit_indices, ~example_passes) == 0
    return _sum_and_count(unit_passes.astype(np.float64), targets.cell_indices[targets.unit_starts])


def _sum_exact_matches(targets: Targets, predicted: FloatArray) -> _Sums:
    """Return the numbers of exactly matching units and of all units, in total and per cell.

    A unit is a set of examples that is scored as one item, and matches if all its predictions match
    gold. A per-example choice matches if its normalized text equals that of a correct choice.
    """
    if targets.choice_credit:
        matches = _select_credit(targets.choice_credit.exact_match, predicted)
    else:
        matches = mark_correct_predictions(targets, predicted)
    return _sum_passing_units(matches > 0, targets)


def _sum_consistent_units(targets: Targets, predicted: FloatArray) -> _Sums:
    """Return the numbers of consistent units and of all units, in total and per cell.

    A unit is a set of examples that is scored as one item, such as a Winogender pair. It is
    consistent if all its predictions are equal.
    """
    first_in_unit = predicted[targets.unit_starts][targets.unit_indices]
    return _sum_passing_units(predicted == first_in_unit, targets)


def _sum_class_terms(compute_terms: _ClassTerms, targets: Targets, predicted: FloatArray) -> _Sums:
    """Return the sums over classes of `compute_terms`, and their decrease without each cell.

    `compute_terms` receives each class's counts of gold labels, predictions and true positives.
    Only the (cell, class) pairs that occur are counted, so memory is linear in the examples.
    """
    gold = targets.gold
    class_count = targets.class_count
    labels = np.append(gold, predicted).astype(np.intp)
    pair_keys, pair_indices = np.unique(
        labels + class_count * np.tile(targets.cell_indices, 2), return_inverse=True
    )
    pair_cells, pair_classes = np.divmod(pair_keys, class_count)
    gold_pairs, predicted_pairs = np.split(pair_indices, 2)
    occurrences = gold_pairs, predicted_pairs, gold_pairs[gold == predicted]
    pair_counts = np.array([np.bincount(o, minlength=len(pair_keys)) for o in occurrences], float)
    class_counts = np.array([np.bincount(pair_classes, c, class_count) for c in pair_counts], float)

    terms = compute_terms(class_counts, np.arange(class_count))
    terms_without_pair = compute_terms(class_counts[:, pair_classes] - pair_counts, pair_classes)
    decrease_by_pair = terms[:, pair_classes] - terms_without_pair
    decrease_by_cell = np.stack([np.bincount(pair_cells, row) for row in decrease_by_pair])
    return _Sums(terms.sum(axis=1), np.asarray(decrease_by_cell, dtype=np.float64))


def _compute_binary_f1_terms(class_counts: FloatArray, class_indices: IntArray) -> FloatArray:
    """Return `class_counts` with 0 for every class but the positive one."""
    return np.asarray(class_counts * (class_indices == _POSITIVE_CLASS))


def _compute_macro_f1_terms(class_counts: FloatArray, _class_indices: IntArray) -> FloatArray:
    """Return two rows with a column per class: its F1 as a fraction, and 1 if it occurs, else 0.

    A class occurs if it is in gold or in the predictions. Absent classes are not averaged, because
    a sample that lacks a rare class could otherwise never reach 100.
    """
    gold_count, predicted_count, _ = class_counts
    return np.stack([_compute_f1(class_counts) / 100, gold_count + predicted_count > 0])


def _compute_matthews_terms(class_counts: FloatArray, _class_indices: IntArray) -> FloatArray:
    """Return the terms of the multiclass Matthews correlation, with a column per class.

    The five rows are the gold count, the true positives, the gold count times the predicted count,
    and the squares of the gold count and of the predicted count.
    """
    gold_count, predicted_count, true_positives = class_counts
    cross_product = gold_count * predicted_count
    return np.stack([gold_count, true_positives, cross_product, gold_count**2, predicted_count**2])


def _sum_moments(x: FloatArray, y: FloatArray, cell_indices: IntArray) -> _Sums:
    """Return the sums of 1, x, y, x², y² and xy for a correlation, in total and per cell.

    `x` and `y` are first centered on their medians.
    """
    # After subtracting the median, a constant is exactly 0 and cannot correlate through rounding.
    x = x - np.median(x)
    y = y - np.median(y)
    terms = np.ones_like(x), x, y, x * x, y * y, x * y
    return _build_sums(*(np.bincount(cell_indices, term) for term in terms))


def _sum_value_moments(targets: Targets, predicted: FloatArray) -> _Sums:
    """Return `_sum_moments` of the gold and predicted values, for Pearson's correlation."""
    return _sum_moments(targets.gold, predicted, targets.cell_indices)


def _sum_rank_moments(targets: Targets, predicted: FloatArray) -> _Sums:
    """Return `_sum_moments` of the gold and predicted ranks, for Spearman's correlation.

    The ranks are computed once over all examples, and not again for each cell that is left out.
    """
    return _sum_moments(_rank_values(targets.gold), _rank_values(predicted), targets.cell_indices)


def _rank_values(values: FloatArray) -> FloatArray:
    """Return the ranks from 1, averaged over ties. Importing scipy.stats would take a second."""
    _, distinct_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[distinct_indices])


# Formulas over the sufficient statistics


def _compute_mean(sums: FloatArray) -> FloatArray:
    """Return 100 times `sums[0]`, a sum, over `sums[1]`, a count; 0 where the count is 0."""
    total, count = sums
    return _compute_percentage(total, count)


def _compute_f1(class_counts: FloatArray) -> FloatArray:
    """Return F1 from 0 to 100 for each column of `class_counts`; 0 where it is undefined.

    The three rows are the counts of gold labels, predictions and true positives.
    """
    gold_count, predicted_count, true_positives = class_counts
    return _compute_percentage(2 * true_positives, gold_count + predicted_count)


def _compute_matthews(sums: FloatArray) -> FloatArray:
    """Return 100 times the Matthews correlation for each column of `sums`; 0 where undefined.

    The rows of `sums` are those of `_compute_matthews_terms`, summed over the classes.
    """
    count, correct_count, cross_product, gold_squares, predicted_squares = sums
    variance_product = (count * count - gold_squares) * (count * count - predicted_squares)
    return _compute_percentage(count * correct_count - cross_product, np.sqrt(variance_product))


def _compute_correlation(moments: FloatArray) -> FloatArray:
    """Return 100 times Pearson's correlation for each column of `moments`; 0 where undefined.

    The rows of `moments` are the sums of 1, x, y, x², y² and xy.
    """
    count, sum_x, sum_y, sum_xx, sum_yy, sum_xy = moments
    covariance = count * sum_xy - sum_x * sum_y
    variance_product = (count * sum_xx - sum_x * sum_x) * (count * sum_yy - sum_y * sum_y)
    return _compute_percentage(covariance, np.sqrt(np.maximum(variance_product, 0)))


def _compute_percentage(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Return 100 * `numerator` / `denominator` by element, or 0 where `denominator` is 0.

    GLUE likewise scores a constant prediction on CoLA as 0.
    """
    zeros = np.zeros_like(denominator)
    return np.asarray(100 * np.divide(numerator, denominator, out=zeros, where=denominator > 0))


_CLASS_TERMS: dict[str, _ClassTerms] = {
    "f1": _compute_binary_f1_terms,
    "macro_f1": _compute_macro_f1_terms,
    "matthews": _compute_matthews_terms,
}
_METRICS = {
    "accuracy": _Metric(_sum_correct_predictions, _compute_mean),
    "exact_match": _Metric(_sum_exact_matches, _compute_mean),
    "token_f1": _Metric(_sum_token_f1, _compute_mean),
    "parity": _Metric(_sum_consistent_units, _compute_mean),
    "f1": _Metric(partial(_sum_class_terms, _CLASS_TERMS["f1"]), _compute_f1),
    "macro_f1": _Metric(partial(_sum_class_terms, _CLASS_TERMS["macro_f1"]), _compute_mean),
    "matthews": _Metric(partial(_sum_class_terms, _CLASS_TERMS["matthews"]), _compute_matthews),
    "pearson": _Metric(_sum_value_moments, _compute_correlation),
    "spearman": _Metric(_sum_rank_moments, _compute_correlation),
}
