import numpy as np
import pytest
from synthetic_targets import VARIANT_INDICES, make_targets

from gguf_glue.analysis.predictions import Predictions
from gguf_glue.analysis.summary import CALIBRATED_SCORE, RAW_SCORE
from gguf_glue.stats.metrics import compute_score


def simulate_predictions(signal, bias=0.0, positive_rate=0.2, noise=1.0):
    """Return binary predictions whose logits add `signal` to gold and `bias` to label 0."""
    rng = np.random.default_rng(0)
    gold = (rng.random(4000) < positive_rate).astype(int)
    logprobs = signal * np.eye(2)[gold] + noise * rng.normal(size=(4000, 2)) + [bias, 0]
    return Predictions(make_targets(gold), {"logprobs": logprobs})


def make_regression_targets(gold, **clustering):
    """Return targets for Pearson's correlation, with the labels 0 to 5."""
    return make_targets(gold, ("pearson",), 0, label_values=np.arange(6.0), **clustering)


def test_regression_prediction_is_expected_value_over_labels():
    logprobs = np.log([[0.01, 1e-9, 1e-9, 1e-9, 0.02, 0.01]])
    predictions = Predictions(make_regression_targets([3]), {"logprobs": logprobs})
    assert predictions.raw_predictions == pytest.approx([0.5 * 4 + 0.25 * 5])
    assert predictions.get_predicted(CALIBRATED_SCORE) == predictions.raw_predictions


def test_correlation_ignores_offsets_of_prompt_variants():
    gold = np.tile(np.linspace(0, 5, 25), 8)
    targets = make_regression_targets(gold, variant_indices=VARIANT_INDICES)
    predictions = Predictions(targets, {"value": gold + 3 * VARIANT_INDICES})
    assert compute_score(targets, predictions.get_predicted(RAW_SCORE)) == pytest.approx(100)


def test_calibration_preserves_score_of_accurate_model_on_imbalanced_classes():
    predictions = simulate_predictions(signal=2.5)
    raw_score = predictions.estimate_score(RAW_SCORE).value
    assert raw_score > 95
    assert predictions.estimate_score(CALIBRATED_SCORE).value == pytest.approx(raw_score, abs=2)


def test_calibration_removes_label_bias():
    predictions = simulate_predictions(signal=2.5, bias=20, positive_rate=0.5)
    assert predictions.estimate_score(RAW_SCORE).value < 52
    assert predictions.estimate_score(CALIBRATED_SCORE).value > 95


@pytest.mark.parametrize(("positive_rate", "noise"), [(0.2, 1), (0.5, 1), (0.5, 0)])
def test_model_that_ignores_its_input_stays_at_chance_after_calibration(positive_rate, noise):
    predictions = simulate_predictions(0, bias=-0.7, positive_rate=positive_rate, noise=noise)
    assert predictions.estimate_score(CALIBRATED_SCORE).value == pytest.approx(50, abs=2.5)


def test_calibration_removes_label_bias_of_each_prompt_variant():
    gold = np.tile([0, 1], 100)
    bias_by_variant = np.array([[-9, 0], [9, 0]] * 4)
    logprobs = np.eye(2)[gold] + bias_by_variant[VARIANT_INDICES]
    targets = make_targets(gold, variant_indices=VARIANT_INDICES)
    predictions = Predictions(targets, {"logprobs": logprobs})
    assert predictions.estimate_score(RAW_SCORE).value == pytest.approx(50, abs=2)
    assert predictions.estimate_score(CALIBRATED_SCORE).value == 100
