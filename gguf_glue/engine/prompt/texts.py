"""Tokenize a --text, plain or conversational, and choose the positions at which KL is measured."""

from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gguf_glue.engine.batching.blocks import Tokens
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.prompt.chat_template import ChatTemplate, prepend_paragraph
from gguf_glue.engine.prompt.segments import Segment, find_token_offsets, tokenize_prompt
from gguf_glue.errors import UsageError
from gguf_glue.records import Conversation, TokenChunk, split_system_message

# Plain text is tokenized in slices, because llama.cpp needs many times its input's size in memory.
_SLICE_CHARACTERS = 1 << 15


class TokenizedPassage(NamedTuple):
    """A chunk of plain text or a conversation, as the model reads it."""

    tokens: Tokens
    scored_positions: list[int]  # ascending; empty if the model has yet to generate its reply


def split_into_chunks(
    model_path: Path, text: str, chunk_tokens: int, threads: int
) -> NDArray[np.int32]:
    """Return `text` as rows of `chunk_tokens` consecutive tokens, as llama-perplexity splits it.

    A last partial chunk is dropped. If the model requires a BOS, it replaces each first token.
    Raises UsageError if `chunk_tokens` exceeds the model's trained context length.
    """
    with Model(model_path, load="vocabulary") as model, ThreadPoolExecutor(threads) as pool:
        if chunk_tokens > model.trained_context:
            raise UsageError(
                f"--text-context is {chunk_tokens:,}, and {model_path} was trained on "
                f"{model.trained_context:,} tokens. Use that many or fewer."
            )
        vocabulary = Vocabulary(model)

        def tokenize_slice(start: int) -> tuple[int, list[Tokens]]:
            """Tokenize the slice of `text` at `start` as a continuation of the previous slice."""
            previous_slice = text[start - _SLICE_CHARACTERS : start]
            current_slice = text[start : start + _SLICE_CHARACTERS]
            return vocabulary.tokenize_continuations(previous_slice, [current_slice])

        tokens = tokenize_prompt(vocabulary, [text[:_SLICE_CHARACTERS]])
        slice_starts = range(_SLICE_CHARACTERS, len(text), _SLICE_CHARACTERS)
        for merged_count, (continuation,) in pool.map(tokenize_slice, slice_starts):
            tokens[len(tokens) - merged_count :] = continuation
    chunk_count = len(tokens) // chunk_tokens
    chunks = np.array(tokens[: chunk_count * chunk_tokens], np.int32).reshape(-1, chunk_tokens)
    if vocabulary.adds_bos:
        chunks[:, 0] = vocabulary.bos
    return chunks


def build_chunk_passage(chunk: TokenChunk) -> TokenizedPassage:
    """Return `chunk` with its second half scored. The first half is only context."""
    first_scored_position = len(chunk) // 2 + 1
    return TokenizedPassage(array("i", chunk), list(range(first_scored_position, len(chunk))))


def tokenize_conversation(
    conversation: Conversation,
    vocabulary: Vocabulary,
    template: ChatTemplate | None,
    system_prompt: str = "",
) -> TokenizedPassage:
    """Return `conversation` with each assistant reply, and the token that ends it, scored.

    If the last message is the user's, nothing is scored and the tokens end where the model's reply
    will start. `system_prompt`, unless it is empty, replaces the conversation's system message.
    Tokens after the last scored one are dropped.
    """
    segments, reply_indices = build_conversation_segments(
        conversation, vocabulary, template, system_prompt
    )
    tokens = tokenize_prompt(vocabulary, segments)
    if not reply_indices:
        return TokenizedPassage(tokens, [])
    offsets = find_token_offsets(vocabulary, segments, tokens)
    scored_positions: list[int] = []
    for index in reply_indices:
        end_token_position = offsets[index + 1]
        scored_positions += range(offsets[index], min(end_token_position + 1, len(tokens)))
    if scored_positions:
        tokens = tokens[: scored_positions[-1] + 1]
    return TokenizedPassage(tokens, scored_positions)


def build_conversation_segments(
    conversation: Conversation,
    vocabulary: Vocabulary,
    template: ChatTemplate | None,
    system_prompt: str,
) -> tuple[list[Segment], list[int]]:
    """Return the segments of `conversation`, and the indices of the replies to score among them.

    With no `template`, the messages are paragraphs of plain text. A non-empty `system_prompt`
    replaces the system message. If the last message is the user's, there are no indices, and the
    segments end where the reply will start.
    """
    system_message, messages = split_system_message(conversation)
    system_prompt = system_prompt or system_message
    turns = [message.content for message in messages]
    ends_with_reply = len(turns) % 2 == 0
    markup_segments: list[list[Segment]]
    if template:
        contents, markup = template.render_chat(system_prompt, turns)
        if not ends_with_reply:
            markup = [*markup[:-1], template.extend_to_answer(markup[-1])]
        markup_segments = [vocabulary.split_template(text) for text in markup]
    else:
        contents = prepend_paragraph(system_prompt, turns)
        markup_segments = [["\n\n" if index else ""] for index in range(len(contents) + 1)]

    segments: list[Segment] = []
    content_indices = []
    for leading_segments, content in zip(markup_segments[:-1], contents, strict=True):
        segments += leading_segments
        content_indices.append(len(segments))
        segments.append(content)
    segments += markup_segments[-1]
    turn_indices = content_indices[-len(turns) :]  # without a separate system message
    return segments, turn_indices[1::2] if ends_with_reply else []
