"""Measure a model's cost in single-sequence inference: memory, latency and generation speed."""

from array import array
from collections.abc import Callable
from time import perf_counter

from gguf_glue import defaults
from gguf_glue.engine.batching.blocks import Tokens
from gguf_glue.engine.batching.prefix_trees import Batch
from gguf_glue.engine.batching.sizing import ContextParams
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.devices import describe_host
from gguf_glue.engine.llama.model import Model
from gguf_glue.records import Footprint, Settings

_MICRO_BATCH_TOKENS = 512  # llama.cpp's default
_GENERATED_TOKENS = 24
_MAX_TIMING_RUNS = 3
_TIMING_BUDGET_SECONDS = 0.3


def measure_min_seconds(function: Callable[[], object]) -> float:
    """Return the shortest duration of a few calls of `function`, or of one call if it is slow."""
    durations: list[float] = []
    while len(durations) < _MAX_TIMING_RUNS and sum(durations) < _TIMING_BUDGET_SECONDS:
        start_time = perf_counter()
        function()
        durations.append(perf_counter() - start_time)
    return min(durations)


def measure_decoder_footprint(model: Model, prompt: Tokens, settings: Settings) -> Footprint:
    """Return the cost of decoding `prompt` from an empty KV cache and generating a few tokens.

    The reported memory is the size of the weights plus a KV cache. The cache's length starts at
    `defaults.CONTEXT_TOKENS`, and is doubled until the prompt and the generated tokens fit.
    """
    total_tokens = len(prompt) + _GENERATED_TOKENS
    context_tokens = defaults.CONTEXT_TOKENS
    while context_tokens < total_tokens:
        context_tokens *= 2
    memory_bytes = model.weight_bytes + _compute_cache_bytes(model, context_tokens, settings)

    params = _build_single_sequence_params(total_tokens)
    with Context(model, params, settings.kv_type, settings.threads) as context:

        def decode_prompt() -> None:
            """Empty the KV cache, and decode `prompt` up to its first predicted token."""
            context.clear()
            _predict_next_token(context, prompt, position=0)

        latency_seconds = measure_min_seconds(decode_prompt)
        token = prompt[-1:]
        start_time = perf_counter()
        for position in range(len(prompt), total_tokens):
            token = _predict_next_token(context, token, position)
        tokens_per_second = _GENERATED_TOKENS / (perf_counter() - start_time)
    return Footprint(
        context=context_tokens,
        memory_bytes=memory_bytes,
        latency_seconds=latency_seconds,
        generated_tokens_per_second=tokens_per_second,
        computer=describe_host(),
    )


def _compute_cache_bytes(model: Model, context_tokens: int, settings: Settings) -> int:
    """Return the size of the KV cache and recurrent states for `context_tokens` tokens.

    It comes from a dry run, because the offload plan reserves no memory for this cache.
    """
    params = _build_single_sequence_params(context_tokens)
    with (
        Model(model.path, load="shapes") as unallocated_model,
        Context(unallocated_model, params, settings.kv_type) as context,
    ):
        return context.cache_bytes


def _build_single_sequence_params(token_count: int) -> ContextParams:
    """Return the parameters of a context that holds one sequence of `token_count` tokens."""
    return ContextParams(
        kv_cells=token_count, max_batch_tokens=token_count, ubatch_tokens=_MICRO_BATCH_TOKENS
    )


def _predict_next_token(context: Context, tokens: Tokens, position: int) -> Tokens:
    """Decode `tokens` from `position` on, and return the most probable next token as an array."""
    batch = Batch()
    batch.append_branch_with_logits(tokens, position, sequence=0)
    return array("i", [int(context.decode(batch).argmax())])
