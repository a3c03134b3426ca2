"""Generate the reasoning that --reasoning-tokens allows before an answer."""

from array import array
from typing import NamedTuple

from gguf_glue.engine.batching.blocks import ReasoningSpec, Tokens
from gguf_glue.engine.llama.context import Logits
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods.generation import TokenGenerator


class Reasoning(NamedTuple):
    tokens: Tokens  # everything between the prompt and the answer, including the closing tokens
    is_truncated: bool  # whether it reached `ReasoningSpec.max_tokens`


def generate_reasoning(
    vocabulary: Vocabulary, spec: ReasoningSpec | None, logits: Logits
) -> TokenGenerator[tuple[Reasoning, Logits]]:
    """Greedily generate reasoning from `logits`, and return it with the logits that follow it.

    Yields the tokens to decode, and is sent the logits after them. The reasoning stops at
    `spec.end_marker`, at an end-of-generation token or at `spec.max_tokens`, and is then closed
    with `spec.closing_tokens`. If `spec` is None, returns empty reasoning and `logits` unchanged.
    """
    generated = array("i")
    if spec is None:
        return Reasoning(generated, is_truncated=False), logits
    end_marker = spec.end_marker.encode()
    recent_bytes = b""  # the marker can span several tokens
    is_truncated = False
    while True:
        token = array("i", [int(logits.argmax())])
        recent_bytes = recent_bytes[-len(end_marker) :] + vocabulary.detokenize(token)
        if end_marker in recent_bytes:
            final_tokens = token + _get_closing_tokens_after_marker(vocabulary, spec)
            break
        if token[0] in vocabulary.end_of_generation_tokens:
            final_tokens = spec.closing_tokens
            break
        if len(generated) + 1 == spec.max_tokens:
            final_tokens = token + spec.closing_tokens
            is_truncated = True
            break
        logits = yield token
        generated += token
    logits = yield final_tokens
    return Reasoning(generated + final_tokens, is_truncated), logits


def _get_closing_tokens_after_marker(vocabulary: Vocabulary, spec: ReasoningSpec) -> Tokens:
    """Return the part of `spec.closing_tokens` that follows `spec.end_marker`."""
    end_marker = spec.end_marker.encode()
    for length in range(len(spec.closing_tokens)):
        if end_marker in vocabulary.detokenize(spec.closing_tokens[:length]):
            return spec.closing_tokens[length:]
    return array("i")
