import numpy as np

from gguf_glue.stats.kl import compute_kl_interval


def test_kl_interval_has_nominal_coverage_with_skewed_tokens_and_unequal_passages():
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(3000):
        # Both log-normal distributions have a mean of 1, and so has their product.
        passage_means = rng.lognormal(-0.08, 0.4, 32)
        cluster_ids = np.arange(32).repeat(rng.integers(20, 129, 32))
        token_kl = passage_means[cluster_ids] * rng.lognormal(-1.125, 1.5, len(cluster_ids))
        lower_bound, upper_bound = compute_kl_interval(token_kl, cluster_ids)
        is_covered.append(lower_bound < 1 < upper_bound)
    assert 0.93 < np.mean(is_covered) < 0.98
