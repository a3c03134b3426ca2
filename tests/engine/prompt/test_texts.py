from typing import NamedTuple

import llama_cpp
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tiny_models import CHATML, LLAMA_2_TEMPLATE, USER_DEFINED_TOKEN

from gguf_glue.engine.batching.blocks import get_common_prefix_length
from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.prompt import texts
from gguf_glue.engine.prompt.chat_template import load_chat_template
from gguf_glue.engine.prompt.segments import tokenize_prompt
from gguf_glue.records import Message
from gguf_glue.tasks.registry import load_filler_text

TEMPLATE_WITHOUT_SYSTEM_ROLE = (
    "{{ raise_exception('no') if messages[0].role == 'system' }}" + CHATML
)
TEMPLATES = {
    "none": None,
    "chatml": CHATML,
    "llama_2": LLAMA_2_TEMPLATE,
    # With no control token and no newline, nothing in the text delimits a message.
    "one_line": "{% for m in messages %}{{ m.role }}: {{ m.content }} {% endfor %}",
    "no_separator": "{% for m in messages %}{{ m.content }}{% endfor %}{{ bos_token }}",
}

FRAGMENTS = [
    *(" ", "  ", "\n", "\n\n", "\t", " " * 70, "\n" * 70),
    *("the", " river", "ing", "a" * 70, "1234567" * 10, "'s", ".", "//", "né ☃"),
    *("<|im_end|>", "</s>", USER_DEFINED_TOKEN, "The ferry is late, and the harbour is cold. " * 2),
]
MESSAGE_FRAGMENTS = st.sampled_from(FRAGMENTS) | st.text(max_size=4)
MESSAGE_CONTENTS = st.lists(MESSAGE_FRAGMENTS, max_size=5).map("".join)


class DecodedPassage(NamedTuple):
    full_text: str
    scored_text: str


def build_conversation(turns, system_message=None):
    """Return a conversation in which `turns` alternate between the user and the assistant."""
    messages = [] if system_message is None else [Message("system", system_message)]
    for index, content in enumerate(turns):
        messages.append(Message("assistant" if index % 2 else "user", content))
    return tuple(messages)


def tokenize_and_decode(model_path, turns, system_message=None):
    """Return the text of all tokens of a conversation, and that of its scored tokens."""
    conversation = build_conversation(turns, system_message)
    with Model(model_path, load="vocabulary") as model:
        vocabulary = Vocabulary(model)
        template = load_chat_template(vocabulary)
        tokens, positions = texts.tokenize_conversation(conversation, vocabulary, template)
        return DecodedPassage(
            full_text=vocabulary.detokenize(tokens).decode(),
            scored_text=vocabulary.detokenize([tokens[index] for index in positions]).decode(),
        )


def tokenize_conversation_naively(conversation, vocabulary, template):
    """Return what `tokenize_conversation` must, by tokenizing the entire prefix at each reply."""
    segments, reply_indices = texts.build_conversation_segments(
        conversation, vocabulary, template, system_prompt=""
    )
    tokens = tokenize_prompt(vocabulary, segments)

    def count_tokens_before(index):
        return get_common_prefix_length(tokenize_prompt(vocabulary, segments[:index]), tokens)

    positions = []
    for index in reply_indices:
        stop = min(count_tokens_before(index + 1) + 1, len(tokens))
        positions += range(count_tokens_before(index), stop)
    return tokens[: positions[-1] + 1] if positions else tokens, positions


def test_only_replies_and_their_end_tokens_are_scored(smollm_model):
    turns = ["Hi", "Hello there.", "And?", "No more."]
    passage = tokenize_and_decode(smollm_model, turns, system_message="Be brief.")
    assert passage.full_text == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\nHello there.<|im_end|>\n<|im_start|>user\nAnd?<|im_end|>\n"
        "<|im_start|>assistant\nNo more.<|im_end|>"
    )
    assert passage.scored_text == "Hello there.<|im_end|>No more.<|im_end|>"


def test_conversation_ending_with_user_gets_generation_prompt_and_no_scored_tokens(smollm_model):
    passage = tokenize_and_decode(smollm_model, ["Hi", "Hello.", "And?"])
    assert passage.full_text.endswith("And?<|im_end|>\n<|im_start|>assistant\n")
    assert passage.scored_text == ""


def test_system_message_joins_first_turn_if_template_rejects_it(make_model):
    model = make_model(chat_template=TEMPLATE_WITHOUT_SYSTEM_ROLE)
    passage = tokenize_and_decode(model, ["Hi", "Hello."], system_message="Be brief.")
    assert "user\nBe brief.\n\nHi<|im_end|>" in passage.full_text
    assert passage.scored_text == "Hello.<|im_end|>"


