"""Real templates and vocabularies. The expected prompts follow each model's published format."""

import re
from dataclasses import replace
from datetime import date

import llama_cpp
import pytest

from gguf_glue import GlueError
from gguf_glue.engine.prompt.chat_template import ChatTemplate
from gguf_glue.engine.prompt.layout import build_chat_layout
from gguf_glue.engine.prompt.tokenizer import PromptTokenizer
from gguf_glue.records import PromptSpec

SPEC = PromptSpec(
    instruction="Cold?",
    fewshot_examples=(("Ice.", "Yes"),),
    answers=("Yes", "No"),
    uses_chat_template=True,
    answer_prefix="",
)
REASONING_SPEC = replace(SPEC, method="generate", reasoning_tokens=9)
EXAMPLE = "Snow."

QWEN_THINKING = (
    "Ice.<|im_end|>\n<|im_start|>assistant\nYes<|im_end|>\n<|im_start|>user\nSnow.<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n"
)
LLAMA_TURN = "Snow.<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"
HARMONY_CHANNEL = "Snow.<|end|><|start|>assistant<|channel|>"
REASONING_PREFILL = "Let's think step by step. The text"

# By template: the closest vocabulary in llama.cpp's source, and the expected end of the prompt.
FAMILIES = {
    "meta-llama-Llama-3.2-3B-Instruct": ("llama-bpe", LLAMA_TURN),
    "Qwen-Qwen3-0.6B": ("qwen2", f"{QWEN_THINKING}\n</think>\n\n"),
    "Qwen3.5-4B": ("qwen35", f"{QWEN_THINKING}\n</think>\n\n"),
    "google-gemma-2-2b-it": ("gemma-4", "Snow.<end_of_turn>\n<start_of_turn>model\n"),
    "google-gemma-4-31B-it": (
        "gemma-4",
        "Snow.<turn|>\n<|turn>model\n<|channel>thought\n<channel|>",
    ),
    "Mistral-Small-3.2-24B-Instruct-2506": ("llama-bpe", "[INST]Snow.[/INST]"),
    "microsoft-Phi-3.5-mini-instruct": ("phi-3", "Snow.<|end|>\n<|assistant|>\n"),
    "openai-gpt-oss-120b": ("gpt-2", f"{HARMONY_CHANNEL}final<|message|>"),
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": ("llama-bpe", "<think>\n\n</think>\n\n"),
}
# By template: the expected text before and after the generated reasoning.
REASONING_FORMATS = {
    "meta-llama-Llama-3.2-3B-Instruct": (LLAMA_TURN + REASONING_PREFILL, "\nAnswer: Yes"),
    "Qwen-Qwen3-0.6B": (QWEN_THINKING, "\n</think>\n\nYes"),
    "Qwen3.5-4B": (QWEN_THINKING, "\n</think>\n\nYes"),
    "google-gemma-4-31B-it": ("<|turn>model\n<|channel>thought\n", "<channel|>Yes"),
    "openai-gpt-oss-120b": (
        f"{HARMONY_CHANNEL}analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>Yes",
    ),
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": ("><think>\n", "\n</think>\n\nYes"),
}


@pytest.fixture(scope="module")
def load_real_vocabulary(load_vocabulary, llama_cpp_source):
    """A function that pairs a vocabulary and a chat template from llama.cpp's source, by name."""
    directory = llama_cpp_source / "models"

    def load_by_name(vocabulary_name, template_name):
        template = (directory / f"templates/{template_name}.jinja").read_text("utf-8")
        return load_vocabulary(directory / f"ggml-vocab-{vocabulary_name}.gguf", template)

    return load_by_name


def render_prompt(vocabulary):
    """Return the text of the prompt for EXAMPLE under SPEC."""
    layout = build_chat_layout(SPEC, vocabulary, ChatTemplate(vocabulary))
    return "".join(
        segment if isinstance(segment, str) else vocabulary.get_token_text(segment)
        for segment in [*layout.before_example, EXAMPLE, *layout.after_example]
    )


