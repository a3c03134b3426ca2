"""End to end: which files --text accepts, and how they are read."""

import json
from pathlib import Path

import pytest
from text_files import build_messages, write_conversations

from gguf_glue.tasks.text_dataset import load_text

LONG_CONVERSATION = json.dumps({"messages": build_messages("word " * 3000)})


def test_json_variants_of_a_conversation_give_the_same_messages():
    expected = load_text("a", Path(write_conversations(["Hi", "Ça va"]))).content
    parts = [{"type": "text", "text": "Ça "}, {"type": "text", "text": "va"}]
    messages = [{"Role": "User", "Content": "Hi"}, {"role": "ASSISTANT", "content": parts}]
    Path("b.JSON").write_text(json.dumps([{"Messages": messages}], indent=2), "utf-8-sig")
    actual = load_text("b", Path("b.JSON")).content
    assert list(actual.values()) == list(expected.values())


def test_utf_16_text_is_decoded_and_its_line_endings_are_normalized():
    Path("c.txt").write_bytes("né\r\nb\r\n".encode("utf-16"))
    assert load_text("c", Path("c.txt")).content == "né\nb"


def test_hub_wikitext_equals_the_original_file(benchmark_directory):
    original_directory = benchmark_directory / "data/original"
    hub_text = load_text("w", "wikitext", benchmark_directory / "data/hub")
    assert hub_text.content + "\n" == (original_directory / "wiki.test.raw").read_text("utf-8")
    assert hub_text == load_text("w", "wikitext", original_directory)


def test_built_in_chat_has_over_200_distinct_conversations_that_end_with_the_user():
    conversations = set(load_text("chat", "chat").content.values())
    assert len(conversations) > 200
    assert {messages[-1].role for messages in conversations} == {"user"}


@pytest.mark.parametrize(
    ("file_name", "content", "extra_options", "expected_terms"),
    [
        pytest.param("x.txt", "A few words.", [], ["x.txt", "512"], id="shorter-than-a-chunk"),
        pytest.param("x.txt", "", [], ["x.txt", "512"], id="empty-text"),
        pytest.param("x.txt", "a\0b", [], ["x.txt", "plain text"], id="binary"),
        pytest.param("x.jsonl", "", [], ["x.jsonl", "empty"], id="empty-jsonl"),
        pytest.param("x.jsonl", '{"text": "a"}', [], ["line 1", "messages"], id="no-messages"),
        pytest.param(
            "x.jsonl", '\n{"messages": [{"role": "tool"}]}', [], ["line 2", "'tool'"], id="role"
        ),
        pytest.param(
            "x.jsonl", '{"messages": [{"role": "user"}]}', [], ["message 1"], id="no-content"
        ),
        pytest.param("x.jsonl", LONG_CONVERSATION, [], ["2,048"], id="long-conversation"),
        pytest.param("x.txt", "a " * 5000, ["--text-context", 4096], ["2,048"], id="long-chunk"),
    ],
)
def test_invalid_text_is_rejected_before_scoring(
    cli, tiny_model, decoded_batch_sizes, file_name, content, extra_options, expected_terms
):
    Path(file_name).write_text(content)
    result = cli("compare", tiny_model, tiny_model, "--text", file_name, *extra_options)
    assert result.exit_code in (1, 2)
    for term in expected_terms:
        assert term in result.stderr
    assert not decoded_batch_sizes


def test_missing_text_file_error_lists_the_built_in_texts(cli, tiny_model):
    message = cli.get_error("compare", tiny_model, tiny_model, "--text", "absent", exit_code=2)
    assert "absent" in message
    assert "wikitext" in message
