"""Messages on how the numbers were measured."""

import pytest

import gguf_glue
from gguf_glue.report.content.messages import describe_flips

REGRESSION_HEAD = {"architecture": "bert", "labels": ["LABEL_0"], "context": 64}
SENTIMENT_HEAD = {"architecture": "bert", "labels": ["negative", "positive"], "context": 64}


@pytest.mark.parametrize(
    ("model_options", "options", "has_logprobs"),
    [
        ({}, {"tasks": "stsb", "shots": 0}, True),
        ({}, {"tasks": "sst2", "shots": 0, "method": "generate"}, False),
        (SENTIMENT_HEAD, {"tasks": "sst2"}, True),
        (REGRESSION_HEAD, {"tasks": "stsb"}, False),
    ],
    ids=["logits", "generated", "classification_head", "regression_head"],
)
def test_calibrated_flip_rate_is_shown_only_with_logprobs(
    make_model, glue_data, model_options, options, has_logprobs
):
    models = [make_model(f"m{seed}.gguf", seed=seed, **model_options) for seed in range(2)]
    summary = gguf_glue.compare(*models, data=glue_data, limit=4, **options)
    (comparison,) = summary.comparisons
    message = describe_flips(summary.runs[1], comparison)
    assert (f"{comparison.calibrated_flip_rate:.1%}" in message) == has_logprobs
