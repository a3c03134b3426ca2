"""Batch planning, checked against a model of llama.cpp's attention mask."""

from array import array
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gguf_glue.engine.batching.blocks import TokenBlock
from gguf_glue.engine.batching.prefix_trees import plan_prompts, plan_scoring
from gguf_glue.engine.batching.sizing import MAX_OUTPUTS, BatchLimits
from gguf_glue.engine.llama.context import compute_logprobs
from gguf_glue.engine.methods.loglikelihood import add_logprobs

ANSWERS_PER_EXAMPLE = 3
TOKEN_LIMITS = st.sampled_from([8, 64, 1024])


class KvCell(NamedTuple):
    position: int
    token: int
    sequence_ids: range


def build_block(prompts, answers):
    """Return a block with no prefix, from nested lists of token ids."""
    return TokenBlock(
        prefix=array("i"),
        prompts=[array("i", prompt) for prompt in prompts],
        answers=[[array("i", answer) for answer in choices] for choices in answers],
    )


@st.composite
def draw_block(draw):
    """Draw a block of up to 400 examples. A small vocabulary forces every kind of overlap."""
    token_ids = st.integers(0, draw(st.sampled_from([2, 3, 1000])) - 1)
    prompts = st.lists(token_ids, min_size=1, max_size=draw(st.sampled_from([2, 30])))
    answers = st.lists(token_ids, min_size=1, max_size=draw(st.sampled_from([4, 1])))
    choices = st.lists(answers, min_size=ANSWERS_PER_EXAMPLE, max_size=ANSWERS_PER_EXAMPLE)
    examples = draw(st.lists(st.tuples(prompts, choices), min_size=1, max_size=20))
    # Hypothesis cannot draw enough examples to reach the sequence and output limits, so the rest
    # are copies, each with one token inserted into its prompt.
    total_count = draw(st.sampled_from([len(examples), 400]))
    insertion_index = draw(st.integers(0, 30))
    originals = list(examples)
    for index in range(len(originals), total_count):
        copy_index, original_index = divmod(index, len(originals))
        prompt, original_choices = originals[original_index]
        new_prompt = [*prompt[:insertion_index], copy_index, *prompt[insertion_index:]]
        examples.append((new_prompt, original_choices))
    return build_block([prompt for prompt, _ in examples], [choices for _, choices in examples])


def build_limits(max_tokens, supports_trees):
    max_sequences = 256 if supports_trees else 8
    return BatchLimits(max_tokens, max_sequences, supports_trees)


def list_kv_cells(batch):
    """Return the KV cell that llama.cpp fills for each token of `batch`."""
    columns = (batch.positions, batch.tokens, batch.first_sequence_ids, batch.sequence_counts)
    return [
        KvCell(position, token, range(first_id, first_id + count))
        for position, token, first_id, count in zip(*columns, strict=True)
    ]


def list_attended_tokens(cells, index):
    """Return the (position, token) pairs that llama.cpp's mask lets `cells[index]` attend to.

    These are the tokens of the cell's first sequence, up to the cell's position.
    """
    query = cells[index]
    sequence_id = query.sequence_ids[0]
    return [
        (cell.position, cell.token)
        for cell in cells
        if sequence_id in cell.sequence_ids and cell.position <= query.position
    ]


@pytest.mark.parametrize("supports_trees", [True, False])
@given(block=draw_block(), max_tokens=TOKEN_LIMITS)
def test_every_answer_token_is_predicted_once_from_exactly_its_prefix(
    block, max_tokens, supports_trees
):
    limits = build_limits(max_tokens, supports_trees)
    predictions = defaultdict(list)
    for batch in plan_scoring(block, limits):
        assert len(batch.tokens) <= limits.max_tokens or len(batch.examples) == 1
        assert len(batch.examples) <= limits.max_sequences
        assert len(batch.logit_targets) <= MAX_OUTPUTS
        cells = list_kv_cells(batch)
        for index, targets in batch.logit_targets.items():
            attended_tokens = list_attended_tokens(cells, index)
            for example, answer_index, token in targets:
                predictions[example, answer_index].append((attended_tokens, token))
    for example, prompt in enumerate(block.prompts):
        for answer_index, answer in enumerate(block.answers[example]):
            expected = [
                (list(enumerate(prompt + answer[:offset])), token)
                for offset, token in enumerate(answer)
            ]
            assert sorted(predictions[example, answer_index]) == expected


@settings(max_examples=25)
@given(block=draw_block())
def test_shared_prefix_is_decoded_once_per_batch(block):
    for batch in plan_scoring(block, BatchLimits(128)):
        cells = list_kv_cells(batch)
        prefixes = {tuple(list_attended_tokens(cells, index)) for index in range(len(cells))}
        assert len(prefixes) == len(batch.tokens)


@given(block=draw_block(), max_tokens=TOKEN_LIMITS)
def test_without_trees_sequences_share_no_token_and_have_equal_length(block, max_tokens):
    for batch in plan_scoring(block, build_limits(max_tokens, supports_trees=False)):
        assert set(batch.sequence_counts) == {1}
        sequence_lengths = np.bincount(batch.first_sequence_ids)
        assert len(set(sequence_lengths)) == 1


