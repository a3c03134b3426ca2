"""Removal of label bias: the offset that a model adds to a label whatever the input.

The bias depends on the prompt, so it is estimated separately for each prompt variant.
"""

import numpy as np

from gguf_glue.stats.targets import FloatArray, IntArray

# The lowest effective sample size of the bias, as a fraction of the examples. Two classes in a
# ratio of 85 to 15 just pass.
_MIN_EFFECTIVE_FRACTION = 0.5
# The estimated bias depends on an example's own class through rounding errors. If those broke
# ties, a model that ignores its input could score 100.
_TIE_DECIMALS = 9


def can_calibrate(gold: IntArray) -> bool:
    """Return whether the classes in `gold` are balanced enough to estimate the label bias.

    That requires at least two classes, and an effective sample size of at least half of `gold`. All
    classes have equal weight, so the few rows of a rare class would shift every prediction.
    """
    class_sizes = np.unique(gold, return_counts=True)[1]
    effective_sample_size = len(class_sizes) ** 2 / (1 / class_sizes).sum()
    return len(class_sizes) > 1 and effective_sample_size >= _MIN_EFFECTIVE_FRACTION * len(gold)


def predict_calibrated_labels(
    logprobs: FloatArray, gold: IntArray, variant_indices: IntArray
) -> FloatArray:
    """Return each example's most probable label after subtracting the label bias."""
    debiased_logprobs = logprobs - estimate_label_bias(logprobs, gold, variant_indices)
    return np.asarray(debiased_logprobs.round(_TIE_DECIMALS).argmax(axis=1), dtype=np.float64)


def estimate_label_bias(
    logprobs: FloatArray, gold: IntArray, variant_indices: IntArray
) -> FloatArray:
    """Return each label's bias for each example, as an array with the shape of `logprobs`.

    The bias is the label's mean log-probability over the other examples of the same prompt variant.
    The mean is taken within each `gold` class and then across classes, so that a frequent class is
    not mistaken for a bias. A class that a variant lacks is imputed from the entire split.
    """
    class_indices = np.unique(gold, return_inverse=True)[1]
    class_means = _sum_rows_by_bin(logprobs, class_indices) / np.bincount(class_indices)[:, None]
    fitted_logprobs = class_means[class_indices]
    split_bias = _compute_balanced_means(
        fitted_logprobs, class_indices, np.zeros_like(variant_indices)
    )
    variant_bias = _compute_balanced_means(
        logprobs - fitted_logprobs, class_indices, variant_indices
    )
    return variant_bias + split_bias


def remove_variant_offsets(values: FloatArray, variant_indices: IntArray) -> FloatArray:
    """Return regression `values`, shifted so that every prompt variant has the same mean.

    A correlation ignores the offset of a single prompt, so it must ignore each variant's too.
    """
    variant_means = np.bincount(variant_indices, values) / np.bincount(variant_indices)
    return np.asarray(values - (variant_means - variant_means.mean())[variant_indices])


def _compute_balanced_means(
    values: FloatArray, class_indices: IntArray, variant_indices: IntArray
) -> FloatArray:
    """Return, for each row of `values`, a class-balanced mean of the other rows in its variant.

    Rows are averaged within each class, and then the classes are averaged with equal weight. The
    result has the shape of `values`.
    """
    # A stratum is one class in one prompt variant.
    _, stratum_starts, stratum_indices, stratum_sizes = np.unique(
        variant_indices * (class_indices.max() + 1) + class_indices,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    stratum_variants = variant_indices[stratum_starts]
    stratum_sums = _sum_rows_by_bin(values, stratum_indices)
    stratum_means = stratum_sums / stratum_sizes[:, None]

    remaining_sizes = stratum_sizes[stratum_indices, None] - 1
    same_class_mean = (stratum_sums[stratum_indices] - values) / np.maximum(remaining_sizes, 1)
    sums_of_means = _sum_rows_by_bin(stratum_means, stratum_variants)
    other_classes_sum = sums_of_means[variant_indices] - stratum_means[stratum_indices]
    # Leaving out a class's only example leaves out the class.
    class_counts = np.bincount(stratum_variants)[variant_indices, None] - (remaining_sizes == 0)
    return np.asarray((other_classes_sum + same_class_mean) / np.maximum(class_counts, 1))


def _sum_rows_by_bin(values: FloatArray, bin_indices: IntArray) -> FloatArray:
    """Return a matrix whose row i sums the rows of `values` where `bin_indices` is i."""
    columns = [np.bincount(bin_indices, column) for column in values.T]
    return np.stack(columns, axis=1).astype(np.float64)
