"""Pages and exports contain no local directory and no system message."""

import json
import re
from pathlib import Path

import pytest
from report_parsing import list_results_files

import gguf_glue

CLIENT_NAMES = ["northwind", "southgate", "westbury"]
EXPORT_NAMES = ["r.html", "r.md", "r.csv", "r.yaml", "r.svg"]
SYSTEM_CANARY = "SYSTEMCANARY"
USER_CANARY = "USERCANARY"


@pytest.fixture
def client_directories():
    directories = [Path("clients", name) for name in CLIENT_NAMES]
    for directory in directories:
        directory.mkdir(parents=True)
    return directories


@pytest.fixture
def conversations_file():
    """A JSONL file whose conversations start with a system message that holds `SYSTEM_CANARY`."""
    lines = []
    for index in range(12):
        messages = [
            {"role": "system", "content": f"{SYSTEM_CANARY} Name the temperature."},
            {"role": "user", "content": f"{USER_CANARY} the {'slow ' * index}river"},
            {"role": "assistant", "content": ["cold", "warm"][index % 2]},
        ]
        lines.append(json.dumps({"messages": messages}))
    path = Path("chats.jsonl")
    path.write_text("\n".join(lines))
    return path


def test_equally_named_data_and_model_files_reveal_no_directory(
    cli, export_report, make_model, client_directories, tmp_path
):
    for directory, row_count in zip(client_directories, [2, 4, 6], strict=True):
        rows = "".join(f"t{index},{'ab'[index % 2]}\n" for index in range(row_count))
        (directory / "eval.csv").write_text(f"text,label\n{rows}")
        make_model(directory / "model.gguf")
    tasks = ",".join(str(tmp_path / directory / "eval.csv") for directory in client_directories)
    options = ["--tasks", tasks, "--limit", 9, "--predictions", "p.jsonl"]
    summary = cli.get_json("compare", tmp_path / "clients", *options)
    assert [task["examples"] for task in summary["runs"][0]["tasks"].values()] == [2, 4, 6]

    results_files = list_results_files(summary)
    for output_name in EXPORT_NAMES:
        export_report(output_name, results_files)
    published_paths = [summary["report_file"], *EXPORT_NAMES, *results_files, "p.jsonl"]
    content = b"".join(Path(path).read_bytes() for path in published_paths)
    for directory_name in ("clients", *CLIENT_NAMES, tmp_path.name):
        assert directory_name.encode() not in content
    assert b"--tasks 1/eval.csv,2/eval.csv,3/eval.csv" in content

    last_task = client_directories[2] / "eval.csv"
    assert cli.get_json("errors", results_files[0], "--tasks", last_task)["asked"] == 6


def test_page_names_a_failed_model_without_its_directory(
    cli, tiny_model, glue_data, make_model, client_directories
):
    broken_model = make_model(client_directories[0] / "broken.gguf", has_nan_logits=True)
    models = [tiny_model, f"{tiny_model}@kv=q8_0", broken_model]
    result = cli("compare", *models, "--tasks", "wnli", "--limit", 9, "--data", glue_data)
    assert str(broken_model) in result.stderr
    (page_path,) = Path("results").glob("*.html")
    page = page_path.read_text(encoding="utf-8")
    assert "broken could not be scored" in page
    assert CLIENT_NAMES[0] not in page


def collect_summary_outputs(cli, export_report, arguments):
    """Run `compare` with `arguments`. Return its results files, and each output's text by name."""
    summary = cli.get_json("compare", *arguments)
    results_files = list_results_files(summary)
    outputs = {
        "json": json.dumps(summary),
        "terminal": cli("compare", *arguments, "--details").stdout,
        "page": Path(summary["report_file"]).read_text(encoding="utf-8"),
        "one.html": export_report("one.html", results_files[:1]),
    }
    outputs |= {name: export_report(name, results_files) for name in EXPORT_NAMES}
    return results_files, outputs


@pytest.mark.parametrize(
    "task_options",
    [[], ["--columns", "messages"], ["--answers", "text", "--max-tokens", 4]],
    ids=["labels", "columns_option", "free_form"],
)
def test_system_message_of_a_task_conversation_is_in_no_output(
    cli, export_report, tiny_model, make_model, conversations_file, task_options
):
    arguments = [tiny_model, make_model(seed=1), "--tasks", conversations_file, *task_options]
    arguments += ["--limit", "all", "--predictions", "p.jsonl"]
    results_files, outputs = collect_summary_outputs(cli, export_report, arguments)
    outputs |= {
        "p.jsonl": Path("p.jsonl").read_text(),
        "errors": cli("errors", results_files[0]).stdout,
        "errors --json": json.dumps(cli.get_json("errors", results_files[0])),
        "flips": cli("errors", *results_files).stdout,
        "predictions()": gguf_glue.predictions(*results_files).to_csv(),
    }
    for name in ("one.html", "errors", "errors --json", "predictions()"):
        assert USER_CANARY in outputs[name], f"{name} must show the examples"
    assert [name for name, text in outputs.items() if SYSTEM_CANARY in text] == []


def test_system_message_of_a_text_conversation_is_in_no_output(
    cli, export_report, tiny_model, make_model, conversations_file
):
    arguments = [tiny_model, make_model(seed=1), "--text", conversations_file]
    _, outputs = collect_summary_outputs(cli, export_report, arguments)
    assert "<mark" in outputs["page"], "the page must quote the tokens with the highest KL"
    # The page marks each token separately, which could split the canary.
    outputs["page text"] = re.sub("<[^>]*>", "", outputs["page"])
    assert [name for name, text in outputs.items() if SYSTEM_CANARY in text] == []
