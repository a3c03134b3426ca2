"""`gguf-glue tasks --new`."""

from pathlib import Path

from data_files import write_text

from gguf_glue.tasks.task_dataset import build_eval_set


def test_blank_task_file_runs_and_is_never_overwritten(cli, tiny_model):
    assert cli("tasks", "--new", "blank.yaml").exit_code == 0
    assert cli.get_json("run", tiny_model, "--tasks", "blank.yaml")["runs"][0]["examples"] == 2
    write_text("title: edited", "blank.yaml")
    assert "blank.yaml" in cli.get_error("tasks", "--new", "blank.yaml", exit_code=2)
    assert Path("blank.yaml").read_text() == "title: edited"


def test_task_file_for_data_file_gives_the_same_eval_set(cli):
    Path("in").mkdir()
    cli("tasks", "--new", write_text("My text,label\nIce,yes\nFire,no\n", "in/r.csv"))
    assert build_eval_set({"tasks": "in/r.yaml"}) == build_eval_set({"tasks": "in/r.csv"})


def test_copy_of_builtin_task_gives_the_same_prompt_and_inputs(cli, glue_data):
    cli("tasks", "mnli", "--new", "mine.yaml")
    copy, original = (
        build_eval_set({"tasks": name, "data": glue_data, "wordings": 1}).task_samples[1]
        for name in ("mine.yaml", "mnli")
    )
    assert copy.split.prompt == original.split.prompt
    assert set(copy.inputs) == set(original.inputs)
