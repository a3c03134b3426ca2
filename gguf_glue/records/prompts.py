"""The part of a task's prompt that many examples share."""

from dataclasses import dataclass, replace
from typing import Self

from gguf_glue import defaults
from gguf_glue.records.conversations import Conversation, split_system_message


@dataclass(frozen=True)
class PromptSpec:
    """One prompt variant (a "wording" to users): everything in a prompt except the example."""

    instruction: str
    fewshot_examples: tuple[tuple[str, str], ...]  # (input text, answer)
    answers: tuple[str, ...]  # in label order; empty if each example has its own
    uses_chat_template: bool  # ignored for a model that has no chat template
    answer_prefix: str  # follows each example in a plain-text prompt
    filler_tokens: int = 0  # --depth: tokens of unrelated text before the example
    filler: str = ""  # that text, repeated as often as needed
    method: str = defaults.METHOD
    reasoning_tokens: int = 0  # the most that the model may generate before its answer
    system_prompt: str = ""
    max_tokens: int = 0  # the most in a free-form reply; 0 if the answers are fixed
    has_conversations: bool = False  # whether the examples are conversations

    def with_history(self, conversation: Conversation) -> Self:
        """Return this prompt with all but the last message of `conversation` in its prefix.

        Earlier exchanges become few-shot examples. --system replaces the system message.
        """
        system_message, messages = split_system_message(conversation)
        contents = [message.content for message in messages]
        exchanges = tuple(zip(contents[::2], contents[1::2], strict=False))
        return replace(
            self,
            system_prompt=self.system_prompt or system_message,
            fewshot_examples=self.fewshot_examples + exchanges,
            has_conversations=False,
        )

    @property
    def plain_text_prefix(self) -> str:
        """The text that precedes the example when no chat template is used."""
        shots = [f"{text}{self.answer_prefix} {answer}" for text, answer in self.fewshot_examples]
        paragraphs = self.system_prompt, self.instruction, *shots
        return "".join(f"{paragraph}\n\n" for paragraph in paragraphs if paragraph)
