"""Extract a chat template's markup by rendering it around placeholders, never around the data."""

from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any, NamedTuple, NoReturn

from gguf_glue.common.jinja_sandbox import Sandbox
from gguf_glue.engine.llama.vocabulary import JINJA_EXTENSION, JINJA_FILTERS, Vocabulary
from gguf_glue.errors import ModelError

_PLACEHOLDER = "\ue000"  # a private-use character, which stands for a message's content
_COMMAND_R_THINKING_END = "<|END_THINKING|>"
_COMMAND_R_RESPONSE_START = "<|START_RESPONSE|>"
# Identifies the template of LFM2.5's thinking models. It has no switch for reasoning, and the
# model opens the reasoning block itself.
_LFM_THINKING_SOURCE = "message.thinking is defined and (preserve_thinking"
# With the current date, the same command would give other numbers tomorrow.
_FIXED_DATE = date(2025, 1, 1)

# Configured as in Transformers and llama-cpp-python.
_SANDBOX = Sandbox(
    filters=JINJA_FILTERS,
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=[JINJA_EXTENSION, "jinja2.ext.loopcontrols"],
)


class ReasoningDelimiters(NamedTuple):
    """The markup on either side of a model's reasoning."""

    opening: str
    closing: str


# For templates that name these markers but never render reasoning: DeepSeek R1, Gemma 4, Ministral.
_KNOWN_DELIMITERS = (
    ReasoningDelimiters("<think>\n", "\n</think>\n\n"),
    ReasoningDelimiters("<|channel>thought\n", "<channel|>"),
    ReasoningDelimiters("[THINK]", "[/THINK]"),
)


class RenderedChat(NamedTuple):
    """A conversation whose text is `markup[0] + messages[0] + markup[1] + ... + markup[-1]`."""

    messages: list[str]
    markup: list[str]


