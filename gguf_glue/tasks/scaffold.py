"""Write a task file for the user to edit: `gguf-glue tasks --new`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from gguf_glue.common.output_files import OutputFile
from gguf_glue.common.paths import parse_user_path
from gguf_glue.errors import UsageError
from gguf_glue.options import AnswerFormat, validate_options
from gguf_glue.tasks import registry
from gguf_glue.tasks.schema import TASK_FILE_SUFFIXES, Task
from gguf_glue.tasks.split_loading import load_task_data

_BLANK_TASK_FILE = """\
# Check this file with `gguf-glue tasks FILE`, and use it with `--tasks FILE`.
title: Is the message a complaint?

# Replace this with `data: {file: messages.csv}`,
# or with `data: {repo: owner/name, config: default, split: test}` for the hub.
data:
  labelled_by: model
  rows:
    - {text: The parcel arrived crushed and nobody answers., label: complaint}
    - {text: Thanks for the quick delivery., label: other}

fields: [text]                # the columns that the prompt shows
label: label                  # the column with the right answer
labels: [other, complaint]    # a number in that column counts from 0 along this list
metrics: [accuracy]           # or f1, macro_f1, matthews

# List alternatives under any of these three keys, and the verdict holds across wordings.
templates:
  default:
    instruction: Is the message a complaint? Answer Yes or No.
    example: "Message: {{ text | trim }}\\nComplaint?"
    answers: {other: No, complaint: Yes}

# Shown before each example. Take them from outside the data.
worked_examples:
  rows: []
"""


def new_task(
    file: str | Path,
    like: str | Path | None = None,
    *,
    label: str | None = None,
    columns: str | Sequence[str] | None = None,
    answers: AnswerFormat | None = None,
) -> Path:
    """Write a task file and return its path: an example to edit, or a copy of the task `like`.

    If `file` is a data file, the task file is inferred from it and written beside it as .yaml.
    `label`, `columns` and `answers` act as --label, --columns and --answers on a user's data. Raise
    UsageError if `like` names several tasks, or is given although `file` is not YAML.
    """
    output_path = parse_user_path(file)
    if output_path.suffix.lower() not in TASK_FILE_SUFFIXES:
        if like or not output_path.is_file():
            raise UsageError(
                f"--new needs a name that ends in .yaml, or a data file, not {output_path}."
            )
        like = output_path
        output_path = output_path.with_suffix(".yaml")
    output_file = OutputFile(output_path, "task file")
    output_file.require_writable()
    text = _BLANK_TASK_FILE
    if like is not None:
        task, *other_tasks = registry.resolve_tasks(like)
        if other_tasks:
            raise UsageError(f"{like} names several tasks, and --new copies one. Name one.")
        if task.file_name:
            options = validate_options({"label": label, "columns": columns, "answers": answers})
            task, _ = load_task_data(task, options, is_draft=True)
        text = _format_task_file(task, output_path.parent)
    output_file.write([text.encode()])
    return output_path


def _format_task_file(task: Task, output_directory: Path) -> str:
    """Return `task` as YAML for editing, with data paths relative to `output_directory`.

    Default values are omitted, but `metrics` is always written, and so are the `answers` of named
    classes. Also omitted are `test_data`, `numbers` that count from 0, and a bare data file's
    "partial-input" template.
    """
    content = task.dump_keys(exclude_defaults=True, exclude={"test_data"})
    for source in content["data"]:
        if "file" in source:
            source["file"] = Path(os.path.relpath(source["file"], output_directory)).as_posix()
    for template in content["templates"].values():
        _rewrite_template_for_editing(template, task)
    if task.is_bare_data:
        content["templates"].pop("partial-input", None)
    if task.label_ids == [str(index) for index in range(len(task.labels))]:
        content.pop("numbers", None)
    content["metrics"] = task.metrics
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    return text.replace("\nnumbers:", "\n# What the data has for each of `labels`.\nnumbers:")


def _rewrite_template_for_editing(template: dict[str, Any], task: Task) -> None:
    """Make a dumped `template` easy to edit, in place: explicit answers, and no one-item lists.

    If the classes are unnamed numbers, `answers` is removed instead.
    """
    if task.label_ids and task.labels == task.label_ids:
        # The classes are unnamed. Without `answers`, naming them under `labels` is sufficient.
        template.pop("answers", None)
    elif task.labels:
        template.setdefault("answers", [{label: label for label in task.labels}])
    for key in template.keys() & {"instruction", "example", "answers"}:
        if len(template[key]) == 1:
            template[key] = template[key][0]
