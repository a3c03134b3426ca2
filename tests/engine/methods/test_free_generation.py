"""Where a reply ends with no chat template. tests/pipeline/ covers free replies end to end."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gguf_glue.common import answer_extraction
from gguf_glue.engine.methods.free_generation import find_plain_turn_end

TOKEN_PIECES = st.sampled_from([b"\n", b"\n\n", b" ", b"7", b"\xc3", b"<think>", b"</think>", b""])


def test_blank_line_after_answer_ends_turn():
    assert find_plain_turn_end(b" 7\n\nQ") == len(b" 7")


@pytest.mark.parametrize("reply", [b"\n\n", b"<think>3\n\n", b"<think>3\n\n4</think>\n\n7"])
def test_blank_line_before_answer_or_within_thinking_does_not_end_turn(reply):
    assert find_plain_turn_end(reply) is None


@given(st.lists(TOKEN_PIECES, min_size=5, max_size=30))
def test_skipping_checked_bytes_finds_same_end(pieces):
    reply = b""
    for piece in pieces:
        checked_length = len(reply)
        reply += piece
        expected = find_plain_turn_end(reply)
        assert find_plain_turn_end(reply, checked_length) == expected
        if expected is not None:
            break


def test_reply_is_parsed_once_per_paragraph(monkeypatch):
    parsed_texts = []
    strip_thinking = answer_extraction.strip_thinking

    def record_and_strip(text):
        parsed_texts.append(text)
        return strip_thinking(text)

    monkeypatch.setattr(answer_extraction, "strip_thinking", record_and_strip)
    reply = b"<think>" + (b"step " * 100 + b"\n\n") * 3
    for length in range(1, len(reply) + 1):
        assert find_plain_turn_end(reply[:length], checked_length=length - 1) is None
    assert len(parsed_texts) == 3
