"""Batched scoring of each decoder architecture, against decoding one example at a time."""

import random
from array import array
from dataclasses import replace

import numpy as np
import pytest
from engine_harness import (
    SequentialScorer,
    run_method,
    score_batched,
    score_sequentially,
    tokenize_eval_set,
)

import gguf_glue
from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.records import concatenate_outputs

ARCHITECTURES = {
    "sliding window": "gemma3",
    "mixture of experts": "qwen3moe",
    "recurrent": "mamba",
    "hybrid with convolutions": "lfm2",
    "hybrid with delta nets": "qwen35",
}


@pytest.fixture(params=ARCHITECTURES.values(), ids=ARCHITECTURES)
def model(request, make_model):
    return make_model(architecture=request.param)


def test_batched_logprobs_equal_sequential_logprobs(model, glue_data):
    tokenized = tokenize_eval_set(model, tasks="mnli,sst2", data=glue_data, limit=21, shots=2)
    for block, logprobs in zip(tokenized.blocks.values(), score_batched(tokenized), strict=True):
        expected = np.array(score_sequentially(tokenized, block))
        np.testing.assert_allclose(logprobs, expected, atol=0.02)
        # The tolerance must be too tight for permuted examples or a missing prefix to pass.
        assert np.ptp(expected, axis=0).max() > 0.1
        (without_prefix,) = score_batched(tokenized, [replace(block, prefix=array("i"))])
        assert np.abs(without_prefix - expected).max() > 0.1


@pytest.mark.parametrize("depth", [0, 560])
def test_prompt_variants_in_one_block_score_as_in_separate_blocks(model, glue_data, depth):
    options = {"tasks": "sst2", "data": glue_data, "limit": 100, "shots": 2, "depth": depth}
    tokenized = tokenize_eval_set(model, **options)
    groups = tokenized.get_only_block().prompt_groups
    assert len({bytes(group.prefix) for group in groups}) == 4
    (combined,) = run_method(tokenized)
    separate = [run_method(tokenized, [group])[0] for group in groups]
    expected = concatenate_outputs([result.outputs["logprobs"] for result in separate])
    np.testing.assert_allclose(combined.outputs["logprobs"], expected, atol=0.02)
    assert combined.token_count <= sum(result.token_count for result in separate)


def test_prompt_variants_in_one_block_reason_as_in_separate_blocks(model, glue_data):
    tokenized = tokenize_eval_set(
        model, tasks="sst2", data=glue_data, limit=100, shots=4, reasoning_tokens=4
    )
    (combined,) = run_method(tokenized)
    separate = run_method(tokenized, tokenized.get_only_block().prompt_groups)
    expected_texts = np.concatenate([result.outputs["text"] for result in separate])
    assert np.mean(combined.outputs["text"] == expected_texts) > 0.9  # rounding can flip a near tie
    assert len(set(expected_texts)) > 4


def test_hybrid_cache_is_not_modified_while_batch_decodes(make_model, glue_data, llama_calls):
    model = make_model(architecture="lfm2")
    score_batched(tokenize_eval_set(model, tasks="sst2", data=glue_data, limit=30))
    call_log = "".join(llama_calls)
    assert ")-" in call_log  # a sequence is removed after a synchronization
    assert "(-" not in call_log  # and never directly after a decode call


def test_block_logprobs_do_not_depend_on_earlier_blocks(model, glue_data):
    tokenized = tokenize_eval_set(model, tasks="rte,sst2", data=glue_data, limit=270, shots=1)
    for block, logprobs in zip(tokenized.blocks.values(), score_batched(tokenized), strict=True):
        (in_new_context,) = score_batched(tokenized, [block])
        np.testing.assert_array_equal(in_new_context, logprobs)


def test_prefix_is_not_decoded_per_example(model, glue_data):
    tokenized = tokenize_eval_set(model, tasks="wnli", data=glue_data)
    block = tokenized.get_only_block()
    (result,) = run_method(tokenized)
    prompt_tokens = sum(map(len, block.prompts))
    repeated_prefix_tokens = len(block.prefix) * len(block.prompts)
    assert prompt_tokens / 4 < result.token_count < repeated_prefix_tokens / 4


def test_reasoning_matches_sequential_greedy_decoding(model, glue_data, sentencepiece):
    max_tokens = 30
    tokenized = tokenize_eval_set(
        model, tasks="mnli", data=glue_data, limit=10, shots=1, reasoning_tokens=max_tokens
    )
    block = next(iter(tokenized.blocks.values()))
    (result,) = run_method(tokenized, [block])
    scorer = SequentialScorer(model)
    match_count = 0
    for prompt, reply in zip(block.prompts, result.outputs["text"], strict=True):
        generated = []
        while len(generated) < max_tokens:
            token = scorer.predict_next_token([*block.prefix, *prompt, *generated])
            if token == sentencepiece.eos_id():
                break
            generated.append(token)
        if reply.lstrip().startswith(scorer.detokenize(generated).lstrip()):
            match_count += 1
    assert match_count >= 0.75 * len(block.prompts)  # in 30 steps, rounding can flip a near tie
    assert len(set(result.outputs["text"])) > 1


def test_run_returns_summary_with_footprint(model, glue_data):
    (run,) = gguf_glue.run(model, tasks="stsb", data=glue_data).runs
    assert run.examples == 30
    assert run.footprint.memory_bytes > run.model.parameters * run.model.bits_per_weight / 8


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "mamba", "qwen35"])
@pytest.mark.parametrize("method", ["logits", "generate"])
def test_long_shared_passage_is_decoded_once(make_model, architecture, method):
    generator = random.Random(0)

    def generate_tokens(count):
        return array("i", generator.choices(range(300, 1000), k=count))

    # The first passage's questions overflow a batch, and the others' would span batch boundaries.
    passages = [generate_tokens(length) for length in (300, 150, 200, 120, 250)]
    question_counts = [18, 2, 2, 2, 2]
    question_tokens = 20
    prompts = [
        passage + generate_tokens(question_tokens)
        for passage, question_count in zip(passages, question_counts, strict=True)
        for _ in range(question_count)
    ]
    unshared_prompts = [generate_tokens(30), generate_tokens(100)]
    prompts += unshared_prompts
    generator.shuffle(prompts)
    answers = [[generate_tokens(1) for _ in range(generator.randint(2, 4))] for _ in prompts]
    block = TokenBlock(generate_tokens(40), prompts, answers)
    model = make_model(architecture=architecture)
    tokenized = tokenize_eval_set(model, tasks="demo_answers", method=method)

    (result,) = run_method(tokenized, [block])
    distinct_tokens = sum(map(len, [block.prefix, *passages, *unshared_prompts]))
    distinct_tokens += question_tokens * sum(question_counts)
    # Random tokens can coincide, and a recurrent model pads one of the unshared prompts.
    assert distinct_tokens - 5 <= result.token_count <= distinct_tokens + 70
    for example, expected in enumerate(score_sequentially(tokenized, block)):
        if method == "generate":
            assert max(expected) - expected[result.outputs["choice"][example]] < 0.02
        else:
            logprobs = result.outputs["logprobs"][example, : len(expected)]
            np.testing.assert_allclose(logprobs, expected, atol=0.02)
