import json
import re
from dataclasses import replace

import numpy as np
import pytest
from engine_harness import (
    BATCH_TOKENS,
    run_method,
    score_batched,
    score_sequentially,
    tokenize_eval_set,
)
from fake_glue import write_split

import gguf_glue
from gguf_glue.engine.llama.log import capture_log
from gguf_glue.tasks.task_dataset import build_eval_set


@pytest.mark.parametrize("task", ["mnli", "stsb", "sst2"])
@pytest.mark.parametrize("prompt", ["default", "lm-eval"])
def test_batched_logprobs_equal_sequential_logprobs(tiny_model, glue_data, task, prompt):
    tokenized = tokenize_eval_set(tiny_model, tasks=task, data=glue_data, limit=20, prompt=prompt)
    first_block = next(iter(tokenized.blocks.values()))
    expected = np.array(score_sequentially(tokenized, first_block))
    assert np.ptp(expected, axis=0).min() > 0.1  # otherwise permuted examples would pass
    np.testing.assert_allclose(score_batched(tokenized)[0], expected, atol=0.01)


def test_batched_logprobs_equal_sequential_logprobs_on_real_model(smollm_model):
    tokenized = tokenize_eval_set(smollm_model, tasks="demo_inference", limit=4, shots=1)
    expected = score_sequentially(tokenized, tokenized.get_only_block())
    np.testing.assert_allclose(score_batched(tokenized)[0], expected, atol=0.03)


def test_prompt_longer_than_batch_is_not_truncated(tiny_model, tmp_path):
    columns = {"sentence": ["cold river " * 200, "slow"], "label": [0, 1]}
    data = write_split(tmp_path, "sst2", columns)
    tokenized = tokenize_eval_set(tiny_model, tasks="sst2", data=data, shots=0)
    block = tokenized.get_only_block()
    assert block.max_example_tokens - len(block.prefix) > BATCH_TOKENS
    expected = score_sequentially(tokenized, block)
    np.testing.assert_allclose(score_batched(tokenized)[0], expected, atol=0.01)


def test_quantized_block_logprobs_do_not_depend_on_earlier_blocks(tiny_model, glue_data):
    gguf_glue.sweep(tiny_model, "Q4_0", tasks="wnli", data=glue_data, limit=30)
    quantized_model = "results/models/tiny-Q4_0.gguf"
    tokenized = tokenize_eval_set(quantized_model, tasks="cola,sst2,rte", data=glue_data)
    for block, logprobs in zip(tokenized.blocks.values(), score_batched(tokenized), strict=True):
        (in_new_context,) = score_batched(tokenized, [block])
        np.testing.assert_array_equal(in_new_context, logprobs)


def test_prefix_is_decoded_once_per_task_and_token_count_is_exact(
    tiny_model, glue_data, decoded_batch_sizes
):
    tokenized = tokenize_eval_set(tiny_model, tasks="sst2", data=glue_data, wordings=1)
    blocks = list(tokenized.blocks.values())
    token_count = sum(result.token_count for result in run_method(tokenized))
    assert len(blocks) == 3
    assert decoded_batch_sizes.count(len(blocks[0].prefix)) == 1
    assert token_count == sum(decoded_batch_sizes)


@pytest.mark.parametrize(
    "options", [{"tasks": "sst2", "limit": 100}, {"text": "chat", "text_tokens": 1}]
)
def test_logits_are_reduced_while_next_batch_decodes(tiny_model, glue_data, llama_calls, options):
    gguf_glue.run(tiny_model, data=glue_data, threads=2, **options)
    call_log = "".join(llama_calls).replace("-", "")
    assert len(re.findall(r"\(r+\)", call_log)) > 3  # between a decode call and its wait
    assert call_log.count(")r") == 1  # after a wait, which only the block's last batch needs


def test_logprobs_do_not_depend_on_thread_count(smollm_model):
    tokenized = tokenize_eval_set(smollm_model, tasks="demo_answers", limit=4, shots=2)
    np.testing.assert_array_equal(
        score_batched(tokenized, threads=1), score_batched(tokenized, threads=3)
    )


def test_flash_attention_is_enabled(tiny_model, glue_data):
    with capture_log() as log:
        score_batched(tokenize_eval_set(tiny_model, tasks="wnli", data=glue_data))
    assert "flash attention enabled" in log.text.lower()


@pytest.mark.slow
@pytest.mark.parametrize("split_name", ["sst2", "rte", "mnli_matched", "cb", "copa"])
def test_logprobs_match_lm_evaluation_harness(smollm_model, benchmark_directory, split_name):
    task = split_name.partition("_")[0]
    lines = (benchmark_directory / f"reference/lm-eval/{task}.jsonl").read_text().splitlines()
    expected_by_row = {record["row"]: record["logprobs"] for record in map(json.loads, lines)}
    data = benchmark_directory / "data/hub"
    eval_set = build_eval_set({"tasks": task, "prompt": "lm-eval", "data": data})
    (sample,) = (sample for sample in eval_set.task_samples if sample.split.name == split_name)
    indices = [sample.row_indices.index(row) for row in expected_by_row]
    subset = replace(
        sample,
        block_sizes=(len(indices),),
        row_indices=tuple(expected_by_row),
        inputs=tuple(sample.inputs[index] for index in indices),
        metadata=tuple(sample.metadata[index] for index in indices) if sample.metadata else (),
    )
    tokenized = tokenize_eval_set(smollm_model, replace(eval_set, task_samples=(subset,)))
    (logprobs,) = score_batched(tokenized)
    answer_lengths = [list(map(len, answers)) for answers in tokenized.get_only_block().answers]
    errors = np.abs(logprobs - list(expected_by_row.values())) / answer_lengths  # per token
    print(f"{task}: {len(errors)} rows, mean error {errors.mean():.4f}, max {errors.max():.4f}")
    assert errors.mean() < 0.01
    assert errors.max() < 0.06
