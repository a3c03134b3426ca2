"""Generate a free-form reply greedily. It is graded later, when the results are read."""

from array import array
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gguf_glue import defaults
from gguf_glue.common import answer_extraction
from gguf_glue.engine.batching.blocks import TokenBlock, Tokens
from gguf_glue.engine.batching.sizing import (
    Workload,
    get_generation_context_params,
    get_generation_limits,
)
from gguf_glue.engine.llama.context import Context
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.methods.base import Steps
from gguf_glue.engine.methods.decoder import DecoderMethod
from gguf_glue.engine.methods.generation import TokenGenerator, generate_with_continuous_batching
from gguf_glue.engine.methods.reasoning import generate_reasoning
from gguf_glue.errors import UsageError
from gguf_glue.records import Outputs, PromptGroup

_PLACEHOLDER_ANSWERS = ("1",)  # the tokenizer ends a prompt where an answer would start
_BLANK_LINE = b"\n\n"


class _Reply(NamedTuple):
    reasoning: str  # empty without --reasoning-tokens
    answer: str
    token_count: int  # of both
    is_reasoning_truncated: bool  # by --reasoning-tokens
    is_answer_truncated: bool  # by --max-tokens


class FreeGeneration(DecoderMethod):
    """Implements tasks with --answers: greedy decoding until the model ends its turn."""

    name = defaults.FREE_METHOD
    decodes_all_answers = False

    def set_up(self, model: Model) -> None:
        """Raise UsageError if the task has no answer format, then set up as `DecoderMethod`."""
        if not self.split.answer_format:
            raise UsageError(f"--method cannot be {self.name!r}. For free replies, use --answers.")
        super().set_up(model)

    def tokenize_group(self, group: PromptGroup) -> TokenBlock:
        """Return the prompts of `group`, with placeholder answers and the --max-tokens limit."""
        answers = (_PLACEHOLDER_ANSWERS,) * len(group.texts)
        tokens = super().tokenize_group(group._replace(answers=answers))
        return replace(tokens, max_reply_tokens=self.split.prompt.max_tokens)

    get_context_params = staticmethod(get_generation_context_params)

    def run(self, context: Context, block: TokenBlock, batch_tokens: int) -> Steps[Outputs]:
        """Greedily generate a reply to each example of `block`, with continuous batching.

        Yields the number of examples that each step finishes. Returns these outputs per example:
        `text` (reasoning, then answer), the character offset `answer_start`, `reply_tokens`, and
        whether the answer (`cut_off`) or the reasoning (`cut_short`) was truncated.
        """
        workload = Workload.from_block(block, context.params.supports_trees)
        limits, kv_cells = get_generation_limits(workload, batch_tokens)
        groups = [group for group in block.prompt_groups or [block] for _ in group.prompts]
        generators = [
            self._generate_reply(group, prompt)
            for group, prompt in zip(groups, block.prompts, strict=True)
        ]
        replies = yield from generate_with_continuous_batching(
            context, block, limits, kv_cells, generators
        )
        return {
            "text": np.array([reply.reasoning + reply.answer for reply in replies], object),
            "answer_start": np.array([len(reply.reasoning) for reply in replies]),
            "reply_tokens": np.array([reply.token_count for reply in replies]),
            "cut_off": np.array([reply.is_answer_truncated for reply in replies]),
            "cut_short": np.array([reply.is_reasoning_truncated for reply in replies]),
        }

    def _generate_reply(self, group: TokenBlock, prompt: Tokens) -> TokenGenerator[_Reply]:
        """Greedily generate any reasoning and the answer to `prompt`, within `group`'s limits.

        Yields the tokens to decode, starting with `prompt`, is sent the logits that follow them,
        and returns the reply. The answer ends at an end-of-generation token or, with no chat
        template, at a blank line. Neither terminator is included in the answer's text.
        """
        vocabulary = self.vocabulary
        logits = yield prompt
        reasoning, logits = yield from generate_reasoning(vocabulary, group.reasoning, logits)
        answer = bytearray()
        answer_token_count = 0
        is_answer_truncated = False
        while True:
            token = array("i", [int(logits.argmax())])
            if token[0] in vocabulary.end_of_generation_tokens:
                break
            if answer_token_count == group.max_reply_tokens:
                is_answer_truncated = True
                break
            previous_length = len(answer)
            answer += vocabulary.detokenize(token)
            answer_token_count += 1
            turn_end = None if self._template else find_plain_turn_end(answer, previous_length)
            if turn_end is not None:
                del answer[turn_end:]
                break
            logits = yield token
        return _Reply(
            reasoning=vocabulary.detokenize(reasoning.tokens).decode(errors="replace"),
            answer=answer.decode(errors="replace"),
            token_count=len(reasoning.tokens) + answer_token_count,
            is_reasoning_truncated=reasoning.is_truncated,
            is_answer_truncated=is_answer_truncated,
        )


def find_plain_turn_end(reply: bytes | bytearray, checked_length: int = 0) -> int | None:
    """Return the byte offset at which `reply` ends its turn, or None if the turn continues.

    With no chat template, a blank line ends the turn, as it ends each few-shot example. It does so
    only after an answer, and not within thinking. Blank lines in the first `checked_length` bytes
    are known not to end it, so the reply is parsed once per paragraph and not once per token.
    """
    search_start = max(checked_length - len(_BLANK_LINE) + 1, 0)
    end = reply.rfind(_BLANK_LINE, search_start)
    if end < 0:
        return None
    text = reply[:end].decode(errors="replace")
    has_answer = bool(answer_extraction.strip_thinking(text).strip())
    return end if has_answer and not answer_extraction.has_unclosed_thinking(text) else None
