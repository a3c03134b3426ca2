import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from gguf_glue.stats.clusters import estimate_clustered_mean


@given(
    values=arrays(
        np.int64,
        shape=st.tuples(st.integers(2, 12), st.integers(1, 5)),
        elements=st.integers(0, 100),
        fill=st.nothing(),
    )
)
def test_equal_sized_clusters_give_students_t_interval_of_their_means(values):
    cluster_count, cluster_size = values.shape
    cluster_means = values.mean(axis=1)
    assume(np.ptp(cluster_means))
    estimate = estimate_clustered_mean(
        values.ravel(), np.arange(cluster_count).repeat(cluster_size)
    )
    expected = stats.ttest_1samp(cluster_means, 0).confidence_interval()
    assert estimate.interval == pytest.approx(expected, abs=1e-6)
