"""End to end: --system, and tasks whose examples are conversations."""

import json
from pathlib import Path

import numpy as np
import pytest
from data_files import extract_suggested_command, load_examples, make_reviews, write_rows
from llama_cpp import Llama
from summary_json import get_results_files, get_text_divergences
from text_files import build_messages
from tiny_models import CHATML

import gguf_glue
from gguf_glue import GlueError
from gguf_glue.records import Message
from gguf_glue.store.reader import read_run

PRIVATE_NAME = "Quillfeather"
SYSTEM_PROMPT = f"You sort {{{{ 7*7 }}}} mail for {PRIVATE_NAME} Ltd."
TEMPLATE_WITHOUT_SYSTEM_ROLE = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + CHATML
)
LOGPROB_TOLERANCE = 0.02


def build_row(*contents, system_message=None):
    """Return a data row with a conversation of alternating user and assistant `contents`."""
    system_messages = [{"role": "system", "content": system_message}] if system_message else []
    return {"messages": system_messages + build_messages(*contents)}


def format_chatml_prompt(*contents, system_message=None):
    """Return the conversation in ChatML, ending where the assistant's reply starts."""
    messages = build_row(*contents, system_message=system_message)["messages"]
    turns = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)
    return f"{turns}<|im_start|>assistant\n"


def compute_sequential_logprobs(model, prompt, answers):
    """Return the logprob of each answer after `prompt`, decoding each from an empty cache."""
    llama = Llama(str(model), logits_all=True, verbose=False)
    prompt_length = len(llama.tokenize(prompt.encode(), special=True))
    answer_logprobs = []
    for answer in answers:
        tokens = llama.tokenize((prompt + answer).encode(), special=True)
        llama.reset()
        llama.eval(tokens)
        logprobs = Llama.logits_to_logprobs(llama.scores[prompt_length - 1 : len(tokens) - 1])
        answer_logprobs.append(logprobs[np.arange(len(logprobs)), tokens[prompt_length:]].sum())
    return answer_logprobs