class ChatTemplate:
    """A model's chat template. It is compiled once, and rendered once per conversation length."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        """Compile the chat template of `vocabulary`'s model in a sandbox, with a fixed date.

        Raises ModelError if it does not compile.
        """
        self._model_path = vocabulary.model.path
        self._source = vocabulary.model.chat_template or ""
        self._variables = {
            **dict.fromkeys(("functions", "function_call", "tools", "tool_choice")),
            "eos_token": vocabulary.get_token_text(vocabulary.eos),
            "bos_token": vocabulary.get_token_text(vocabulary.bos),
            "raise_exception": _raise_exception,
            "strftime_now": _FIXED_DATE.strftime,
        }
        try:
            self._render_template = _SANDBOX.compile_renderer(self._source)
        except Exception as error:
            raise self._build_error(error) from error
        self._render_cached = cache(self._render_placeholders)

    def render_markup(self, turn_count: int, *, enable_thinking: bool = False) -> list[str]:
        """Return the markup before, between and after `turn_count` alternating messages.

        If the last message is the user's, the last element ends with the generation prompt. Raises
        ModelError if the template fails, or drops or repeats messages.
        """
        markup = self._render_cached(turn_count, enable_thinking=enable_thinking)
        if len(markup) != turn_count + 1:
            raise self._build_error("it drops or repeats messages")
        return markup

    def render_chat(
        self, system_prompt: str, turns: list[str], *, enable_thinking: bool = False
    ) -> RenderedChat:
        """Return `system_prompt` and the alternating `turns` as messages, with their markup.

        If the template has no system role, `system_prompt` is prepended to the first turn.
        """
        if system_prompt:
            with suppress(ModelError):
                messages = [system_prompt, *turns]
                markup = self._render_cached(
                    len(turns), enable_thinking=enable_thinking, has_system_message=True
                )
                if len(markup) == len(messages) + 1:
                    return RenderedChat(messages, markup)
        messages = prepend_paragraph(system_prompt, turns)
        markup = self.render_markup(len(messages), enable_thinking=enable_thinking)
        return RenderedChat(messages, markup)

    def extend_to_answer(self, generation_prompt: str) -> str:
        """Return `generation_prompt` extended to the position at which an answer starts.

        That closes an open reasoning block, or adds Llama 2's space or gpt-oss's final channel.
        """
        delimiters = self.find_reasoning_delimiters()
        if delimiters and generation_prompt.rstrip() == delimiters.opening.rstrip():
            return delimiters.opening + delimiters.closing
        _, before_reply, _ = self.render_markup(2)
        has_response_marker = before_reply.endswith(_COMMAND_R_RESPONSE_START)
        if has_response_marker and generation_prompt.endswith(_COMMAND_R_THINKING_END):
            return generation_prompt + _COMMAND_R_RESPONSE_START
        if delimiters and _LFM_THINKING_SOURCE in self._source:
            return delimiters.opening + delimiters.closing
        return before_reply if before_reply.startswith(generation_prompt) else generation_prompt

    def find_reasoning_delimiters(self) -> ReasoningDelimiters | None:
        """Return the markup around the model's reasoning, or None if the template has none.

        `opening` is all the markup from the end of the user's message to the reasoning.
        """
        _, generation_prompt = self.render_markup(1, enable_thinking=True)
        match self._render_cached(2, enable_thinking=True, has_reasoning=True):
            case [_, opening, closing, _]:  # around the user's message, the reasoning and the reply
                extends_opening = generation_prompt.startswith(opening)
                if extends_opening and not generation_prompt.endswith(closing):
                    return ReasoningDelimiters(generation_prompt, closing)
                return ReasoningDelimiters(opening, closing)
        for opening, closing in _KNOWN_DELIMITERS:
            if closing.strip() in self._source:
                if generation_prompt.rstrip().endswith(opening.strip()):
                    return ReasoningDelimiters(generation_prompt, closing)
                return ReasoningDelimiters(generation_prompt + opening, closing)
        return None

    def _render_placeholders(
        self,
        turn_count: int,
        *,
        enable_thinking: bool,
        has_system_message: bool = False,
        has_reasoning: bool = False,
    ) -> list[str]:
        """Render `turn_count` placeholder turns, and return the output split at the placeholders.

        With `has_reasoning`, each assistant message has a second placeholder as its reasoning. An
        odd `turn_count` adds the generation prompt, and `has_system_message` a leading system
        placeholder. Raises ModelError if the template fails.
        """
        reasoning_fields = {"reasoning_content": ""}
        if has_reasoning:
            reasoning_fields = {"reasoning_content": _PLACEHOLDER, "thinking": _PLACEHOLDER}
        messages = [{"role": "system", "content": _PLACEHOLDER}] if has_system_message else []
        for turn in range(turn_count):
            fields = {"role": "assistant", **reasoning_fields} if turn % 2 else {"role": "user"}
            messages.append({**fields, "content": _PLACEHOLDER})
        variables: dict[str, Any] = {
            "messages": messages,
            "add_generation_prompt": turn_count % 2 == 1,
            "enable_thinking": enable_thinking,
            **self._variables,
        }
        if not enable_thinking:
            variables["thinking_budget"] = 0  # Seed-OSS's switch
        try:
            output = self._render_template(variables)
        except Exception as error:  # a template is untrusted code, and can raise anything
            raise self._build_error(error) from error
        return output.split(_PLACEHOLDER)

    def _build_error(self, cause: object) -> ModelError:
        """Return the error for a template that fails to compile or render because of `cause`."""
        return ModelError(
            f"The chat template in {self._model_path} does not work ({cause}). "
            "Use --prompt lm-eval, which needs none."
        )


def load_chat_template(vocabulary: Vocabulary) -> ChatTemplate | None:
    """Return the compiled chat template of `vocabulary`'s model, or None if it has none."""
    return ChatTemplate(vocabulary) if vocabulary.model.chat_template else None


def prepend_paragraph(paragraph: str, turns: list[str]) -> list[str]:
    """Return `turns` with `paragraph`, unless it is empty, at the start of the first turn."""
    return [f"{paragraph}\n\n{turns[0]}", *turns[1:]] if paragraph else turns


def _raise_exception(message: str) -> NoReturn:
    """Implement `raise_exception`, which a template calls to reject a conversation."""
    raise ValueError(message)
