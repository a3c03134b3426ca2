"""Conversations as sequences of messages, and their two serialized forms."""

import json
import re
from typing import NamedTuple

# Separates the messages of a transcript, and the two input texts of a classifier's example.
FIELD_SEPARATOR = "\n\x1e"

# These find a list of messages that a template printed as a Python literal or as JSON.
_FIRST_MESSAGE_START = re.compile(r"""\[\s*+(?=\{\s*+['"])""")
_STRING_OR_BRACE = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[{}]""")
_SYSTEM_ROLE = re.compile(
    r"""(?:role|from)['"]\s*:\s*['"](?:system|developer)['"]""", re.IGNORECASE
)


class Message(NamedTuple):
    role: str  # "system", "user" or "assistant"
    content: str


# An optional system message, then alternating user and assistant messages.
Conversation = tuple[Message, ...]


def split_system_message(conversation: Conversation) -> tuple[str, Conversation]:
    """Return the system message's content ("" if there is none) and the remaining messages."""
    if conversation[0].role == "system":
        return conversation[0].content, conversation[1:]
    return "", conversation


def serialize_conversation(conversation: Conversation) -> str:
    """Return the conversation as a JSON list of `role` and `content` objects."""
    messages = [{"role": message.role, "content": message.content} for message in conversation]
    return json.dumps(messages, ensure_ascii=False)


def format_transcript(conversation: Conversation) -> str:
    """Return the messages as "role: content" fields, joined by FIELD_SEPARATOR.

    An ASCII record separator inside a message becomes a space, so that the result can be parsed.
    """
    fields = (f"{role}: {content}".replace("\x1e", " ") for role, content in conversation)
    return FIELD_SEPARATOR.join(fields)


def parse_transcript(transcript: str) -> Conversation:
    """Return the conversation that `format_transcript` turned into `transcript`."""
    fields = (field.partition(": ") for field in transcript.split(FIELD_SEPARATOR))
    return tuple(Message(role, content) for role, _, content in fields)


def redact_system_messages(text: str) -> str:
    """Return `text` with "{...}" in place of the system message of each embedded message list.

    It finds lists printed as JSON or Python literals whose first role is "system" or "developer".
    """
    pieces, position = [], 0
    while match := _FIRST_MESSAGE_START.search(text, position):
        end = _find_object_end(text, match.end())
        first_message = text[match.end() : end]
        pieces.append(text[position : match.end()])
        pieces.append("{...}" if _SYSTEM_ROLE.search(first_message) else first_message)
        position = end
    return "".join([*pieces, text[position:]])


def _find_object_end(text: str, start: int) -> int:
    """Return the index after the brace that closes the one at `start`, or else the text's end."""
    depth = 0
    for token in _STRING_OR_BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    return len(text)