def compute_pipeline_logprobs(model, tasks, **options):
    """Return each row's answer logprobs from `gguf_glue.run`."""
    gguf_glue.run(model, tasks=tasks, predictions="p.jsonl", **options)
    return [json.loads(line)["logprobs"] for line in Path("p.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "template", [CHATML, TEMPLATE_WITHOUT_SYSTEM_ROLE], ids=["system-role", "no-system-role"]
)
@pytest.mark.parametrize("system_option", [None, SYSTEM_PROMPT], ids=["default", "system-option"])
def test_conversation_is_prompted_as_turns_without_its_last_reply(
    make_model, template, system_option
):
    model = make_model(chat_template=template)
    conversations = [
        ("Be brief.", ["Is ice hot?", "no"]),
        (None, ["Is fire hot?", "yes"]),
        ("Be brief.", ["Is ice cold?", "Quite.", "And snow: hot?", "no"]),
    ]
    rows = [build_row(*contents, system_message=system) for system, contents in conversations]
    logprobs = compute_pipeline_logprobs(model, write_rows(rows, "t.jsonl"), system=system_option)

    for (row_system_message, contents), actual in zip(conversations, logprobs, strict=True):
        system_message = system_option or row_system_message
        history = contents[:-1]
        if system_message and template == TEMPLATE_WITHOUT_SYSTEM_ROLE:
            prompt = format_chatml_prompt(f"{system_message}\n\n{history[0]}", *history[1:])
        else:
            prompt = format_chatml_prompt(*history, system_message=system_message)
        expected = compute_sequential_logprobs(model, prompt, ["no", "yes"])
        assert actual == pytest.approx(expected, abs=LOGPROB_TOLERANCE)


def test_label_column_that_equals_the_last_reply_is_the_label(cli):
    reviews = make_reviews(40)
    rows = [build_row(r["text"], r["label"]) | {"label": r["label"]} for r in reviews]
    expected = {
        index: ((Message("user", review["text"]),), review["label"])
        for index, review in enumerate(reviews)
    }
    _, examples = load_examples(write_rows(rows, "t.jsonl"))
    assert examples == expected

    cli("tasks", "--new", "t.jsonl")
    _, task_file_examples = load_examples("t.yaml")
    assert task_file_examples == expected


def test_label_column_that_differs_from_the_last_reply_needs_an_option(cli):
    reviews = make_reviews(40)
    rows = [build_row(r["text"], f"It is {r['label']}.") | {"label": r["label"]} for r in reviews]
    message = cli.get_error("tasks", write_rows(rows, "t.jsonl"))
    assert "It is bad. (20)" in cli(*extract_suggested_command(message)).stdout

    _, examples = load_examples("t.jsonl", label="label")
    assert examples == {
        index: ((Message("user", review["text"]),), review["label"])
        for index, review in enumerate(reviews)
    }
    _, examples_with_replies = load_examples("t.jsonl", columns="messages")
    first_input, _ = examples_with_replies[0]
    assert "It is bad." in first_input


def test_mostly_distinct_last_replies_are_rejected_as_class_labels():
    rows = [build_row("Hello", review["text"]) for review in make_reviews(40)]
    with pytest.raises(GlueError, match="class"):
        load_examples(write_rows(rows, "t.jsonl"))


def test_system_prompt_precedes_the_instruction_as_text_or_as_a_file(tiny_model):
    Path("system.txt").write_text(f"{SYSTEM_PROMPT}\r\n", encoding="utf-16")
    rows = make_reviews(2)
    data_file = write_rows(rows)
    instruction = "Label the example. Answer with exactly one of: bad, good."
    user_message = f"{instruction}\n\nText: {rows[0]['text']}\nLabel?"
    prompt = format_chatml_prompt(user_message, system_message=SYSTEM_PROMPT)
    expected = compute_sequential_logprobs(tiny_model, prompt, ["bad", "good"])
    for system in (SYSTEM_PROMPT, "@system.txt", Path("system.txt")):
        actual, _ = compute_pipeline_logprobs(tiny_model, data_file, system=system, wordings=1)
        assert actual == pytest.approx(expected, abs=LOGPROB_TOLERANCE)
    assert len(list(Path("results").glob("*.sqlite"))) == 1


def test_system_prompt_identifies_a_run_and_is_in_no_export(cli, tiny_model, make_model):
    options = "--tasks", "demo_sentiment", "--limit", 8, "--text", "chat", "--text-tokens", 20
    candidate = make_model(seed=1)
    command = "compare", tiny_model, candidate, *options
    with_system = cli.get_json(*command, "--system", f"{SYSTEM_PROMPT}<|im_end|>")
    without_system = cli.get_json(*command)
    assert get_text_divergences(with_system) != get_text_divergences(without_system)

    results_files = get_results_files(with_system)
    reference_file, _ = results_files
    tokens = read_run(Path(reference_file)).results["text chat"].outputs["tokens"][0]
    tokenizer = Llama(str(tiny_model), vocab_only=True, verbose=False)
    (end_token,) = tokenizer.tokenize(b"<|im_end|>", add_bos=False, special=True)
    # One ends the system turn and one the user turn. The one in --system is tokenized as text.
    assert list(tokens).count(end_token) == 2

    for suffix in ("html", "md", "csv", "yaml", "svg"):
        assert cli("report", *results_files, "-o", f"r.{suffix}").exit_code == 0
        assert PRIVATE_NAME not in Path(f"r.{suffix}").read_text()
    assert "--system @system.txt" in Path("r.md").read_text()
    assert PRIVATE_NAME not in json.dumps(with_system["runs"])

    _, candidate_file_without_system = get_results_files(without_system)
    message = cli.get_error("compare", reference_file, candidate_file_without_system)
    assert "no system prompt" in message
    message = cli.get_error("compare", *results_files, "--system", "Other", exit_code=2)
    assert "--system" in message
    assert reference_file in message
    from_saved_reference = cli.get_json("compare", reference_file, candidate)
    assert from_saved_reference["comparisons"] == with_system["comparisons"]
