"""An untrusted task file, results file or chat template cannot execute code."""

import json
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from summary_json import get_results_files

VALID_TASK = {"data": {"rows": [{"text": "Ice", "label": "a"}, {"text": "Fire", "label": "b"}]}}
# Every payload in this file only creates this directory, in the test's temporary directory.
MARKER_DIRECTORY = "executed"
JINJA_PAYLOADS = [
    f"cycler.__init__.__globals__.os.mkdir('{MARKER_DIRECTORY}')",
    f"(cycler | attr('__init__')).__globals__.os.mkdir('{MARKER_DIRECTORY}')",
    f"cycler.next.__globals__['__builtins__'].__import__('os').mkdir('{MARKER_DIRECTORY}')",
]


class PicklePayload:
    def __reduce__(self):
        return Path.mkdir, (Path(MARKER_DIRECTORY),)


@pytest.fixture(autouse=True)
def _assert_no_payload_executed(_isolate_directories):
    yield
    assert not Path(MARKER_DIRECTORY).exists()


@pytest.fixture
def get_task_file_error(cli, tiny_model):
    """A function that returns the error message of `run` on a task file with the given content."""

    def run_task_file(content):
        Path("task.yaml").write_text(content)
        return cli.get_error("run", tiny_model, "--tasks", "task.yaml")

    return run_task_file


def format_template(expression):
    """Return a Jinja template that prints `expression`."""
    return "{{ " + expression + " }}"


def read_logprobs(predictions_file):
    lines = Path(predictions_file).read_text().splitlines()
    return [json.loads(line)["logprobs"] for line in lines]


@pytest.mark.parametrize("payload", JINJA_PAYLOADS)
def test_task_file_jinja_is_sandboxed(get_task_file_error, payload):
    templates = {"default": {"example": format_template(payload)}}
    for fields in ({"templates": templates}, {"group_by": payload}, {"choices": payload}):
        assert "unsafe" in get_task_file_error(yaml.dump(VALID_TASK | fields))


@pytest.mark.parametrize("payload", JINJA_PAYLOADS)
def test_chat_template_is_sandboxed(cli, make_model, payload):
    model = make_model(chat_template=format_template(payload))
    assert "unsafe" in cli.get_error("run", model, "--tasks", "demo_sentiment")


def test_yaml_python_tag_is_not_executed(get_task_file_error):
    tagged_title = f"title: !!python/object/apply:os.mkdir [{MARKER_DIRECTORY}]\n"
    message = get_task_file_error(tagged_title + yaml.dump(VALID_TASK))
    assert "title" in message
    assert "string" in message


def test_task_file_cannot_select_the_pickle_loader_of_datasets(get_task_file_error):
    Path("train.pkl").write_bytes(pickle.dumps(PicklePayload()))
    assert "owner/name" in get_task_file_error("data: {repo: pandas, split: train}")


def test_results_file_text_is_never_rendered_as_a_template(cli, tiny_model):
    text = format_template(JINJA_PAYLOADS[0])
    rows = [{"text": text, "label": label} for label in "ab"]
    template = {"instruction": text, "example": "{{ text }}"}
    task = {"data": {"rows": rows}, "templates": {"default": template}}
    Path("task.yaml").write_text(yaml.dump(task))
    original = cli.get_json("run", tiny_model, "--tasks", "task.yaml", "--predictions", "a.jsonl")
    (results_file,) = get_results_files(original)

    # Equal logprobs show that scoring from the results file gave the same prompts.
    cli.get_json("compare", results_file, tiny_model, "--out", "other", "--predictions", "b.jsonl")
    saved_logprobs = read_logprobs("a.jsonl")
    assert read_logprobs("b.jsonl") == saved_logprobs * 2
    assert cli.get_json("errors", results_file)["shown"][0]["text"] == text


def test_results_file_with_a_view_is_rejected(cli, tiny_model):
    summary = cli.get_json("run", tiny_model, "--tasks", "demo_sentiment", "--limit", 2)
    (results_file,) = get_results_files(summary)
    with closing(sqlite3.connect(results_file)) as database:
        database.executescript(
            "ALTER TABLE run RENAME TO hidden; CREATE VIEW run AS SELECT * FROM hidden"
        )
    message = cli.get_error("errors", results_file)
    assert results_file in message
    assert "damaged" in message