def test_without_trees_answers_on_one_path_share_a_sequence():
    block = build_block([[7]], [[[1], [2, 0], [2, 1], [3]]])
    (batch,) = plan_scoring(block, build_limits(64, supports_trees=False))
    assert list(batch.tokens) == [7, 2]


@pytest.mark.parametrize("supports_trees", [True, False])
@given(block=draw_block(), max_tokens=TOKEN_LIMITS)
def test_each_prompt_gets_one_sequence_with_cells_reserved_for_its_reply(
    block, max_tokens, supports_trees
):
    planned_examples = []
    for batch in plan_prompts(block, build_limits(max_tokens, supports_trees)):
        required_cells = len(batch.tokens) + len(batch.examples) * block.max_decoded_reply_tokens
        assert required_cells <= max_tokens or len(batch.examples) == 1
        cells = list_kv_cells(batch)
        for index, targets in batch.logit_targets.items():
            for example, _, _ in targets:
                assert list_attended_tokens(cells, index) == list(enumerate(block.prompts[example]))
                assert batch.examples.index(example) in cells[index].sequence_ids
                planned_examples.append(example)
    assert sorted(planned_examples) == list(range(len(block.prompts)))


def apply_carryover(batch, previous_sequences):
    """Return the tokens that each sequence of `batch` has in the KV cache before its decode."""
    sequences = [[] for _ in batch.examples]
    for sequence_id, length in enumerate(batch.carryover_lengths):
        sequences[sequence_id] = previous_sequences[batch.carryover_sequence_id][:length]
        assert len(sequences[sequence_id]) == length
    return sequences


@pytest.mark.parametrize("plan_batches", [plan_scoring, plan_prompts])
@given(block=draw_block(), max_tokens=TOKEN_LIMITS)
def test_carried_over_cells_are_a_prefix_of_the_previous_batchs_last_sequence(
    block, max_tokens, plan_batches
):
    sequences = []
    predictions = set()
    for batch in plan_batches(block, BatchLimits(max_tokens, allow_carryover=True)):
        sequences = apply_carryover(batch, sequences)
        for index, cell in enumerate(list_kv_cells(batch)):
            first_sequence = sequences[cell.sequence_ids[0]]
            for sequence_id in cell.sequence_ids:
                assert len(sequences[sequence_id]) == cell.position
                assert sequences[sequence_id] == first_sequence[: cell.position]
                sequences[sequence_id].append(cell.token)
            for example, answer_index, target_token in batch.logit_targets.get(index, []):
                expected = [*block.prompts[example], *block.answers[example][answer_index]]
                assert [*first_sequence, target_token] == expected[: cell.position + 2]
                predictions.add((example, answer_index, cell.position))
    if plan_batches is plan_scoring:
        answer_token_count = sum(len(answer) for choices in block.answers for answer in choices)
        assert len(predictions) == answer_token_count


@pytest.mark.parametrize("max_tokens", [512, 2048, 4096])
def test_small_prompt_groups_fill_batches_and_each_prefix_is_decoded_once(max_tokens):
    variant_count = 8
    prefix_length = 300
    suffix_length = 40
    prompts = [
        [variant] * prefix_length + [100 + example] * suffix_length
        for variant in range(variant_count)
        for example in range(25)
    ]
    block = build_block(prompts, [[[0], [1]]] * len(prompts))
    batches = plan_scoring(block, BatchLimits(max_tokens, allow_carryover=True))
    batch_sizes = [len(batch.tokens) for batch in batches]
    assert sum(batch_sizes) == variant_count * prefix_length + len(prompts) * suffix_length
    assert min(batch_sizes[:-1]) > max_tokens - (prefix_length + suffix_length)


def test_paths_beyond_max_sequences_go_to_a_second_batch():
    block = build_block([[token] for token in range(300)], [[[0]]] * 300)
    assert [len(batch.examples) for batch in plan_scoring(block, BatchLimits(4096))] == [254, 46]


def test_outputs_beyond_max_outputs_go_to_a_second_batch():
    block = build_block([[token] for token in range(100)], [[[1, 2, 3, 4]]] * 100)
    output_counts = [len(batch.logit_targets) for batch in plan_scoring(block, BatchLimits(4096))]
    assert output_counts == [MAX_OUTPUTS, 4 * 100 - MAX_OUTPUTS]


def test_answer_logprob_is_the_sum_over_its_tokens():
    # Two of the three answers share their first token.
    block = build_block([[0]], [[[1], [2, 0], [2, 1]]])
    (batch,) = plan_scoring(block, BatchLimits(512))
    assert list(batch.tokens) == [0, 2]
    weights_after_prompt = [1, 2, 5]  # unnormalized probabilities
    weights_after_token_2 = [6, 3, 1]
    logits = np.log([weights_after_prompt, weights_after_token_2], dtype=np.float32) + 100
    totals = [np.zeros(3, dtype=np.float32)]
    add_logprobs(totals, batch, list(map(compute_logprobs, logits, batch.get_target_tokens())))
    assert np.exp(totals[0]) == pytest.approx([2 / 8, 5 / 8 * 6 / 10, 5 / 8 * 3 / 10], rel=1e-4)
