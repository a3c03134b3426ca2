"""Models that load, but give NaN logits, constant predictions or improbable answers."""

import gguf
import numpy as np
import pytest
from data_files import make_reviews, write_rows
from synthetic_runs import make_logprobs, make_run, summarize

from gguf_glue.report.content.warnings import collect_warnings


def collect_prediction_warnings(gold, predictions):
    """Return the report's warnings for "my-model" giving `predictions` on "my-task"."""
    run = make_run("my-model", {"my-task": gold}, {"my-task": make_logprobs(predictions)})
    return collect_warnings(summarize([run]))


def test_non_finite_logit_error_names_the_example(cli, make_model, sentencepiece):
    model_path = make_model()
    reader = gguf.GGUFReader(model_path, "r+")
    embeddings = next(tensor for tensor in reader.tensors if tensor.name == "token_embd.weight")
    embeddings.data[sentencepiece.encode("Ж")[-1]] = np.nan
    reader.data.flush()
    rows = make_reviews(20)
    rows[13]["text"] = "a Ж here"
    error = cli.get_error("run", model_path, "--tasks", write_rows(rows), "--wordings", 1)
    for term in ("NaN", "rows", "row 13", "Text: a Ж here"):
        assert term in error


def test_constant_predictions_give_a_warning_only_if_gold_is_balanced():
    balanced = [0, 1] * 50
    skewed = [0] + [1] * 99
    (warning,) = collect_prediction_warnings(gold=balanced, predictions=skewed)
    for term in ("one answer", "my-model", "my-task"):
        assert term in warning
    assert collect_prediction_warnings(gold=balanced, predictions=balanced) == []
    assert collect_prediction_warnings(gold=skewed, predictions=skewed) == []


@pytest.mark.slow
def test_many_long_labels_are_improbable_only_for_a_random_model(cli, smollm_model, tiny_model):
    subjects = "card", "transfer", "refund", "deposit", "top_up", "statement", "direct_debit"
    states = "not_arrived", "pending_too_long", "fee_charged", "declined", "shown_twice"
    labels = [f"{subject}_{state}" for subject in subjects for state in states]
    rows = [{"text": f"My {label.replace('_', ' ')}, why?", "label": label} for label in labels]
    options = "--tasks", write_rows(rows), "--limit", 6, "--wordings", 1
    summary = cli.get_json("run", smollm_model, tiny_model, *options)
    assert [run["tasks"]["rows"]["improbable_answers"] for run in summary["runs"]] == [False, True]
