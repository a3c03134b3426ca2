"""The built-in tasks, and the names that --tasks accepts."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from data_files import INLINE_DATA, write_text
from fake_glue import CONFIGS

from gguf_glue.tasks import registry


@pytest.mark.parametrize("name", CONFIGS)
def test_glue_task_has_hub_labels_and_nearly_balanced_fewshot_examples(name):
    task = registry.load_task(name)
    fields, class_names = CONFIGS[name]
    assert task.fields == fields
    assert task.labels == (class_names or list("012345"))
    label_counts = Counter(row["label"] for row in task.fewshot_examples.rows)
    assert len(label_counts) == len(task.labels)
    assert 8 <= label_counts.total() <= 16
    assert max(label_counts.values()) - min(label_counts.values()) <= 2
    assert task.fewshot_examples.labelled_by == "model"


def test_task_names_ignore_case_hyphens_blanks_and_duplicates():
    tasks = registry.resolve_tasks(" STS-B, sst2,,SST-2")
    assert [task.name for task in tasks] == ["sst2", "stsb"]


def test_new_builtin_task_needs_only_a_yaml_file(cli, tiny_model, monkeypatch):
    prompts_directory = Path(shutil.copytree(registry.PROMPTS_DIRECTORY, "prompts"))
    monkeypatch.setattr(registry, "PROMPTS_DIRECTORY", prompts_directory)
    (prompts_directory / "frost.yaml").write_text(INLINE_DATA)
    assert "frost" in cli("tasks").stdout
    (run,) = cli.get_json("run", tiny_model, "--tasks", "frost")["runs"]
    assert run["tasks"]["frost"]["examples"] == 2


def test_data_file_named_like_builtin_task_runs_under_its_file_name(cli, smollm_model):
    content = "text;label\nA wonderful film, I loved it.;positive\nDull and awful.;negative\n"
    name = write_text(content, "sst2.csv")
    assert "exactly one of: negative, positive." in cli("tasks", name).stdout
    options = "--tasks", name, "--wordings", 1, "--predictions", "p"
    (run,) = cli.get_json("run", smollm_model, *options)["runs"]
    assert list(run["tasks"]) == ["sst2.csv"]
    assert run["prompt"]["shots"] == 0
    logprobs = [json.loads(line)["logprobs"] for line in Path("p").read_text().splitlines()]
    good_log_odds, bad_log_odds = (positive - negative for negative, positive in logprobs)
    assert good_log_odds > bad_log_odds + 1

    Path(name).unlink()
    (saved_run,) = cli.get_json("run", run["results_file"], "--tasks", name)["runs"]
    assert saved_run == run | {"model_path": None}
