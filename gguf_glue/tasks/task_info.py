"""Describe tasks and their prompts: `gguf-glue tasks`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gguf_glue.data.source import Source
from gguf_glue.data.table import Row
from gguf_glue.options import AnswerFormat, EvalOptions, validate_options
from gguf_glue.records import FIELD_SEPARATOR
from gguf_glue.records.suites import SUITES
from gguf_glue.tasks import registry
from gguf_glue.tasks.preview import collect_notes, describe_answer_format, describe_dataset
from gguf_glue.tasks.prompt_renderer import PromptRenderer
from gguf_glue.tasks.schema import Task
from gguf_glue.tasks.split_loading import LoadedSplit, load_task_data
from gguf_glue.tasks.system_prompt import read_system_prompt


@dataclass(frozen=True)
class TaskInfo:
    """What `list_tasks` returns for one task. The attribute names are public."""

    name: str
    title: str
    suites: list[str]
    source: str
    metrics: list[str]
    templates: list[str]
    alternatives: dict[str, int]  # per template key, the count that variants are drawn from
    answers: dict[str, str]  # the model's answer text, by label or by choice
    prompt: str  # the first prompt variant and one example, in plain text
    worked_examples_by: str | None  # "model" or "human", if few-shot examples declare it
    understood: dict[str, str]  # how a user's data was interpreted, by heading
    notes: list[str]  # warnings


def list_tasks(
    names: object = None,
    *,
    data: str | Path | None = None,
    prompt: str | None = None,
    shots: int | None = None,
    label: str | None = None,
    columns: str | Sequence[str] | None = None,
    answers: AnswerFormat | None = None,
    system: str | Path | None = None,
) -> list[TaskInfo]:
    """Describe the tasks that `names` selects, as --tasks would, or else all built-in tasks.

    The keyword arguments act as the options of the same names. With `prompt`, a suite or the full
    list is reduced to the tasks that have that template, if any do. A task's data is loaded, and
    possibly downloaded, unless the task is complete and has few-shot examples.
    """
    options = validate_options(
        {
            "tasks": names,
            "data": data,
            "label": label,
            "columns": columns,
            "prompt": prompt,
            "shots": shots,
            "system": None if system is None else read_system_prompt(system).text,
            "answers": answers,
        }
    )
    tasks = registry.resolve_tasks(options.get("tasks", registry.list_task_names()), prompt)
    if prompt and names is None:
        tasks = [task for task in tasks if prompt in task.templates] or tasks
    return [_describe_task(task, options) for task in tasks]


def _describe_task(task: Task, options: EvalOptions) -> TaskInfo:
    """Return the description of `task`. A complete task with few-shot examples loads no data."""
    splits: list[LoadedSplit] = []
    if task.fields and task.templates and task.has_answer_type and task.fewshot_examples.rows:
        row = _build_placeholder_row(task)
    else:
        task, splits = load_task_data(task, options)
        row = splits[0].table.rows[0]
    renderer = PromptRenderer(task, options)
    spec = renderer.first_variant.spec
    choices = renderer.read_row_choices(row)
    answers = renderer.render_choice_answers(row, choices) or spec.answers
    example = renderer.render_example(row, choices).replace(FIELD_SEPARATOR, "\n")
    dataset_description = {}
    if splits and task.file_name:
        dataset_description = describe_dataset(task, splits)
    elif task.answer_format:
        dataset_description = {"Answers": describe_answer_format(task)}
    return TaskInfo(
        name=task.name,
        title=task.title,
        suites=[name for name, suite in SUITES.items() if task.name in suite.tasks],
        source=" and ".join(map(_describe_source, task.data)),
        metrics=list(task.metrics),
        templates=list(task.templates),
        alternatives=renderer.template.alternative_counts,
        answers=dict(zip(choices or task.labels, answers, strict=True)),
        prompt=spec.plain_text_prefix + example + spec.answer_prefix,
        worked_examples_by=task.fewshot_examples.labelled_by if spec.fewshot_examples else None,
        understood=dataset_description,
        notes=collect_notes(renderer, splits),
    )


def _build_placeholder_row(task: Task) -> Row:
    """Return the first few-shot row, with "<field>" for each field if all of them are text.

    Choices and numbers stay as they are, because a template may compute with them.
    """
    row = task.fewshot_examples.rows[0]
    cells = [row.get(field) for field in task.fields]
    if task.choices or not all(isinstance(cell, str) and not cell.isdigit() for cell in cells):
        return row
    return row | {field: f"<{field}>" for field in task.fields}


def _describe_source(source: Source) -> str:
    """Return the path or hub name of `source`, or the count and labeller of its inline rows."""
    if source.rows:
        labeller = f", {source.labelled_by}-labelled" if source.labelled_by else ""
        return f"{len(source.rows)} examples in the task file{labeller}"
    return str(source.file or source.origin)
