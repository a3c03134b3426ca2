import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from synthetic_targets import VARIANT_INDICES

from gguf_glue.stats.calibration import can_calibrate, estimate_label_bias


@given(
    gold=arrays(int, 7, elements=st.integers(0, 2), fill=st.nothing()),
    logprobs=arrays(float, (7, 3), elements=st.floats(-20, 0), fill=st.nothing()),
)
def test_label_bias_is_class_balanced_mean_of_other_examples(gold, logprobs):
    biases = estimate_label_bias(logprobs, gold, variant_indices=np.zeros_like(gold))
    for index, bias in enumerate(biases):
        other_logprobs = np.delete(logprobs, index, axis=0)
        other_gold = np.delete(gold, index)
        class_means = [other_logprobs[other_gold == c].mean(axis=0) for c in set(other_gold)]
        assert bias == pytest.approx(np.mean(class_means, axis=0), abs=1e-9)


def test_class_missing_from_a_prompt_variant_causes_no_label_bias():
    gold = np.arange(200) % 2
    gold[VARIANT_INDICES == 0] = 0
    biases = estimate_label_bias(np.eye(2)[gold], gold, VARIANT_INDICES)
    assert biases == pytest.approx(np.full((200, 2), 0.5))


@pytest.mark.parametrize("scale", [1, 400])
@pytest.mark.parametrize(
    ("class_sizes", "expected"),
    [((99, 1), False), ((90, 10), False), ((80, 20), True), ((23, 28, 5), True), ((100,), False)],
)
def test_rare_class_prevents_calibration_at_any_sample_size(class_sizes, expected, scale):
    gold = np.repeat(range(len(class_sizes)), np.array(class_sizes) * scale)
    assert can_calibrate(gold) == expected
