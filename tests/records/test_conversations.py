"""Conversations survive serialization, and their system messages are never displayed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gguf_glue.records import Message, format_display_text, format_transcript, parse_transcript

CONTENTS = st.text(st.sampled_from("ab :{}[]'\"\\\n"))
SECRET = "launch-code"


@given(st.lists(CONTENTS, min_size=1))
def test_transcript_round_trip_keeps_every_message(contents):
    roles = ["user", "assistant"] * len(contents)
    conversation = tuple(map(Message, roles, contents))
    assert parse_transcript(format_transcript(conversation)) == conversation


def test_display_text_omits_the_system_message():
    conversation = Message("system", SECRET), Message("user", "Hi"), Message("assistant", "Hello")
    assert format_display_text(conversation) == "user: Hi\nassistant: Hello"


@pytest.mark.parametrize("serialize", [repr, json.dumps])
@given(
    padding=CONTENTS,
    role=st.sampled_from([("role", "system"), ("role", "developer"), ("from", "system")]),
    has_content_parts=st.booleans(),
    is_role_first=st.booleans(),
)
def test_display_text_redacts_the_system_message_of_a_printed_list(
    serialize, padding, role, has_content_parts, is_role_first
):
    text = padding + SECRET + padding
    content = ("content", [{"type": "text", "text": text}] if has_content_parts else text)
    system_message = dict([role, content] if is_role_first else [content, role])
    user_message = {"role": "user", "content": "Hi"}
    rendered = f"It's a log: {serialize([system_message, user_message])}\nLabel?"
    expected = f"It's a log: [{{...}}, {serialize(user_message)}]\nLabel?"
    assert format_display_text(rendered) == expected


@given(CONTENTS)
def test_display_text_without_a_system_message_is_unchanged(text):
    assert format_display_text(text) == text
