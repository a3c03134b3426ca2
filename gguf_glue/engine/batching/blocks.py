"""A block of examples after tokenization."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self, TypeAlias

Tokens: TypeAlias = "array[int]"


@dataclass(frozen=True)
class ReasoningSpec:
    """The limit and terminator of the reasoning that a model generates before its answer."""

    max_tokens: int
    closing_tokens: Tokens  # end the reasoning and introduce the answer
    end_marker: str  # the text within `closing_tokens` that a model generates to end its reasoning


@dataclass(frozen=True)
class TokenBlock:
    """Tokenized examples. Example i with answer j is `prefix + prompts[i] + answers[i][j]`."""

    prefix: Tokens
    prompts: list[Tokens]
    answers: list[list[Tokens]]
    reasoning: ReasoningSpec | None = None
    truncated: tuple[bool, ...] = ()  # per prompt, whether it was truncated to the input limit
    prompt_groups: tuple["TokenBlock", ...] = ()  # the inputs of `concatenate`, if several
    max_reply_tokens: int = 0  # the generation limit for a free-form reply

    @classmethod
    def concatenate(cls, groups: Sequence[Self]) -> Self:
        """Return one block with the examples of `groups`, which has a block per prompt variant.

        Variants share no prefix, so each group's prefix is prepended to its prompts. The result has
        the reasoning spec with the most closing tokens. A single group is returned unchanged.
        """
        if len(groups) == 1:
            return groups[0]
        return cls(
            prefix=array("i"),
            prompts=[group.prefix + prompt for group in groups for prompt in group.prompts],
            answers=[answers for group in groups for answers in group.answers],
            reasoning=max(
                (group.reasoning for group in groups),
                key=lambda reasoning: len(reasoning.closing_tokens) if reasoning else 0,
            ),
            prompt_groups=tuple(groups),
            max_reply_tokens=groups[0].max_reply_tokens,
        )

    def select_examples(self, example_indices: list[int], skip: int = 0) -> Self:
        """Return a block of `example_indices`, without the first `skip` tokens of each prompt.

        The result has no `prompt_groups`, and `truncated` is copied without selection.
        """
        return replace(
            self,
            prompts=[self.prompts[index][skip:] for index in example_indices],
            answers=[self.answers[index] for index in example_indices],
            prompt_groups=(),
        )

    @cached_property
    def max_answer_tokens(self) -> int:
        """The token count of the longest answer."""
        return max(len(answer) for answers in self.answers for answer in answers)

    @property
    def max_decoded_reply_tokens(self) -> int:
        """The maximum number of tokens decoded after a prompt.

        An answer's last token is only predicted and never decoded, so it does not count.
        """
        reasoning_tokens = 0
        if self.reasoning:
            reasoning_tokens = self.reasoning.max_tokens + len(self.reasoning.closing_tokens)
        return reasoning_tokens + self.max_reply_tokens + self.max_answer_tokens - 1

    @property
    def max_example_tokens(self) -> int:
        """An upper bound on the sequence length of an example: prefix, prompt and reply."""
        return len(self.prefix) + max(map(len, self.prompts)) + self.max_decoded_reply_tokens


def terminate_prefix_answers(answers: list[Tokens], terminator: Tokens) -> list[Tokens]:
    """Return `answers`, with `terminator` appended to each that is a proper prefix of another.

    Unterminated, such an answer would always have the higher log-probability of the two.
    """
    prefix_answers = [
        answer
        for answer, successor in pairwise(sorted(answers))
        if answer != successor and successor[: len(answer)] == answer
    ]
    return [answer + terminator if answer in prefix_answers else answer for answer in answers]


def get_common_prefix_length(first: Tokens, second: Tokens) -> int:
    """Return the number of leading tokens that are equal in `first` and `second`.

    Uses bisection, because comparing slices is far faster than a Python loop over a long prefix.
    """
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect_left(lengths, True, key=lambda length: first[:length] != second[:length])
