"""Which texts a request scores, and that their samples do not depend on earlier runs."""

from pathlib import Path

import pytest
from summary_json import get_results_files, get_text_divergences
from text_files import PLAIN_TEXT_OPTIONS

from gguf_glue.store.reader import read_run
from gguf_glue.store.writer import ResultsWriter

pytestmark = pytest.mark.usefixtures("plain_text_file")

MAX_STORED_BYTES_PER_TOKEN = 320


def test_tasks_or_text_option_disables_the_others_default(cli, tiny_model, make_model, glue_data):
    def get_first_task_and_texts(*arguments):
        run = cli.get_json(*arguments, "--data", glue_data, "--limit", 2)["runs"][0]
        return next(iter(run["tasks"]), None), list(run["text"])

    compare = "compare", tiny_model, make_model(seed=1)
    compare_on_text = *compare, *PLAIN_TEXT_OPTIONS
    assert get_first_task_and_texts(*compare, "--tasks", "rte") == ("rte", [])
    assert get_first_task_and_texts(*compare_on_text) == (None, ["notes"])
    assert get_first_task_and_texts(*compare_on_text, "--tasks", "rte") == ("rte", ["notes"])
    assert get_first_task_and_texts("run", tiny_model) == ("cola", [])


def test_saved_reference_is_small_and_needs_neither_its_model_nor_the_text(
    cli, tiny_model, make_model, plain_text_file
):
    options = "--text", "chat,notes.txt", "--text-context", 64
    candidate = make_model(seed=1)
    expected = cli.get_json("compare", tiny_model, candidate, *options, "--out", "direct")
    reference = make_model("copy.gguf")
    (reference_scores,) = cli.get_json("run", reference, *options)["runs"]
    reference.unlink()
    plain_text_file.unlink()

    results_path = Path(reference_scores["results_file"])
    actual = cli.get_json("compare", results_path, candidate)
    assert get_text_divergences(actual) == get_text_divergences(expected)
    assert 8000 <= reference_scores["text"]["chat"]["tokens"] < 8128
    blocks = read_run(results_path).blocks.values()
    stored_token_count = sum(len(row) for block in blocks for row in block.outputs["logprob"])
    assert results_path.stat().st_size / stored_token_count <= MAX_STORED_BYTES_PER_TOKEN


@pytest.mark.parametrize("options", [PLAIN_TEXT_OPTIONS, ("--text", "chat")], ids=["plain", "chat"])
def test_kl_does_not_depend_on_earlier_token_limits(cli, tiny_model, make_model, options):
    command = "compare", tiny_model, make_model(seed=1), *options

    def compare_with_limit(token_limit, output_directory):
        return cli.get_json(*command, "--text-tokens", token_limit, "--out", output_directory)

    short_first = compare_with_limit(100, "ascending")
    long_second = compare_with_limit(2500, "ascending")
    long_first = compare_with_limit(2500, "descending")
    short_second = compare_with_limit(100, "descending")
    assert get_text_divergences(long_first) == get_text_divergences(long_second)
    assert get_text_divergences(short_second) == get_text_divergences(short_first)
    from_results_files = cli.get_json("compare", *get_results_files(short_second))
    assert get_text_divergences(from_results_files) == get_text_divergences(short_first)


@pytest.mark.slow
@pytest.mark.parametrize("interrupt_at_block", [1, 3])
def test_interrupted_run_resumes_with_the_same_kl_and_rescores_no_block(
    cli, tiny_model, make_model, monkeypatch, interrupt_at_block
):
    command = "compare", tiny_model, make_model(seed=1), "--text", "chat", "--text-tokens", 2500
    uninterrupted = cli.get_json(*command, "--out", "uninterrupted")
    saved_block_count = 0
    save_block = ResultsWriter.save_block

    def save_then_interrupt(*arguments):
        nonlocal saved_block_count
        save_block(*arguments)
        saved_block_count += 1
        if saved_block_count == interrupt_at_block:
            raise KeyboardInterrupt

    monkeypatch.setattr(ResultsWriter, "save_block", save_then_interrupt)
    assert cli(*command).exit_code == 1
    assert get_text_divergences(cli.get_json(*command)) == get_text_divergences(uninterrupted)
    runs = [read_run(Path(file)) for file in get_results_files(uninterrupted)]
    assert saved_block_count == sum(len(run.blocks) for run in runs)


@pytest.mark.parametrize(
    ("model_arguments", "expected_term"),
    [({"add_bos": False}, "another vocabulary"), ({"context": 200}, "trained on 200")],
)
def test_candidate_that_cannot_score_chat_is_an_error_only_if_the_text_is_explicit(
    cli, tiny_model, make_model, glue_data, decoded_batch_sizes, model_arguments, expected_term
):
    command = "compare", tiny_model, make_model(seed=1, **model_arguments)
    assert expected_term in cli.get_error(*command, "--text", "chat")
    assert not decoded_batch_sizes

    options = "--data", glue_data, "--limit", 2, "--text-tokens", 50, "--prompt", "lm-eval"
    summary = cli.get_json(*command, *options)
    assert get_text_divergences(summary) == [{}]
    assert sum(expected_term in warning for warning in summary["warnings"]) == 1


def test_saved_reference_without_text_is_an_error_only_if_the_text_is_explicit(
    cli, tiny_model, make_model, glue_data
):
    summary = cli.get_json("run", tiny_model, "--tasks", "rte", "--data", glue_data, "--limit", 2)
    (results_file,) = get_results_files(summary)
    command = "compare", results_file, make_model(seed=1)
    message = cli.get_error(*command, "--text", "chat")
    assert results_file in message
    assert "chat" in message
    assert "KL is skipped" in cli.get_json(*command)["warnings"][0]


@pytest.mark.parametrize("text_options", [(), ("--text", "chat")], ids=["default", "explicit"])
def test_text_context_is_rejected_if_every_text_is_conversations(
    cli, tiny_model, glue_data, text_options
):
    models = tiny_model, f"{tiny_model}@kv=q4_0"
    options = "--data", glue_data, "--text-context", 8192, *text_options
    message = cli.get_error("compare", *models, *options, exit_code=2)
    assert "--text-context" in message
    assert "--text wikitext" in message
