"""Partition a block so that a passage (a long, shared prompt prefix) is decoded once."""

from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gguf_glue.engine.batching.blocks import TokenBlock, Tokens, get_common_prefix_length
from gguf_glue.engine.batching.sizing import BatchLimits

# Below this length, decoding a prefix again in the next batch costs less than ending a batch early.
_MIN_PASSAGE_TOKENS = 96


class ExampleGroup(NamedTuple):
    """Examples that are batched together, after `passage` has been decoded into the KV cache."""

    example_indices: list[int]
    passage: Tokens  # a prefix of each of their prompts, cached between batches; may be empty


class _GroupSize(NamedTuple):
    """What the examples of one passage occupy in a batch."""

    passage_length: int
    token_count: int
    output_count: int  # rows of logits


def split_by_passage(
    block: TokenBlock, limits: BatchLimits, *, branching: bool
) -> Iterator[ExampleGroup]:
    """Yield `ExampleGroup`s that partition `block`'s examples so that no passage is decoded twice.

    If `limits.supports_trees`, passages whose examples fit in one batch are packed into groups of
    one batch each, with an empty `passage`. Any other passage gets a separate group, and stays in
    the KV cache. Examples with no passage come last. `branching` means that every answer of an
    example is decoded, instead of only one.
    """
    unshared_examples: list[int] = []
    packed_examples: list[int] = []
    packed_token_count = 0
    packed_output_count = 0
    for examples in _group_by_leading_tokens(block.prompts):
        if len(examples) == 1 and not _has_long_branching_prompt(block, examples[0], branching):
            unshared_examples += examples
            continue
        size = _measure_group(block, examples, branching)
        if (
            not limits.supports_trees
            or size.token_count > limits.max_tokens
            or size.output_count > limits.max_sequences
        ):
            yield ExampleGroup(examples, passage=block.prompts[examples[0]][: size.passage_length])
            continue
        if (
            packed_token_count + size.token_count > limits.max_tokens
            or packed_output_count + size.output_count > limits.max_sequences
        ):
            yield ExampleGroup(packed_examples, passage=array("i"))
            packed_examples = []
            packed_token_count = 0
            packed_output_count = 0
        packed_examples += examples
        packed_token_count += size.token_count
        packed_output_count += size.output_count
    for examples in (packed_examples, unshared_examples):
        if examples:
            yield ExampleGroup(examples, passage=array("i"))


def _group_by_leading_tokens(prompts: list[Tokens]) -> Iterable[list[int]]:
    """Return the indices of `prompts`, grouped by their first `_MIN_PASSAGE_TOKENS` tokens.

    A prompt that is no longer than that is a group by itself.
    """
    groups: dict[bytes | int, list[int]] = {}
    for index, prompt in enumerate(prompts):
        key = bytes(prompt[:_MIN_PASSAGE_TOKENS]) if len(prompt) > _MIN_PASSAGE_TOKENS else index
        groups.setdefault(key, []).append(index)
    return groups.values()


def _has_long_branching_prompt(block: TokenBlock, example: int, branching: bool) -> bool:
    """Return whether `example` has a long prompt that several decoded answers share."""
    return (
        branching
        and len(block.prompts[example]) > _MIN_PASSAGE_TOKENS
        and sum(len(answer) > 1 for answer in block.answers[example]) > 1
    )


def _measure_group(block: TokenBlock, examples: list[int], branching: bool) -> _GroupSize:
    """Return the size of `examples` in a batch that holds their common prefix once."""
    prompts = [block.prompts[example] for example in examples]
    # The last token of a prompt outputs logits, so it is always decoded with its answers.
    max_passage_length = min(map(len, prompts)) - 1
    passage_length = min(get_common_prefix_length(min(prompts), max(prompts)), max_passage_length)
    prompt_tokens = passage_length + sum(len(prompt) - passage_length for prompt in prompts)
    if branching:
        reply_tokens = sum(len(answer) - 1 for index in examples for answer in block.answers[index])
        output_count = len(examples) + reply_tokens
    else:
        reply_tokens = len(examples) * block.max_decoded_reply_tokens
        output_count = len(examples)
    return _GroupSize(passage_length, prompt_tokens + reply_tokens, output_count)
