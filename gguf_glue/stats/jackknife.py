"""Jackknife confidence intervals for a score, and for the paired difference of two scores.

A replicate is the score without one cell, and gives that cell's influence on the estimate. The
influences are summed by group and, given enough prompt variants, also by variant (two-way
clustering). The interval then covers the sampling of both the examples and the prompt.
"""

from functools import cached_property

import numpy as np

from gguf_glue.stats import metrics
from gguf_glue.stats.clusters import (
    MIN_CLUSTER_COUNT,
    compute_cluster_variance,
    compute_effective_cluster_count,
)
from gguf_glue.stats.estimates import Estimate
from gguf_glue.stats.targets import FloatArray, Targets


class JackknifeScorer:
    """One model's predictions for a split. Caches the replicates, which each comparison reuses."""

    def __init__(self, targets: Targets, predicted: FloatArray) -> None:
        self.targets = targets
        self.predicted = predicted

    def estimate_score(self) -> Estimate:
        """Return the split's score with its jackknife variance."""
        return estimate_from_replicates(self._score, self._replicates_as_reference, self.targets)

    def estimate_difference_from(self, reference: "JackknifeScorer") -> Estimate:
        """Return this score minus that of `reference`, with a paired jackknife variance.

        Both sets of predictions are scored against the gold labels and clusters of `reference`.
        """
        targets = reference.targets
        candidate = self if self.targets is targets else JackknifeScorer(targets, self.predicted)
        replicates = candidate._replicates_as_candidate - reference._replicates_as_reference
        return estimate_from_replicates(candidate._score - reference._score, replicates, targets)

    @cached_property
    def _score(self) -> float:
        """The split's score for `predicted`: the mean of its metrics."""
        return metrics.compute_score(self.targets, self.predicted)

    @cached_property
    def _replicates_as_reference(self) -> FloatArray:
        """Leave-one-cell-out scores, with one correct and then one incorrect pseudo-observation."""
        return _compute_jackknife_replicates(self.targets, self.predicted, is_reference=True)

    @cached_property
    def _replicates_as_candidate(self) -> FloatArray:
        """Leave-one-cell-out scores, with one incorrect and then one correct pseudo-observation."""
        return _compute_jackknife_replicates(self.targets, self.predicted, is_reference=False)


def estimate_paired_difference(
    targets: Targets, reference: FloatArray, candidate: FloatArray
) -> Estimate:
    """Return the score of the `candidate` predictions minus that of the `reference` ones.

    The variance is from a jackknife that is paired by example and uses the clusters of `targets`.
    """
    reference_scorer = JackknifeScorer(targets, reference)
    return JackknifeScorer(targets, candidate).estimate_difference_from(reference_scorer)


def estimate_from_replicates(value: float, replicates: FloatArray, targets: Targets) -> Estimate:
    """Return `value` with the clustered variance of its jackknife `replicates`.

    There is one replicate per cell of `targets`, followed by one per pseudo-observation, if any.
    Clustering is by group and, if `targets.is_clustered_by_variant`, also by prompt variant.
    """
    cell_starts = targets.cell_starts
    influences = (replicates.mean() - replicates) * (1 - 1 / len(replicates))
    cell_influences = influences[: len(cell_starts)]
    # A pseudo-observation has the weight of a real example with all its duplicates and repeats.
    pseudo_influences = influences[len(cell_starts) :] * targets.repeats_per_example
    if targets.is_clustered_by_variant:
        return _estimate_two_way_clustered(value, cell_influences, pseudo_influences, targets)
    group_influences = np.bincount(targets.group_ids[cell_starts], cell_influences)
    cluster_influences = np.append(group_influences, pseudo_influences)
    variance = compute_cluster_variance(cluster_influences, len(cluster_influences))
    return Estimate(value, variance, targets.confidence_level)


def _estimate_two_way_clustered(
    value: float, cell_influences: FloatArray, pseudo_influences: FloatArray, targets: Targets
) -> Estimate:
    """Return `value` with a variance that is clustered both by prompt variant and by group.

    `cell_influences` has one jackknife influence per cell of `targets`, and `pseudo_influences` one
    per pseudo-observation. The result has Satterthwaite's degrees of freedom.
    """
    cell_influences = cell_influences - cell_influences.mean()
    variant_count = compute_effective_cluster_count(targets.variant_indices)
    variant_influences = np.bincount(targets.variant_indices[targets.cell_starts], cell_influences)
    variant_variance = compute_cluster_variance(variant_influences, variant_count)

    cell_groups = targets.group_ids[targets.cell_starts]
    group_count = max(cell_groups.max() + 1, MIN_CLUSTER_COUNT)
    group_influences = np.bincount(cell_groups, cell_influences)
    group_variance = compute_cluster_variance(group_influences, group_count)
    # Both one-way variances include each cell's, so subtract it once. The remainder is the
    # covariance between the repeats of a group in different prompt variants.
    cell_variance = compute_cluster_variance(cell_influences, len(cell_influences))
    repeat_variance = max(group_variance - cell_variance, 0)

    return Estimate(
        value=value,
        variance=variant_variance + repeat_variance,
        confidence_level=targets.confidence_level,
        satterthwaite_denominator=(
            variant_variance**2 / (variant_count - 1) + repeat_variance**2 / (group_count - 1)
        ),
        pseudo_observation_variance=float((pseudo_influences**2).sum()),
    )


def _compute_jackknife_replicates(
    targets: Targets, predicted: FloatArray, *, is_reference: bool
) -> FloatArray:
    """Append two pseudo-observations, and return the score without each cell, those two last.

    With `is_reference`, the first pseudo-observation is predicted correctly and the second
    incorrectly. Otherwise it is the opposite, so a paired difference has one loss and one gain.
    Without them, a small task in which no prediction changed would have an interval of zero width.
    """
    if targets.class_count:
        correct = targets.classes_by_frequency[0]
        incorrect = targets.classes_by_frequency[-1]
    else:
        correct = predicted.mean() + predicted.std()
        incorrect = predicted.mean()
    pseudo_predictions = [correct, incorrect] if is_reference else [incorrect, correct]
    return metrics.compute_leave_one_out_scores(
        targets.with_pseudo_observations, np.append(predicted, pseudo_predictions)
    )
