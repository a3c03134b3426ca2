"""Generate a reply: optional free-form reasoning, then an answer that a grammar constrains."""

from array import array
from contextlib import closing
from typing import NamedTuple

import numpy as np

from gguf_glue.engine.batching.blocks import TokenBlock, Tokens
from gguf_glue.engine.batching.sizing import BatchLimits
from gguf_glue.engine.llama.context import Context, Logits
from gguf_glue.engine.llama.grammar import AnswerSampler
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.methods.base import Steps
from gguf_glue.engine.methods.decoder import DecoderMethod
from gguf_glue.engine.methods.generation import TokenGenerator, generate_batch
from gguf_glue.engine.methods.reasoning import generate_reasoning
from gguf_glue.records import Outputs


class _Reply(NamedTuple):
    choice: int  # the index of the answer
    text: str  # the reasoning, if any, and the answer
    answer_probability: float  # of generating an allowed answer without the grammar
    is_reasoning_truncated: bool  # by --reasoning-tokens


class ConstrainedGeneration(DecoderMethod):
    """Implements --method generate: greedy decoding that can only produce an allowed answer."""

    name = "generate"
    decodes_all_answers = False

    def run(self, context: Context, block: TokenBlock, batch_tokens: int) -> Steps[Outputs]:
        """Generate any reasoning and then an allowed answer for each example of `block`.

        Yields the number of examples that each step finishes. Returns these outputs per example:
        the answer's index `choice`, the reply's `text`, `answer_probability`, and `cut_short`,
        which is whether the reasoning was truncated.
        """
        replies = yield from self.run_with_cached_prefixes(
            self._generate_replies, context, block, batch_tokens
        )
        return {
            "choice": np.array([reply.choice for reply in replies]),
            "text": np.array([reply.text for reply in replies], object),
            "answer_probability": np.array([reply.answer_probability for reply in replies]),
            "cut_short": np.array([reply.is_reasoning_truncated for reply in replies]),
        }

    def _generate_replies(
        self, context: Context, block: TokenBlock, limits: BatchLimits
    ) -> Steps[list[_Reply]]:
        """Return a generator that yields finished-example counts, and returns a reply per example.

        The prefix of `block` must already be in the KV cache.
        """
        generators = [
            _generate_reply(self.vocabulary, block, example)
            for example in range(len(block.prompts))
        ]
        return generate_batch(context, block, limits, generators)


def _generate_reply(
    vocabulary: Vocabulary, block: TokenBlock, example: int
) -> TokenGenerator[_Reply]:
    """Generate the reasoning, if it is enabled, and the answer for example index `example`.

    Yields the tokens to decode, starting with the prompt, and is sent the logits that follow them.
    Returns the reply.
    """
    answers = block.answers[example]
    prompt_logits = yield block.prompts[example]
    reasoning, logits = yield from generate_reasoning(vocabulary, block.reasoning, prompt_logits)
    choice, probability = yield from _generate_answer(vocabulary, answers, logits)
    text = vocabulary.detokenize(reasoning.tokens + answers[choice]).decode(errors="replace")
    return _Reply(choice, text, probability, reasoning.is_truncated)


def _generate_answer(
    vocabulary: Vocabulary, answers: list[Tokens], logits: Logits
) -> TokenGenerator[tuple[int, float]]:
    """Greedily generate one of `answers` from `logits`, and return (its index, a probability).

    Yields each token to decode, and is sent the logits that follow it. The probability is the
    product, over the steps, of the total probability of the tokens that the grammar allows.
    Generation stops once only one answer is possible, because the grammar would force the rest.
    """
    generated = array("i")
    probability = 1.0
    with closing(AnswerSampler(vocabulary, answers)) as sampler:
        while True:
            token, allowed_probability = sampler.sample(logits)
            probability *= allowed_probability
            if token in vocabulary.end_of_generation_tokens:  # it is a prefix of another answer
                return answers.index(generated), probability
            generated.append(token)
            matches = [answer for answer in answers if answer[: len(generated)] == generated]
            if all(answer == matches[0] for answer in matches):
                return answers.index(matches[0]), probability
            logits = yield generated[-1:]
