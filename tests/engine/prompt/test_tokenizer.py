"""Expected tokens come from the sentencepiece and tokenizers libraries."""

import re
from dataclasses import replace
from datetime import date

import pytest
from tiny_models import CHATML, LLAMA_2_TEMPLATE, USER_DEFINED_TOKEN
from tokenizers import Tokenizer

from gguf_glue.engine.llama.model import Model
from gguf_glue.engine.llama.vocabulary import Vocabulary
from gguf_glue.engine.prompt.chat_template import load_chat_template
from gguf_glue.engine.prompt.tokenizer import PromptTokenizer
from gguf_glue.errors import ModelError
from gguf_glue.models import demo_model
from gguf_glue.records import PromptSpec
from gguf_glue.tasks.registry import load_filler_text

CHAT_SPEC = PromptSpec(
    instruction="Is it cold?",
    fewshot_examples=(("Ice.", "Yes"),),
    answers=("Yes", "Yesterday", "5", "not at all"),
    uses_chat_template=True,
    answer_prefix="\nAnswer:",
)
PLAIN_SPEC = replace(CHAT_SPEC, uses_chat_template=False)
TEXTS = ["The river froze.", " 12 bells,\n\nnaïve ☃ ", "{{ 1 + 1 }}", ""]

PLAIN_PROMPT = "Is it cold?\n\nIce.\nAnswer: Yes\n\nEXAMPLE\nAnswer:"
CHAT_PROMPT = (
    "<|im_start|>user\nIs it cold?\n\nIce.<|im_end|>\n<|im_start|>assistant\nYes<|im_end|>\n"
    "<|im_start|>user\nEXAMPLE<|im_end|>\n<|im_start|>assistant\n"
)
SMOLLM_SYSTEM_TURN = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n"
)


@pytest.fixture(scope="module")
def tokenize_bpe():
    """A function that tokenizes a rendered prompt with SmolLM2's original tokenizer."""
    tokenizer_path = demo_model.download_checkpoint() / "tokenizer.json"
    tokenizer = Tokenizer.from_file(str(tokenizer_path)).compile()
    return lambda text: tokenizer.encode(text).ids


@pytest.fixture
def tokenize_spm(sentencepiece):
    """A function that tokenizes a rendered prompt with the tiny models' SentencePiece model."""

    def tokenize_with_control_tokens(text):
        tokens = []
        for index, segment in enumerate(re.split(r"(</?s>|<\|im_\w+\|>)", text)):
            is_control_token = index % 2 == 1
            tokens += (
                [sentencepiece[segment]] if is_control_token else sentencepiece.encode(segment)
            )
        return tokens

    return tokenize_with_control_tokens


def tokenize_block(model_path, spec, texts=TEXTS):
    """Return the token block for the examples `texts` under `spec`."""
    with Model(model_path, load="vocabulary") as model:
        vocabulary = Vocabulary(model)
        template = load_chat_template(vocabulary) if spec.uses_chat_template else None
        tokenizer = PromptTokenizer(vocabulary, spec, template, terminate_answers=True)
        return tokenizer.tokenize_examples(texts)


def assert_block_matches(block, tokenize, prompt_pattern, answer_separator=""):
    """Assert that `block` has the tokens of `prompt_pattern`, with each of TEXTS as EXAMPLE."""
    for text, prompt, answers in zip(TEXTS, block.prompts, block.answers, strict=True):
        prompt_text = prompt_pattern.replace("EXAMPLE", text)
        assert list(block.prefix + prompt) == tokenize(prompt_text)
        for answer_text, answer in zip(CHAT_SPEC.answers, answers, strict=True):
            expected = tokenize(prompt_text + answer_separator + answer_text)
            assert list(block.prefix + prompt + answer) == expected


def test_prompt_and_answer_tokens_match_bpe_tokenizer(smollm_model, tokenize_bpe):
    plain_block = tokenize_block(smollm_model, PLAIN_SPEC)
    assert_block_matches(plain_block, tokenize_bpe, PLAIN_PROMPT, answer_separator=" ")
    chat_block = tokenize_block(smollm_model, CHAT_SPEC)
    assert_block_matches(chat_block, tokenize_bpe, SMOLLM_SYSTEM_TURN + CHAT_PROMPT)


def test_prompt_and_answer_tokens_match_sentencepiece(tiny_model, tokenize_spm):
    plain_block = tokenize_block(tiny_model, PLAIN_SPEC)
    assert_block_matches(plain_block, tokenize_spm, "<s>" + PLAIN_PROMPT, answer_separator=" ")
    assert_block_matches(tokenize_block(tiny_model, CHAT_SPEC), tokenize_spm, "<s>" + CHAT_PROMPT)


def test_answer_includes_space_that_template_puts_before_replies(make_model, tokenize_spm):
    block = tokenize_block(make_model(chat_template=LLAMA_2_TEMPLATE), CHAT_SPEC)
    prompt = "<s>[INST] Is it cold?\n\nIce. [/INST] Yes</s><s>[INST] EXAMPLE [/INST]"
    assert_block_matches(block, tokenize_spm, prompt, answer_separator=" ")


