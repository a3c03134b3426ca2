"""Chance baselines: the scores of predictors that ignore the input."""

import numpy as np

from gguf_glue.stats import metrics
from gguf_glue.stats.targets import ChoiceCredit, FloatArray, Targets


def compute_constant_baseline(targets: Targets) -> float:
    """Return the best score for predicting the same class index on every example.

    If the prompt does not list an example's choices in order, a model cannot select one by its
    index, so this returns the expected score of a uniformly random choice. For regression it is 0.
    """
    credit = targets.choice_credit
    if credit and not targets.is_choice_order_visible:
        return metrics.compute_official_average(
            _compute_expected_credit(credit, name) for name in targets.metrics
        )
    last_index = targets.class_count - 1 if credit is None else credit.choice_counts - 1
    merged_targets = targets.merge_cells()
    scores = []
    for class_index in range(targets.class_count):
        predicted = np.minimum(np.full(len(targets.gold), class_index), last_index)
        scores.append(metrics.compute_score(merged_targets, predicted.astype(np.float64)))
    return max(scores, default=0.0)


def compute_random_baseline(targets: Targets) -> float:
    """Return the expected score for predicting fixed labels uniformly at random.

    For regression it is 0.
    """
    if not targets.class_count:
        return 0.0
    return metrics.compute_official_average(
        _compute_expected_metric(targets, name) for name in targets.metrics
    )


def _compute_expected_credit(credit: ChoiceCredit, metric_name: str) -> float:
    """Return the expected value of a metric if one of each example's choices is drawn at random."""
    tables = {"accuracy": credit.accuracy, "exact_match": credit.exact_match}
    table = tables.get(metric_name, credit.token_f1)
    return float(100 * np.mean(table.sum(axis=1) / credit.choice_counts))


def _compute_expected_metric(targets: Targets, metric_name: str) -> float:
    """Return the expected value of a metric if each label is drawn uniformly at random.

    "parity" is always 100, as for a constant answer. F1 and Matthews are approximated by their
    value at the expected class counts.
    """
    if metric_name == "accuracy":
        return 100 / targets.class_count
    if metric_name == "exact_match":
        unit_sizes = np.bincount(targets.unit_indices)
        return 100 * float(np.mean((1 / targets.class_count) ** unit_sizes))
    if metric_name == "parity":  # perfect for any model that ignores how a pair's inputs differ
        return 100.0
    return metrics.compute_metric_from_counts(metric_name, _compute_expected_counts(targets))


def _compute_expected_counts(targets: Targets) -> FloatArray:
    """Return the expected class counts if each label is predicted uniformly at random.

    The three rows are the gold labels, predictions and true positives, with a column per class.
    """
    class_count = targets.class_count
    gold_counts = np.bincount(targets.gold.astype(np.intp), minlength=class_count)
    predicted_counts = np.full(class_count, gold_counts.sum() / class_count)
    return np.stack([gold_counts, predicted_counts, gold_counts / class_count])
