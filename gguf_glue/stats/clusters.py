"""Cluster-robust variance, for observations that are correlated within a cluster."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gguf_glue.stats.estimates import Estimate
from gguf_glue.stats.targets import FloatArray, IntArray

MIN_CLUSTER_COUNT = 2  # which leaves one degree of freedom


def estimate_clustered_mean(values: FloatArray, cluster_ids: IntArray) -> Estimate | None:
    """Return the mean of `values` with a cluster-robust variance, or None for a single cluster.

    `cluster_ids` are numbered from 0.
    """
    if not cluster_ids.any():
        return None
    mean = float(values.mean())
    cluster_count = compute_effective_cluster_count(cluster_ids)
    cluster_influences = np.bincount(cluster_ids, values - mean) / len(values)
    variance = compute_cluster_variance(cluster_influences, cluster_count)
    return Estimate(mean, variance, satterthwaite_denominator=variance**2 / (cluster_count - 1))


def compute_cluster_variance(cluster_influences: NDArray[Any], cluster_count: float) -> float:
    """Return an estimate's variance from each cluster's influence, with Bessel's correction."""
    return float((cluster_influences**2).sum() * cluster_count / max(cluster_count - 1, 1))


def compute_effective_cluster_count(cluster_ids: IntArray) -> float:
    """Return Kish's effective number of clusters, in which a small cluster counts for little.

    The result is at least 2, so that there is one degree of freedom.
    """
    sizes = np.bincount(cluster_ids)
    return max(float(sizes.sum() ** 2 / (sizes**2).sum()), MIN_CLUSTER_COUNT)
