"""Inputs and options for tests of --text."""

from data_files import write_rows

# notes.txt is written by the `plain_text_file` fixture of tests/pipeline/conftest.py.
PLAIN_TEXT_OPTIONS = "--text", "notes.txt", "--text-context", 64
CHAT_TEXT_OPTIONS = "--text", "chat", "--text-tokens", 300


def build_messages(*contents):
    """Return alternating user and assistant messages with these `contents`."""
    roles = "user", "assistant"
    return [{"role": roles[index % 2], "content": text} for index, text in enumerate(contents)]


def write_conversations(*conversations, file_name="conversations.jsonl"):
    """Write a JSONL line for each list of message contents, and return `file_name`."""
    rows = [{"messages": build_messages(*contents)} for contents in conversations]
    return write_rows(rows, file_name)
