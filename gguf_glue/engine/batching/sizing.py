"""Compute the limits of a batch, and the parameters of a llama.cpp context that can decode it."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import NamedTuple, Self

from gguf_glue.engine.batching.blocks import TokenBlock

MAX_SEQUENCES = 256  # llama.cpp's LLAMA_MAX_SEQ
MAX_OUTPUTS = 256  # a row of logits takes 4 bytes per vocabulary entry, on the host and the device
SPARE_SEQUENCES = 2  # the last sequence ids: one caches the prefix, one the prefix plus a passage

# A recurrent state can take 50 MB, so there are only as many sequences as typical prompts need.
_TOKENS_PER_RECURRENT_SEQUENCE = 64

# Generation is fast only if many sequences stay in the KV cache and share each decode step.
_KV_CELLS_PER_BATCH_TOKEN = 8
_PARALLEL_REASONING_SEQUENCES = 64
_MIN_REASONING_KV_CELL_LIMIT = 8192
_MAX_GENERATION_KV_CELLS = 16384  # for all free-form replies together: 2 GiB for an 8B model
_KV_CELLS_PER_SLOT = 128  # for a typical free-form reply

# Rounding up gives most tasks the same offload plan, so that runs can share saved blocks.
_KV_CELL_GRANULARITY = 1024


@dataclass(frozen=True)
class BatchLimits:
    """The constraints on each batch of a block."""

    max_tokens: int
    max_sequences: int = MAX_SEQUENCES - SPARE_SEQUENCES
    supports_trees: bool = True  # whether a token of the batch may belong to several sequences
    allow_carryover: bool = False  # whether a batch may reuse KV cells of the previous batch


class GenerationLimits(NamedTuple):
    """The constraints on generating free-form replies in slots."""

    batch_limits: BatchLimits
    kv_cells: int  # for all slots together


@dataclass(frozen=True)
class ContextParams:
    """The parameters of a llama.cpp context that depend on the workload."""

    kv_cells: int  # n_ctx
    max_batch_tokens: int  # n_batch
    ubatch_tokens: int  # n_ubatch
    max_sequences: int = 1  # n_seq_max
    max_outputs: int = 1  # n_outputs_max
    supports_trees: bool = True
    is_classifier: bool = False  # outputs a classifier head's scores instead of token logits
    disable_flash_attention: bool = False


@dataclass(frozen=True)
class Workload:
    """The maximum token count of each part of an example."""

    supports_trees: bool  # whether the model can share a token between sequences
    prefix_tokens: int
    prompt_tokens: int = 0
    reply_tokens: int = 0  # all that is decoded after the prompt
    answer_tokens: int = 1
    reasoning_tokens: int = 0

    @classmethod
    def from_block(cls, block: TokenBlock, supports_trees: bool) -> Self:
        """Return the maxima over the examples of `block`."""
        return cls(
            supports_trees=supports_trees,
            prefix_tokens=len(block.prefix),
            prompt_tokens=max(map(len, block.prompts)),
            reply_tokens=block.max_decoded_reply_tokens,
            answer_tokens=block.max_answer_tokens,
            reasoning_tokens=block.reasoning.max_tokens if block.reasoning else 0,
        )


def merge_context_params(all_params: Iterable[ContextParams]) -> ContextParams:
    """Return the field-wise maximum of `all_params`, which must all be for the same model."""
    values_by_field = zip(*map(astuple, all_params), strict=True)
    return ContextParams(*map(max, values_by_field))


def get_decoder_limits(workload: Workload, batch_tokens: int) -> BatchLimits:
    """Return the batch limits for scoring or constrained generation at ubatch size `batch_tokens`.

    The limits determine how a block is batched, so they must not depend on any example's length.
    """
    kv_cell_limit = max(_KV_CELLS_PER_BATCH_TOKEN * batch_tokens, _MIN_REASONING_KV_CELL_LIMIT)
    reasoning_tokens = _PARALLEL_REASONING_SEQUENCES * workload.reasoning_tokens
    max_tokens = min(batch_tokens + reasoning_tokens, kv_cell_limit)
    if workload.supports_trees:
        return BatchLimits(max_tokens)
    max_sequences = batch_tokens // _TOKENS_PER_RECURRENT_SEQUENCE
    return BatchLimits(max_tokens, max_sequences, supports_trees=False)


def get_decoder_context_params(workload: Workload, batch_tokens: int) -> ContextParams:
    """Return the parameters of a context for the batches that `get_decoder_limits` allows."""
    limits = get_decoder_limits(workload, batch_tokens)
    # A cached passage can be nearly as long as the prompt.
    cached_tokens = workload.prefix_tokens + workload.prompt_tokens
    return ContextParams(
        kv_cells=_round_up_kv_cells(cached_tokens) + max(limits.max_tokens, workload.reply_tokens),
        max_batch_tokens=max(limits.max_tokens, workload.prompt_tokens + workload.reply_tokens),
        ubatch_tokens=batch_tokens,
        max_sequences=limits.max_sequences + SPARE_SEQUENCES,
        max_outputs=max(MAX_OUTPUTS, workload.answer_tokens),
        supports_trees=workload.supports_trees,
    )


def get_generation_limits(workload: Workload, batch_tokens: int) -> GenerationLimits:
    """Return the limits for generating free-form replies at ubatch size `batch_tokens`.

    The KV cells hold two of `workload`'s longest prompts, plus a budget for all replies.
    """
    reply_cells = min(_KV_CELLS_PER_BATCH_TOKEN * batch_tokens, _MAX_GENERATION_KV_CELLS)
    if workload.supports_trees:
        slot_count = reply_cells // _KV_CELLS_PER_SLOT
    else:
        slot_count = batch_tokens // _TOKENS_PER_RECURRENT_SEQUENCE
    # The prefixes of two prompt variants can be in the KV cache at the same time.
    prompt_cells = _round_up_kv_cells(2 * (workload.prefix_tokens + workload.prompt_tokens))
    return GenerationLimits(
        batch_limits=BatchLimits(batch_tokens, slot_count, workload.supports_trees),
        kv_cells=prompt_cells + max(reply_cells, workload.reply_tokens),
    )


def get_generation_context_params(workload: Workload, batch_tokens: int) -> ContextParams:
    """Return the parameters of a context for the batches that `get_generation_limits` allows."""
    limits, kv_cells = get_generation_limits(workload, batch_tokens)
    return ContextParams(
        kv_cells=kv_cells,
        max_batch_tokens=kv_cells,
        ubatch_tokens=batch_tokens,
        max_sequences=limits.max_sequences + SPARE_SEQUENCES,
        max_outputs=MAX_OUTPUTS,
        supports_trees=workload.supports_trees,
    )


def _round_up_kv_cells(token_count: int) -> int:
    """Return the smallest multiple of `_KV_CELL_GRANULARITY` that is greater than `token_count`."""
    return (token_count // _KV_CELL_GRANULARITY + 1) * _KV_CELL_GRANULARITY
