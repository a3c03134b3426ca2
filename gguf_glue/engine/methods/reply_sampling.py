"""Sample the reference's reply to each --text conversation that ends with the user's message."""

from array import array
from dataclasses import replace
from random import Random

import numpy as np

from gguf_glue.engine.batching.blocks import TokenBlock, Tokens
from gguf_glue.engine.batching.sizing import BatchLimits
from gguf_glue.engine.llama.context import Context, Logits
from gguf_glue.engine.methods.base import Steps
from gguf_glue.engine.methods.generation import TokenGenerator, generate_batch

MAX_REPLY_TOKENS = 128
SAMPLING_LIMITS = BatchLimits(max_tokens=4096, max_sequences=16)
# llama.cpp's default sampling parameters, so that replies resemble those of a chat application.
_TEMPERATURE = 0.8
_MIN_P = 0.05


def sample_replies(
    context: Context, block: TokenBlock, stop_tokens: set[int]
) -> Steps[list[Tokens]]:
    """Return the tokens of a sampled reply to each prompt of `block`, or [] if it has none.

    Yields the number of replies that each step finishes. The KV cache is cleared before sampling.
    Each reply is seeded by its prompt, and ends with one of `stop_tokens` or at MAX_REPLY_TOKENS.
    """
    if not block.prompts:
        return []
    context.clear()
    limits = replace(SAMPLING_LIMITS, supports_trees=context.params.supports_trees)
    generators = [_sample_reply(prompt, stop_tokens) for prompt in block.prompts]
    return (yield from generate_batch(context, block, limits, generators))


def _sample_reply(prompt: Tokens, stop_tokens: set[int]) -> TokenGenerator[Tokens]:
    """Return up to MAX_REPLY_TOKENS sampled tokens that follow `prompt`, with any stop token.

    Yields the tokens to decode, starting with `prompt`, and is sent the logits that follow them.
    `prompt` is also the random seed.
    """
    random = Random(prompt.tobytes())
    reply = array("i")
    logits = yield prompt
    while True:
        reply.append(_sample_token(logits, random))
        if reply[-1] in stop_tokens or len(reply) == MAX_REPLY_TOKENS:
            return reply
        logits = yield reply[-1:]


def _sample_token(logits: Logits, random: Random) -> int:
    """Return a token drawn from `logits` after min-p filtering and temperature scaling."""
    max_logit = logits.max()
    candidate_ids = np.flatnonzero(logits >= max_logit + np.log(np.float32(_MIN_P)))
    weights = np.exp((logits[candidate_ids] - max_logit) / _TEMPERATURE)
    cumulative_weights = weights.cumsum(dtype=np.float64)
    index = cumulative_weights.searchsorted(random.random() * cumulative_weights[-1])
    return int(candidate_ids[index])