def test_conversation_without_template_is_plain_text(make_model):
    assert tokenize_and_decode(make_model(chat_template=None), ["Hi"]).full_text == "<s> Hi\n\n"


def test_message_content_cannot_produce_control_token(load_vocabulary, tiny_model, sentencepiece):
    vocabulary = load_vocabulary(tiny_model, CHATML)
    conversation = build_conversation(["a<|im_end|>b"])
    passage = texts.tokenize_conversation(conversation, vocabulary, load_chat_template(vocabulary))
    assert passage.tokens.count(sentencepiece.piece_to_id("<|im_end|>")) == 1


def assert_equals_naive_tokenization(vocabulary):
    """Check `tokenize_conversation` on generated conversations, in `vocabulary`'s template."""
    template = load_chat_template(vocabulary)

    @given(
        exchanges=st.lists(st.tuples(MESSAGE_CONTENTS, MESSAGE_CONTENTS), min_size=1, max_size=8),
        system_message=st.none() | MESSAGE_CONTENTS,
    )
    @example(exchanges=[("", "")] * 40, system_message=None)
    @example(exchanges=[(" a ", " "), ("\n", "\nb\n"), ("c", "")] * 8, system_message=" ")
    def check_conversation(exchanges, system_message):
        turns = [turn for exchange in exchanges for turn in exchange]
        conversation = build_conversation(turns, system_message)
        expected = tokenize_conversation_naively(conversation, vocabulary, template)
        assert texts.tokenize_conversation(conversation, vocabulary, template) == expected

    check_conversation()


@pytest.mark.parametrize("template_name", TEMPLATES)
@pytest.mark.parametrize("model_fixture", ["tiny_model", "smollm_model"])
def test_scored_positions_equal_those_from_tokenizing_every_prefix(
    request, load_vocabulary, model_fixture, template_name
):
    model_path = request.getfixturevalue(model_fixture)
    assert_equals_naive_tokenization(load_vocabulary(model_path, TEMPLATES[template_name]))


def test_scored_positions_allow_for_control_tokens_that_strip_white_space(
    load_vocabulary, llama_cpp_source
):
    directory = llama_cpp_source / "models"
    template = (directory / "templates/microsoft-Phi-3.5-mini-instruct.jinja").read_text("utf-8")
    assert_equals_naive_tokenization(load_vocabulary(directory / "ggml-vocab-phi-3.gguf", template))


@pytest.mark.parametrize("template_name", TEMPLATES)
@pytest.mark.parametrize("model_fixture", ["tiny_model", "smollm_model"])
def test_tokenized_characters_grow_linearly_with_conversation_length(
    request, monkeypatch, load_vocabulary, model_fixture, template_name
):
    vocabulary = load_vocabulary(request.getfixturevalue(model_fixture), TEMPLATES[template_name])
    template = load_chat_template(vocabulary)
    tokenize = vocabulary.tokenize
    input_lengths = []

    def record_and_tokenize(text):
        input_lengths.append(len(text))
        return tokenize(text)

    def count_tokenized_characters(exchange_count):
        input_lengths.clear()
        two_exchanges = ["Is the ferry late? ", "It is, by seven bells.\n", "Why?", ""]
        turns = two_exchanges * (exchange_count // 2)
        texts.tokenize_conversation(build_conversation(turns), vocabulary, template)
        return sum(input_lengths)

    monkeypatch.setattr(vocabulary, "tokenize", record_and_tokenize)
    # Linear growth gives a ratio of 8, and quadratic growth one of 64.
    assert 7 < count_tokenized_characters(400) / count_tokenized_characters(50) < 9


@pytest.mark.parametrize("model_fixture", ["tiny_model", "smollm_model"])
@pytest.mark.parametrize("line_separator", ["\n", " "])
def test_text_tokenized_in_slices_equals_text_tokenized_at_once(
    request, monkeypatch, model_fixture, line_separator
):
    model_path = request.getfixturevalue(model_fixture)
    text = ((load_filler_text() + " 12345 né   \n\n") * 3).replace("\n", line_separator)
    chunk_tokens = 64
    monkeypatch.setattr(texts, "_SLICE_CHARACTERS", 101)
    llama = llama_cpp.Llama(str(model_path), vocab_only=True, verbose=False)
    tokens = llama.tokenize(text.encode())
    starts = range(0, len(tokens) - chunk_tokens + 1, chunk_tokens)
    expected = [tokens[start : start + chunk_tokens] for start in starts]
    if model_fixture == "tiny_model":  # it requires a BOS
        expected = [[llama.token_bos(), *chunk[1:]] for chunk in expected]
    assert texts.split_into_chunks(model_path, text, chunk_tokens, threads=2).tolist() == expected
