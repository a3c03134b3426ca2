"""Parse and validate conversations: rows of `messages`, each with a `role` and its `content`."""

import ast
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gguf_glue.data import limits
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.table import Table, sample_in_order
from gguf_glue.errors import AmbiguityError, GlueError
from gguf_glue.records import Conversation, Message, format_transcript, serialize_conversation

LAST_REPLY_COLUMN = "last reply"  # added to hold a final assistant message that is the label
_EXAMPLE_ROW = '{"messages": [{"role": "user", "content": "..."}, {"role": "assistant", ...}]}'
_ROLE_ALIASES = {"developer": "system", "human": "user", "gpt": "assistant"}  # as in ShareGPT
_ROLE_KEYS = {"role", "from"}
_MAX_SAMPLE_ROWS = 1000


def parse_conversations(table: Table) -> dict[int, Conversation]:
    """Return each row's conversation, keyed by its line number or else by its row index.

    Raise if `table` is empty, or if a conversation is invalid or exceeds MAX_CHARACTERS.
    """
    if not table.rows:
        raise GlueError(f"{table.origin} is empty. Give one conversation per line: {_EXAMPLE_ROW}")
    column = find_conversation_column(table) or "messages"
    conversations = {}
    for row_index in range(len(table.rows)):
        conversation = tuple(_parse_messages(table, row_index, column))
        if len(serialize_conversation(conversation)) > limits.MAX_CHARACTERS:
            raise limits.build_length_error(f"{table.format_location(row_index)},")
        key = table.line_numbers[row_index] if table.line_numbers else row_index
        conversations[key] = conversation
    return conversations


def find_conversation_column(table: Table) -> str | None:
    """Return the column that holds a conversation in the first row, or None.

    Of several such columns, return "messages" if it is one of them, and otherwise None.
    """
    columns = []
    for column, cell in table.rows[0].items():
        messages = _parse_dict_list(cell)
        if messages and _ROLE_KEYS.intersection(map(normalize_name, messages[0])):
            columns.append(column)
    if "messages" in columns:
        return "messages"
    return columns[0] if len(columns) == 1 else None


def choose_label_column(table: Table, conversation_column: str) -> str:
    """Return the column of gold answers: `conversation_column` for the last reply, or "label".

    The result is "label" only if `table` has that column and a sampled conversation does not end
    with a reply. Raise AmbiguityError if "label" differs from most of the sampled last replies,
    because it may then be a rating of the conversation.
    """
    if "label" not in table.columns:
        return conversation_column
    row_indices = sample_in_order(range(len(table.rows)), _MAX_SAMPLE_ROWS)
    reply_count = mismatch_count = 0
    for row_index in row_indices:
        last_message = _parse_messages(table, row_index, conversation_column)[-1]
        if last_message.role == "assistant":
            reply_count += 1
            label = table.rows[row_index].get("label")
            if normalize_name(last_message.content) != normalize_name(label):
                mismatch_count += 1
    if mismatch_count <= reply_count / 2:
        return conversation_column if reply_count == len(row_indices) else "label"
    raise AmbiguityError(
        f"In {table.origin}, the gold answer could be the last reply or 'label'. Add one of:",
        {
            f"--label {conversation_column}": "to predict the last reply",
            "--label label": "to predict 'label' instead of the last reply",
            f"--columns {conversation_column}": "to show all messages, and predict 'label'",
        },
    )


def convert_to_transcripts(
    table: Table, column: str, *, drop_system_message: bool, add_reply_column: bool
) -> Table:
    """Return a copy of `table` with each conversation in `column` as transcript text.

    A final assistant message is removed. With `add_reply_column`, its content (or None) is stored
    in LAST_REPLY_COLUMN. `drop_system_message` also removes an opening system message. Raise if a
    conversation is invalid.
    """
    rows = []
    for row_index, row in enumerate(table.rows):
        messages = _parse_messages(table, row_index, column)
        if drop_system_message and messages[0].role == "system":
            del messages[0]
        reply = messages.pop().content if messages[-1].role == "assistant" else None
        converted_row = row | {column: format_transcript(tuple(messages))}
        if add_reply_column:
            converted_row[LAST_REPLY_COLUMN] = reply
        rows.append(converted_row)
    return replace(table, rows=rows)


def _parse_dict_list(cell: Any) -> list[dict[str, Any]]:
    """Return `cell` as a list of dicts, parsing JSON or repr text, or [] if it is no such list."""
    if isinstance(cell, str) and cell.startswith("[{"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError):
                return _parse_dict_list(parse(cell))
    is_dict_list = isinstance(cell, list) and all(isinstance(item, dict) for item in cell)
    return cell if is_dict_list else []


def _parse_messages(table: Table, row_index: int, column: str) -> list[Message]:
    """Return the messages in one cell, with ShareGPT keys and role aliases converted.

    Raise unless there is at least one, all are text, and user and assistant alternate after an
    optional system message.
    """
    raw_messages = _parse_dict_list(table.rows[row_index].get(column))
    location = table.format_location(row_index)
    if not raw_messages:
        raise GlueError(f"{location}, has no list of `messages`. Write it as {_EXAMPLE_ROW}")
    messages: list[Message] = []
    for message_number, raw_message in enumerate(raw_messages, 1):
        fields = {str(key).strip().lower(): value for key, value in raw_message.items()}
        raw_role = fields.get("role", fields.get("from"))
        role = normalize_name(raw_role)
        role = _ROLE_ALIASES.get(role, role)
        expected_role = "assistant" if messages and messages[-1].role == "user" else "user"
        is_opening_system_message = role == "system" and not messages and len(raw_messages) > 1
        if role != expected_role and not is_opening_system_message:
            raise GlueError(
                f"{location}, has the role {raw_role!r} in message {message_number}, where "
                f"{expected_role!r} is expected. After an optional system message, user and "
                "assistant must alternate."
            )
        content = _extract_text(fields.get("content", fields.get("value")))
        if content is None:
            raise GlueError(
                f"{location}, has no plain text in message {message_number}. "
                "Set its `content` to a string."
            )
        messages.append(Message(role, content))
    return messages


def _extract_text(content: object) -> str | None:
    """Return the text of a `content` that is a string or a list of text parts, or else None."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    parts = [part.get("text") if isinstance(part, dict) else None for part in content]
    return "".join(map(str, parts)) if all(isinstance(part, str) for part in parts) else None
