"""Results files as arguments: how they are matched with data files, texts and options."""

import shutil
from pathlib import Path

import pytest
from summary_json import get_results_files, get_text_divergences
from text_files import PLAIN_TEXT_OPTIONS, write_conversations

import gguf_glue

CSV_CONTENT = "text,label\n" + "".join(
    f"{'cold ' * (index % 7)}{index},{'ab'[index % 2]}\n" for index in range(60)
)


@pytest.mark.parametrize(
    "edited_content",
    [
        f"{CSV_CONTENT}new,a\n",
        CSV_CONTENT.replace("cold 1,", "hot 1,"),
        CSV_CONTENT.replace("\n0,a", "\n0,b"),
    ],
    ids=["added-row", "edited-text", "edited-label"],
)
def test_data_file_edited_after_a_saved_run_is_rejected(cli, tiny_model, edited_content):
    Path("gate.csv").write_text(CSV_CONTENT)
    (results_file,) = get_results_files(cli.get_json("run", tiny_model, "--tasks", "gate.csv"))
    command = "compare", results_file, tiny_model, "--tasks"
    cli.get_json(*command, shutil.copy("gate.csv", "renamed.csv"))

    Path("gate.csv").write_text(edited_content)
    message = cli.get_error(*command, "gate.csv")
    assert "gate.csv" in message
    assert "changed" in message
    assert "--tasks gate" in message
    assert cli.get_json(*command, "gate")["runs"][1]["examples"] == 60
    assert cli("report", results_file, "--tasks", "gate.csv", "-o", "r.md").exit_code == 0


def test_results_files_passed_as_arguments_are_not_modified(cli, tiny_model, make_model):
    options = "--tasks", "demo_sentiment", "--limit", 4
    summary = cli.get_json("run", tiny_model, make_model(seed=1), *options)
    paths = [Path(results_file) for results_file in get_results_files(summary)]
    original_contents = [path.read_bytes() for path in paths]
    cli.get_json("compare", *paths, "--margin", 7, "--limit", 2)
    cli.get_json("compare", paths[0], make_model(seed=2), "--margin", 8)
    cli.get_json("compare", tiny_model, paths[1], "--margin", 9, "--out", "other")
    assert cli("report", *paths, "--margin", 10, "-o", "r.md").exit_code == 0
    assert [path.read_bytes() for path in paths] == original_contents


def test_directory_resolves_to_runs_whose_texts_are_paired(cli, tiny_model, plain_text_file):
    cli.get_json("sweep", tiny_model, "--quants", "Q4_0", *PLAIN_TEXT_OPTIONS, "--seed", 1)
    newest = cli.get_json("sweep", tiny_model, "--quants", "Q8_0", *PLAIN_TEXT_OPTIONS)
    assert get_text_divergences(cli.get_json("compare", "results")) == get_text_divergences(newest)


def test_saved_max_kl_persists_after_a_comparison_on_tasks_only(cli, tiny_model, plain_text_file):
    task_options = "--tasks", "demo", "--limit", 2
    text_options = *PLAIN_TEXT_OPTIONS, "--max-kl", 0.5
    with_text = cli.get_json("sweep", tiny_model, "--quants", "Q4_0", *task_options, *text_options)
    without_text = cli.get_json("sweep", tiny_model, "--quants", "Q8_0", *task_options)
    reference_file, q4_file = get_results_files(with_text)
    _, q8_file = get_results_files(without_text)
    cli.get_json("compare", reference_file, q4_file, *task_options)
    summary = gguf_glue.write_report(reference_file, q4_file, q8_file, output="a.html")
    assert [c.text_verdict for c in summary.comparisons] == ["within_margin", "undecided"]


def test_saved_user_file_named_chat_does_not_match_the_built_in_text(cli, tiny_model):
    text_file = write_conversations(["a", "b"], file_name="chat.jsonl")
    (results_file,) = get_results_files(cli.get_json("run", tiny_model, "--text", text_file))
    message = cli.get_error("compare", results_file, tiny_model, "--text", "chat")
    assert "chat.jsonl" in message
    assert "built-in" in message


def test_text_context_conflicts_with_a_saved_run_of_conversations(cli, tiny_model):
    text_file = write_conversations(["Hello"])
    (results_file,) = get_results_files(cli.get_json("run", tiny_model, "--text", text_file))
    message = cli.get_error("compare", results_file, tiny_model, "--text-context", 64, exit_code=2)
    assert results_file in message
    assert "--text-context" in message


def test_sweep_rejects_a_results_file_as_its_model(cli, tiny_model):
    (run,) = cli.get_json("run", tiny_model, "--tasks", "demo_sentiment", "--limit", 1)["runs"]
    assert f"{run['results_file']} is a results file" in cli.get_error("sweep", run["results_file"])


def test_report_on_an_empty_directory_calls_it_a_folder(cli):
    Path("empty").mkdir()
    assert "empty is not a folder of results" in cli.get_error("report", "empty", "-o", "r.md")
