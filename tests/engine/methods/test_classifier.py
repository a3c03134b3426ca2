"""A tiny RoBERTa-like classifier. The tests in converter/ check real ones against Transformers."""

import json
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from fake_glue import write_split
from scipy.special import log_softmax

from gguf_glue.store.reader import read_run

NLI_LABELS = ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"]
PREDICTIONS_FILE = Path("predictions.jsonl")


@pytest.fixture
def make_classifier(make_model):
    """A function that writes a classifier with the outputs `labels` and a 64-token context."""

    def write_classifier(labels=NLI_LABELS):
        return make_model("head.gguf", architecture="bert", labels=labels, context=64)

    return write_classifier


def read_predicted_logprobs():
    return [json.loads(line)["logprobs"] for line in PREDICTIONS_FILE.read_text().splitlines()]


def test_logprobs_come_from_head_with_labels_matched_by_name(
    cli, make_classifier, sentencepiece, tmp_path
):
    premises = ["the cold river", "a slow stone </s>", "a"]
    hypotheses = ["two bells", "was not the wall", "a"]
    write_split(tmp_path, "cb", {"premise": premises, "hypothesis": hypotheses, "label": [0, 1, 2]})
    model = make_classifier()
    cli.get_json(
        "run", model, "--tasks", "cb", "--data", tmp_path, "--predictions", PREDICTIONS_FILE
    )

    pooling_type = llama_cpp.LLAMA_POOLING_TYPE_RANK
    llama = llama_cpp.Llama(str(model), embedding=True, pooling_type=pooling_type, verbose=False)
    bos = sentencepiece.bos_id()
    eos = sentencepiece.eos_id()
    cb_label_order = [NLI_LABELS.index(name) for name in ("ENTAILMENT", "CONTRADICTION", "NEUTRAL")]
    rows = zip(premises, hypotheses, read_predicted_logprobs(), strict=True)
    for premise, hypothesis, logprobs in rows:
        first, second = sentencepiece.encode([premise, hypothesis])
        llama._batch.reset()
        llama._batch.add_sequence([bos, *first, eos, eos, *second, eos], 0, True)
        llama._ctx.decode(llama._batch)
        logits = llama_cpp.llama_get_embeddings_seq(llama.ctx, 0)[: len(NLI_LABELS)]
        expected = log_softmax(logits)[cb_label_order]
        assert np.ptp(expected) > 0.1  # otherwise a wrong label order would pass
        np.testing.assert_allclose(logprobs, expected, atol=0.01)


def test_overlong_input_is_truncated_and_reported(cli, make_classifier, tmp_path):
    columns = {"sentence": ["the " * 100, "the " * 200, "cold"], "label": [0, 1, 1]}
    data = write_split(tmp_path, "sst2", columns)
    model = make_classifier(["Positive", "Negative"])
    command = ["run", model, "--tasks", "sst2", "--data", data]
    assert "2 of 3 examples" in cli(*command, "--predictions", PREDICTIONS_FILE).stdout
    first, second, _ = read_predicted_logprobs()
    assert first == pytest.approx(second, abs=0.01)
    (run,) = cli.get_json(*command)["runs"]
    assert read_run(Path(run["results_file"])).results["sst2"].outputs["truncated"].sum() == 2


def test_regression_head_supports_sweep_and_saved_reference(cli, make_classifier, glue_data):
    model = make_classifier(["LABEL_0"])
    sweep = cli.get_json("sweep", model, "--quants", "Q4_0", "--tasks", "stsb", "--data", glue_data)
    assert sweep["comparisons"][0]["delta"] != 0
    saved_reference = sweep["runs"][0]["results_file"]
    self_comparison = cli.get_json("compare", saved_reference, model, "--out", "elsewhere")
    assert self_comparison["comparisons"][0]["delta"] == 0


@pytest.mark.parametrize(
    ("labels", "options", "expected_terms", "exit_code"),
    [
        (NLI_LABELS, "", ["classifier", "--tasks"], 2),
        (NLI_LABELS, "--tasks rte", ["rte", "entailment, not_entailment", "CONTRADICTION"], 1),
        (["LABEL_0", "LABEL_1", "LABEL_2"], "--tasks mnli", ["LABEL_2", "id2label"], 1),
        (NLI_LABELS, "--tasks mnli --prompt lm-eval", ["needs --prompt classifier"], 2),
        (NLI_LABELS, "--tasks mnli --method generate", ["classifier", "--method generate"], 2),
        (NLI_LABELS, "--tasks mnli --depth 9", ["head.gguf", "--depth"], 2),
        (NLI_LABELS, "--tasks copa", ["classifier", "copa"], 2),
    ],
)
def test_unsupported_task_or_option_is_rejected(
    cli, make_classifier, glue_data, labels, options, expected_terms, exit_code
):
    command = ["run", make_classifier(labels), "--data", glue_data, *options.split()]
    message = cli.get_error(*command, exit_code=exit_code)
    for term in expected_terms:
        assert term in message


def test_classifier_cannot_be_compared_with_decoder(cli, make_classifier, tiny_model, glue_data):
    command = ["compare", make_classifier(), tiny_model, "--data", glue_data, "--tasks", "mnli"]
    message = cli.get_error(*command, exit_code=2)
    assert tiny_model.name in message
    assert "--prompt classifier" in message