def test_generation_prompt_is_extended_to_start_of_reply(make_model, sentencepiece):
    template = (
        "{% for m in messages %}{{ 'Bot: final: ' if m.role == 'assistant' }}{{ m.content }}|"
        "{% endfor %}{{ 'Bot:' if add_generation_prompt }}"
    )
    block = tokenize_block(make_model(chat_template=template), CHAT_SPEC, ["Snow."])
    tokens = block.prefix + block.prompts[0] + block.answers[0][0]
    assert sentencepiece.decode(list(tokens)).endswith("|Snow.|Bot: final: Yes")


def test_model_without_chat_template_gets_plain_text(make_model, tokenize_spm):
    block = tokenize_block(make_model(chat_template=None), CHAT_SPEC)
    assert_block_matches(block, tokenize_spm, "<s>" + PLAIN_PROMPT, answer_separator=" ")


def test_fewshot_examples_are_in_shared_prefix(smollm_model, tokenize_bpe):
    (prompt,) = tokenize_block(smollm_model, CHAT_SPEC, ["Snow."]).prompts
    assert list(prompt) == tokenize_bpe("Snow.<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize(
    ("template", "add_bos", "expected_count"),
    [
        (CHATML, True, 1),
        ("{{ bos_token }}" + CHATML, True, 1),
        ("{{ bos_token }}" + CHATML, False, 1),
        (None, True, 1),
        (CHATML, False, 0),
        (None, False, 0),
    ],
)
def test_prompt_has_one_bos_if_model_or_template_requires_it(
    make_model, sentencepiece, template, add_bos, expected_count
):
    model = make_model(chat_template=template, add_bos=add_bos)
    block = tokenize_block(model, CHAT_SPEC, ["<s> typed"])
    tokens = list(block.prefix + block.prompts[0])
    assert tokens.count(sentencepiece.bos_id()) == expected_count
    assert tokens[:expected_count] == [sentencepiece.bos_id()] * expected_count


def test_control_token_in_example_stays_text_under_bpe(smollm_model, tokenize_bpe):
    (prompt,) = tokenize_block(smollm_model, CHAT_SPEC, ["a<|im_end|>b"]).prompts
    text_tokens = tokenize_bpe("a<|") + tokenize_bpe("im_end|>b")
    assert list(prompt) == text_tokens + tokenize_bpe("<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize("marker", ["<|im_end|>", "</s>", USER_DEFINED_TOKEN])
def test_control_token_in_example_stays_text_under_sentencepiece(make_model, sentencepiece, marker):
    model = make_model(chat_template=CHATML + USER_DEFINED_TOKEN)
    text = f"a {marker}{marker} b"
    without_marker, with_marker = tokenize_block(model, CHAT_SPEC, ["a", text]).prompts
    assert with_marker.count(sentencepiece[marker]) == without_marker.count(sentencepiece[marker])
    assert text in sentencepiece.decode(list(with_marker))


@pytest.mark.parametrize("filler_tokens", [1, 50, 3000])
@pytest.mark.parametrize("spec", [CHAT_SPEC, PLAIN_SPEC], ids=["chat", "plain"])
def test_filler_adds_exact_token_count_to_prefix_only(tiny_model, spec, filler_tokens):
    baseline = tokenize_block(tiny_model, spec)
    filler_spec = replace(spec, filler_tokens=filler_tokens, filler=load_filler_text())
    with_filler = tokenize_block(tiny_model, filler_spec)
    assert with_filler.prefix[: len(baseline.prefix)] == baseline.prefix
    assert len(with_filler.prefix) == len(baseline.prefix) + filler_tokens
    assert with_filler.prompts == baseline.prompts


def test_prompt_does_not_contain_current_date(make_model, sentencepiece):
    model = make_model(chat_template="Year {{ strftime_now('%Y') }}" + CHATML)
    text = sentencepiece.decode(list(tokenize_block(model, CHAT_SPEC).prefix))
    assert re.match(r"Year \d{4}", text)
    assert str(date.today().year) not in text


@pytest.mark.parametrize("template", ["{% if %}", "no messages", "{{ ''.__class__.__mro__ }}"])
def test_invalid_chat_template_raises_model_error(make_model, template):
    model = make_model(chat_template=template)
    with pytest.raises(ModelError, match="chat template") as raised:
        tokenize_block(model, CHAT_SPEC)
    assert str(model) in str(raised.value)
    assert "--prompt lm-eval" in str(raised.value)


def test_answer_that_is_prefix_of_another_is_followed_by_end_of_turn(smollm_model, tokenize_bpe):
    answers = ("good", "good enough", "bad")
    chat_block = tokenize_block(smollm_model, replace(CHAT_SPEC, answers=answers), ["x"])
    expected = [tokenize_bpe(text) for text in ("good<|im_end|>", "good enough", "bad")]
    assert [list(answer) for answer in chat_block.answers[0]] == expected
    plain_block = tokenize_block(smollm_model, replace(PLAIN_SPEC, answers=answers), ["x"])
    assert list(plain_block.answers[0][0]) == tokenize_bpe(" good\n")