def tokenize_example(vocabulary, spec):
    """Return the token block for EXAMPLE under `spec`."""
    tokenizer = PromptTokenizer(vocabulary, spec, ChatTemplate(vocabulary), terminate_answers=True)
    return tokenizer.tokenize_examples([EXAMPLE])


def tokenize_like_llama_server(vocabulary, text):
    """Return the tokens of the rendered template `text`, with control tokens parsed."""
    data = text.encode()
    buffer = (llama_cpp.llama_token * 4096)()
    add_special = False
    parse_special = True
    token_count = llama_cpp.llama_tokenize(
        vocabulary.handle, data, len(data), buffer, len(buffer), add_special, parse_special
    )
    return buffer[:token_count]


@pytest.mark.parametrize("template_name", FAMILIES)
def test_prompt_has_published_format_and_llama_server_tokens(load_real_vocabulary, template_name):
    vocabulary_name, expected_ending = FAMILIES[template_name]
    vocabulary = load_real_vocabulary(vocabulary_name, template_name)
    text = render_prompt(vocabulary)
    assert text.endswith(expected_ending)
    assert text.count("Cold?\n\nIce.") == 1
    assert str(date.today().year) not in text

    block = tokenize_example(vocabulary, SPEC)
    expected = tokenize_like_llama_server(vocabulary, text + "Yes")
    if vocabulary.adds_bos and expected[0] != vocabulary.bos:
        expected.insert(0, vocabulary.bos)
    assert list(block.prefix + block.prompts[0] + block.answers[0][0]) == expected


@pytest.mark.parametrize("template_name", REASONING_FORMATS)
def test_reasoning_uses_the_template_delimiters(load_real_vocabulary, template_name):
    vocabulary_name, _ = FAMILIES[template_name]
    vocabulary = load_real_vocabulary(vocabulary_name, template_name)
    block = tokenize_example(vocabulary, REASONING_SPEC)
    before_reasoning = vocabulary.detokenize(block.prefix + block.prompts[0])
    after_reasoning = vocabulary.detokenize(block.reasoning.closing_tokens + block.answers[0][0])
    expected_before, expected_after = REASONING_FORMATS[template_name]
    assert before_reasoning.decode().endswith(expected_before)
    assert after_reasoning.decode() == expected_after
    assert expected_after.lstrip().startswith(block.reasoning.end_marker)


def test_no_template_leaves_reasoning_open_or_shows_current_date(
    load_real_vocabulary, llama_cpp_source
):
    vocabulary = load_real_vocabulary("llama-spm", "Qwen3.5-4B")
    files = sorted((llama_cpp_source / "models/templates").glob("*.jinja"))
    assert files
    for file in files:
        vocabulary.model.chat_template = file.read_text("utf-8")
        try:
            text = render_prompt(vocabulary)
        except GlueError:
            # These need a list of tools, speech or a language pair, and not a chat.
            assert re.search("tool_use|firefunction|tts|translate", file.stem)
            continue
        ending = text.rpartition(EXAMPLE)[2]
        assert not re.search(r"(<[\w|:]*think>|START_THINKING\|>|steps:)\s*$", ending), file.name
        assert ending.count("</think") <= 1, file.name
        assert str(date.today().year) not in text, file.name


@pytest.mark.parametrize(
    ("template_name", "expected_ending"),
    [
        ("ByteDance-Seed-OSS", "</seed:think>"),
        ("LFM2.5-8B-A1B", "assistant\n<think></think>"),
        ("LFM2.5-Instruct", "assistant\n"),
        ("LFM2.5-VL", "assistant\n"),
        ("CohereForAI-c4ai-command-r7b-12-2024-tool_use", "<|END_THINKING|><|START_RESPONSE|>"),
    ],
)
def test_thinking_is_disabled_in_templates_that_ignore_enable_thinking(
    load_real_vocabulary, template_name, expected_ending
):
    vocabulary = load_real_vocabulary("llama-spm", template_name)
    assert render_prompt(vocabulary).endswith(expected_ending)
