"""Tokenize a block of examples: one shared prefix, then each prompt and its answers."""

from array import array
from collections.abc import Sequence
from functools import lru_cache

from gguf_glue.engine.batching.blocks import (
    ReasoningSpec,
    TokenBlock,
    Tokens,
    terminate_prefix_answers,
)
from gguf_glue.engine.llama.vocabulary import Vocabulary, get_last_line
from gguf_glue.engine.prompt.chat_template import ChatTemplate
from gguf_glue.engine.prompt.layout import build_chat_layout, build_plain_layout
from gguf_glue.engine.prompt.segments import (
    Segment,
    merge_segments,
    tokenize_merged,
    tokenize_prompt,
)
from gguf_glue.records import PromptSpec

_PLACEHOLDER_WORD = "word"  # stands for text that the model has not generated yet
_ANSWER_CACHE_SIZE = 256


class PromptTokenizer:
    """Tokenizes examples under one prompt variant, and its shared parts only once.

    The result equals that of tokenizing each complete prompt with each of its answers.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        spec: PromptSpec,
        template: ChatTemplate | None,
        *,
        terminate_answers: bool,
    ) -> None:
        """Lay out `spec` in `template`, or as plain text if None, and tokenize the shared parts.

        Those are the prefix, including any --depth filler, and the suffix after each example. With
        `terminate_answers`, an answer that is a prefix of another gets the token that ends the
        turn.
        """
        if template:
            layout = build_chat_layout(spec, vocabulary, template)
        else:
            layout = build_plain_layout(spec)
        self._vocabulary = vocabulary
        self._spec = spec
        self._layout = layout
        self._terminate_answers = terminate_answers
        self._tokenize_answers_cached = lru_cache(_ANSWER_CACHE_SIZE)(self._tokenize_answers)

        # An example is tokenized together with the texts that are adjacent to it.
        self._prefix = tokenize_prompt(vocabulary, layout.before_example)
        self._leading_text = str(merge_segments(vocabulary, layout.before_example)[-1])
        if spec.filler_tokens:
            self._append_filler(spec.filler, spec.filler_tokens)
        trailing_text, *suffix = merge_segments(vocabulary, layout.after_example)
        self._trailing_text = str(trailing_text)
        # The suffix starts at the first control token after the example, if there is one.
        self._suffix = tokenize_merged(vocabulary, suffix)
        self._last_suffix_text = str(suffix[-1]) if suffix else None
        end_of_turn = self._tokenize_after_generated_text(layout.after_answer)
        self._answer_terminator = end_of_turn[:1] or array("i", [vocabulary.eos])

    def tokenize_examples(
        self, texts: Sequence[str], answers: Sequence[tuple[str, ...]] = ()
    ) -> TokenBlock:
        """Return the examples `texts` as a block. `answers` is per example, or empty if fixed.

        Tokens that merge across a boundary move from the prefix to the prompts, and from a prompt
        to its answers. If reasoning is enabled, the block has a reasoning spec.
        """
        answers = answers or [self._spec.answers] * len(texts)
        leading_line = get_last_line(self._leading_text)
        example_runs = [text + self._trailing_text for text in texts]
        merged_count, bodies = self._vocabulary.tokenize_continuations(leading_line, example_runs)
        prefix = _drop_last(self._prefix, merged_count)
        prompts = [body + self._suffix for body in bodies]
        if self._layout.after_reasoning:
            reasoning, answer_tokens = self._tokenize_reasoning_end(
                self._layout.after_reasoning, answers
            )
            return TokenBlock(prefix, prompts, answer_tokens, reasoning)

        answer_tokens = []
        for index, example_run in enumerate(example_runs):
            preceding_text = self._last_suffix_text
            if preceding_text is None:
                preceding_text = leading_line + example_run
            merged_count, example_answers = self._tokenize_answers_cached(
                get_last_line(preceding_text), answers[index]
            )
            prompts[index] = _drop_last(prompts[index], merged_count)
            answer_tokens.append(example_answers)
        return TokenBlock(prefix, prompts, answer_tokens)

    def _tokenize_reasoning_end(
        self, after_reasoning: list[Segment], answers: Sequence[tuple[str, ...]]
    ) -> tuple[ReasoningSpec, list[list[Tokens]]]:
        """Return the reasoning spec for the end markup `after_reasoning`, and the answer tokens.

        The answer tokens are per example and per answer, tokenized as they follow that markup.
        Closing tokens that merge with an answer move from the spec to the answers.
        """
        first_text, *remainder = merge_segments(self._vocabulary, after_reasoning)
        if remainder:  # it starts with a control token
            end_marker = self._vocabulary.get_token_text(int(remainder[0]))
            preceding_text = str(remainder[-1])
        else:
            end_marker = str(first_text).strip()
            preceding_text = f"{_PLACEHOLDER_WORD}{first_text}"
        distinct_answers = tuple(dict.fromkeys(answer for row in answers for answer in row))
        merged_count, distinct_tokens = self._tokenize_answers(preceding_text, distinct_answers)
        tokens_by_answer = dict(zip(distinct_answers, distinct_tokens, strict=True))
        closing_tokens = self._tokenize_after_generated_text(after_reasoning)
        reasoning = ReasoningSpec(
            self._spec.reasoning_tokens, _drop_last(closing_tokens, merged_count), end_marker
        )
        return reasoning, [[tokens_by_answer[answer] for answer in row] for row in answers]

    def _tokenize_after_generated_text(self, segments: list[Segment]) -> Tokens:
        """Return the tokens that `segments` have when they follow a word."""
        first_text, *remainder = merge_segments(self._vocabulary, segments)
        _, (first_tokens,) = self._vocabulary.tokenize_continuations(
            _PLACEHOLDER_WORD, [str(first_text)]
        )
        return first_tokens + tokenize_merged(self._vocabulary, remainder)

    def _append_filler(self, filler: str, token_count: int) -> None:
        """Repeat the paragraph `filler`, and append the last `token_count` tokens to the prefix.

        The repeated text is also appended to the leading text that examples are tokenized after.
        """
        repeat_count = token_count // len(self._vocabulary.tokenize(filler)) + 2
        text = f"{filler}\n\n" * repeat_count
        self._leading_text += text
        self._prefix += self._vocabulary.tokenize(text)[-token_count:]

    def _tokenize_answers(
        self, preceding_text: str, answers: tuple[str, ...]
    ) -> tuple[int, list[Tokens]]:
        """Return how many tokens of `preceding_text` merge into `answers`, and the answers' tokens.

        The answers' tokens replace the merged ones, and include the layout's answer separator. With
        `terminate_answers`, one that is a prefix of another ends in the terminator.
        """
        separated = [self._layout.answer_separator + answer for answer in answers]
        merged_count, tokens = self._vocabulary.tokenize_continuations(preceding_text, separated)
        if self._terminate_answers:
            tokens = terminate_prefix_answers(tokens, self._answer_terminator)
        return merged_count, tokens


def _drop_last(tokens: Tokens, count: int) -> Tokens:
    """Return a copy of `tokens` without the last `count`, which may be 0."""
    return tokens[: len(tokens) - count]
