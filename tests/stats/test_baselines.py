import numpy as np
import pytest
from synthetic_targets import make_targets

from gguf_glue.stats.baselines import compute_constant_baseline, compute_random_baseline

# MRPC's validation split has 129 negative and 279 positive examples.
MRPC_TARGETS = make_targets(np.repeat([0, 1], [129, 279]), metrics=("accuracy", "f1"))


def test_constant_baseline_on_mrpc_predicts_the_positive_class():
    assert compute_constant_baseline(MRPC_TARGETS) == pytest.approx((68.38 + 81.22) / 2, abs=0.01)


def test_random_baseline_on_mrpc_predicts_each_class_for_half_the_examples():
    expected_f1 = 100 * 279 / (279 + 204)
    assert compute_random_baseline(MRPC_TARGETS) == pytest.approx((50 + expected_f1) / 2)
