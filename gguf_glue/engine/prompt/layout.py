"""Arrange the instruction, the few-shot examples and the example, as a chat or as plain text."""

from dataclasses import dataclass, replace

from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.prompt.chat_template import ChatTemplate, prepend_paragraph
from gguf_glue.engine.prompt.segments import Segment
from gguf_glue.records import PromptSpec

# These enclose the reasoning of a model whose template has no reasoning format. The prefill leaves
# a sentence open: after few-shot answers of one word, the model would otherwise end its turn.
_REASONING_PREFILL = "Let's think step by step. The text"
_ANSWER_PREFIX_AFTER_REASONING = "\nAnswer:"


@dataclass(frozen=True)
class PromptLayout:
    """The parts of a prompt that surround an example's text and its answer."""

    before_example: list[Segment]
    after_example: list[Segment]
    answer_separator: str  # precedes each answer
    after_answer: list[Segment]  # ends the model's turn
    after_reasoning: list[Segment] | None = None  # between generated reasoning and the answer


def build_plain_layout(spec: PromptSpec) -> PromptLayout:
    """Return the layout of `spec` as plain text, with no chat template.

    If `spec` enables reasoning, the example is followed by a step-by-step prefill instead of
    `spec.answer_prefix`, and "Answer:" follows the reasoning.
    """
    layout = PromptLayout(
        before_example=[spec.plain_text_prefix],
        after_example=[spec.answer_prefix],
        answer_separator=" ",
        after_answer=["\n"],
    )
    if not spec.reasoning_tokens:
        return layout
    return replace(
        layout,
        after_example=[f"\n{_REASONING_PREFILL}"],
        after_reasoning=[_ANSWER_PREFIX_AFTER_REASONING],
    )


def build_chat_layout(
    spec: PromptSpec, vocabulary: Vocabulary, template: ChatTemplate
) -> PromptLayout:
    """Return the layout of `spec` in `template`.

    Few-shot examples become earlier turns, and the instruction starts the first turn. If `spec`
    enables reasoning, the layout uses the template's reasoning delimiters, or else a step-by-step
    prefill and "Answer:".
    """
    split_markup = vocabulary.split_template
    turns = [turn for example in spec.fewshot_examples for turn in example]
    turns.append("")  # the example's turn; its text follows `before_example`
    chat = template.render_chat(
        spec.system_prompt,
        prepend_paragraph(spec.instruction, turns),
        enable_thinking=bool(spec.reasoning_tokens),
    )
    *message_markup, generation_prompt = chat.markup
    before_example: list[Segment] = []
    for markup, message in zip(message_markup, chat.messages, strict=True):
        before_example += [*split_markup(markup), message]
    end_of_turn = split_markup(template.render_markup(2)[-1])

    delimiters = template.find_reasoning_delimiters() if spec.reasoning_tokens else None
    if delimiters:
        return PromptLayout(
            before_example=before_example,
            after_example=split_markup(delimiters.opening),
            answer_separator="",
            after_answer=end_of_turn,
            after_reasoning=split_markup(delimiters.closing),
        )
    layout = PromptLayout(
        before_example=before_example,
        after_example=split_markup(template.extend_to_answer(generation_prompt)),
        answer_separator="",
        after_answer=end_of_turn,
    )
    if not spec.reasoning_tokens:
        return layout
    return replace(
        layout,
        after_example=[*layout.after_example, _REASONING_PREFILL],
        answer_separator=" ",
        after_reasoning=[_ANSWER_PREFIX_AFTER_REASONING],
    )
