"""Statistics of per-token KL divergences and log-probabilities. A cluster is one passage."""

import math
from collections.abc import Sequence

import numpy as np

from gguf_glue.stats.clusters import estimate_clustered_mean
from gguf_glue.stats.estimates import Estimate, Interval
from gguf_glue.stats.targets import FloatArray, IntArray

_MAX_LOG_PERPLEXITY = 700  # math.exp overflows just above this


def compute_perplexity(token_logprobs: FloatArray) -> float:
    """Return exp of the mean negative log-probability, capped so that it is finite."""
    return math.exp(min(-token_logprobs.mean(), _MAX_LOG_PERPLEXITY))


def compute_kl_interval(token_kl: FloatArray, cluster_ids: IntArray) -> Interval | None:
    """Return the confidence interval of the mean of `token_kl`, clustered by `cluster_ids`.

    It is (0, 0) if every KL is 0, and otherwise None for a single cluster. It is symmetric on a log
    scale: KL is never negative, and its distribution is right-skewed, so a sample more often
    underestimates the mean.
    """
    if not token_kl.any():
        return 0.0, 0.0
    mean = estimate_clustered_mean(token_kl, cluster_ids)
    if mean is None:
        return None
    factor = math.exp(mean.half_width / mean.value)
    return mean.value / factor, mean.value * factor


def estimate_log_kl_ratio(
    token_kl: FloatArray,
    baseline_kls: Sequence[FloatArray],
    baseline_weights: Sequence[float],
    cluster_ids: IntArray,
) -> Estimate | None:
    """Estimate log(mean KL / baseline KL) with a variance that is clustered by `cluster_ids`.

    The mean KL is that of `token_kl`. The baseline KL is the geometric mean, weighted by
    `baseline_weights`, of the means of `baseline_kls`. All arrays cover the same tokens, and must
    have nonzero means. Returns None for a single cluster.
    """
    terms = [_compute_log_mean_terms(token_kl)]
    for baseline_kl, weight in zip(baseline_kls, baseline_weights, strict=True):
        terms.append(-weight * _compute_log_mean_terms(baseline_kl))
    return estimate_clustered_mean(np.sum(terms, axis=0), cluster_ids)


def _compute_log_mean_terms(values: FloatArray) -> FloatArray:
    """Return per-token terms whose mean is log(mean(`values`)), by the delta method."""
    mean = values.mean()
    return np.asarray(values / mean - 1 + math.log(mean))
