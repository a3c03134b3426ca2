import json
from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from engine_harness import SequentialScorer, run_method, score_batched, tokenize_eval_set
from llama_cpp.llama_grammar import LlamaGrammar

from gguf_glue.engine.llama.grammar import build_answer_grammar

PREDICTIONS_FILE = Path("predictions.jsonl")


def read_predictions():
    return [json.loads(line) for line in PREDICTIONS_FILE.read_text().splitlines()]


@pytest.mark.slow
def test_single_token_answers_match_loglikelihood_argmax(smollm_model):
    options = {"tasks": "demo_sentiment", "limit": 40, "shots": 4}
    (logprobs,) = score_batched(tokenize_eval_set(smollm_model, **options))
    (result,) = run_method(tokenize_eval_set(smollm_model, method="generate", **options))
    assert result.outputs["choice"].tolist() == logprobs.argmax(axis=1).tolist()
    assert set(result.outputs["text"]) == {"positive", "negative"}
    expected_probabilities = np.exp(logprobs).sum(axis=1)
    probabilities = result.outputs["answer_probability"]
    np.testing.assert_allclose(probabilities, expected_probabilities, atol=0.01)


def test_multi_token_answers_match_create_completion(tiny_model, glue_data):
    tokenized = tokenize_eval_set(
        tiny_model, tasks="rte", data=glue_data, shots=0, method="generate"
    )
    block = tokenized.get_only_block()
    # They branch at the second and third token, and one is a prefix of two others.
    token_lists = [[400, 401], [400, 402, 403], [400, 402], [400, 402, 404]]
    answers = [array("i", tokens) for tokens in token_lists]
    grammar = LlamaGrammar.from_string(build_answer_grammar(answers))
    llama = SequentialScorer(tiny_model).llama
    completions = [
        llama.create_completion([*block.prefix, *prompt], grammar=grammar, temperature=0)
        for prompt in block.prompts
    ]
    expected_texts = [completion["choices"][0]["text"] for completion in completions]

    (result,) = run_method(tokenized, [replace(block, answers=[answers] * len(block.prompts))])
    assert list(result.outputs["text"]) == expected_texts
    assert len(set(result.outputs["choice"])) > 1


def test_examples_share_each_generation_step(tiny_model, glue_data, decoded_batch_sizes):
    options = {"tasks": "rte", "data": glue_data, "shots": 0, "reasoning_tokens": 20}
    run_method(tokenize_eval_set(tiny_model, **options))
    assert len(decoded_batch_sizes) < 50  # one example at a time would take 600 batches


def test_reasoning_stops_at_token_limit_or_end_marker(tiny_model, glue_data, sentencepiece):
    max_tokens = 6
    tokenized = tokenize_eval_set(
        tiny_model, tasks="rte", data=glue_data, limit=1, shots=0, reasoning_tokens=max_tokens
    )
    block = tokenized.get_only_block()
    scorer = SequentialScorer(tiny_model)
    generated = []
    for _ in range(max_tokens):
        generated.append(scorer.predict_next_token([*block.prefix, *block.prompts[0], *generated]))

    def generate_reasoning(spec):
        """Return the reasoning text that is generated under `spec`, and its `cut_short` output."""
        (result,) = run_method(tokenized, [replace(block, reasoning=spec)])
        answer = scorer.detokenize(block.answers[0][result.outputs["choice"][0]])
        return result.outputs["text"][0].removesuffix(answer), result.outputs["cut_short"][0]

    assert generate_reasoning(block.reasoning) == (scorer.detokenize(generated) + "\nAnswer:", True)

    # If the second generated token is the marker, only the closing tokens after it are appended.
    marker = generated[1:2]
    after_marker = sentencepiece.encode("done")
    spec = replace(
        block.reasoning,
        closing_tokens=array("i", [*sentencepiece.encode("1"), *marker, *after_marker]),
        end_marker=scorer.detokenize(marker),
    )
    assert generate_reasoning(spec) == (scorer.detokenize(generated[:2] + after_marker), False)


def test_reasoning_of_real_model_is_saved_and_reported(cli, smollm_model):
    options = ["--tasks", "demo_sentiment", "--limit", 4, "--shots", 0, "--reasoning-tokens", 8]
    (run,) = cli.get_json("run", smollm_model, *options)["runs"]
    stdout = cli("run", run["results_file"], "--predictions", PREDICTIONS_FILE).stdout
    report = " ".join(stdout.split())
    truncated_count = run["tasks"]["demo_sentiment"]["reasoning_cut_short"]
    assert "8 tokens of reasoning" in report
    assert f"on {truncated_count} of 4" in report
    predictions = read_predictions()
    assert len(predictions) == 4
    for prediction in predictions:
        reasoning, _, answer = prediction["text"].partition("\nAnswer: ")
        assert 0 < len(reasoning.split()) <= 8
        assert answer == ["negative", "positive"][prediction["predicted"]]
        assert prediction["logprobs"] is None


def test_generated_answers_are_compared_without_calibration_or_kl(cli, tiny_model, glue_data):
    command = ["sweep", tiny_model, "--quants", "Q8_0,Q4_0", "--method", "generate"]
    command += ["--data", glue_data, "--tasks", "stsb,qqp", "--wordings", 1]
    summary = cli.get_json(*command, "--predictions", PREDICTIONS_FILE)
    for task in summary["runs"][0]["tasks"].values():
        assert task["calibrated_score"] == task["score"]
        assert task["calibrated_guess"] == task["guess"]
    assert "KL" not in cli(*command).stdout
    stsb_predictions = [line for line in read_predictions() if line["task"] == "stsb"]
    assert len(stsb_predictions) >= 30
    for prediction in stsb_predictions:
        assert prediction["predicted"] == float(prediction["text"])


def test_reasoning_conflicts_with_method_logits(cli, tiny_model, glue_data):
    command = ["run", tiny_model, "--data", glue_data, "--tasks", "rte", "--method", "logits"]
    message = cli.get_error(*command, "--reasoning-tokens", 5, exit_code=2)
    assert "--reasoning-tokens" in message
    assert "--method generate" in message


def test_reasoning_tokens_must_fit_trained_context(cli, tiny_model, glue_data):
    command = ["run", tiny_model, "--data", glue_data, "--tasks", "rte"]
    message = cli.get_error(*command, "--reasoning-tokens", 2000)
    assert "--reasoning-tokens" in message
    assert "2,048" in message


def test_nan_logits_are_an_error(cli, make_model, glue_data):
    command = ["run", make_model(has_nan_logits=True), "--data", glue_data, "--tasks", "rte"]
    assert "NaN" in cli.get_error(*command, "--method", "generate")
