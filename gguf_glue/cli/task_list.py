"""Print the output of `gguf-glue tasks`."""

from gguf_glue.common.formatting import sanitize_text
from gguf_glue.report.formats.console import create_table, print_blocks, print_unwrapped
from gguf_glue.tasks.task_info import TaskInfo

_LABEL_WIDTH = 10  # characters, including the colon


def print_task_list(tasks: list[TaskInfo]) -> None:
    """Print a table of `tasks` with their suites, titles and metrics."""
    table = create_table("", "task", "suite", "question", "metric", text_column_count=4)
    for task in tasks:
        cells = [task.name, ", ".join(task.suites), task.title, ", ".join(task.metrics)]
        table.add_row(*map(sanitize_text, cells))
    print_blocks(table, "`gguf-glue tasks TASK` shows a task's prompt.")


def print_task_details(task: TaskInfo) -> None:
    """Print the properties and notes of `task`, followed by its first prompt in plain text."""
    has_prompt_variants = max(task.alternatives.values()) > 1
    caption = f"The {'first wording' if has_prompt_variants else 'prompt'} in plain text."
    if task.worked_examples_by:
        caption += (
            f" Worked examples are {task.worked_examples_by}-labelled; under a chat template, "
            "each is one turn and its reply."
        )
    print_blocks(
        f"{task.name}: {task.title}" if task.title else task.name,
        _format_task_properties(task, has_prompt_variants),
        *task.notes,
        caption,
    )
    print_unwrapped(sanitize_text(f"\n{task.prompt}"))


def _format_task_properties(task: TaskInfo, has_prompt_variants: bool) -> str:
    """Return aligned "Label: value" lines on the data, metrics, answers and prompts of `task`."""
    properties = [("Data", task.source), *task.understood.items()]
    properties.append(("Metrics", ", ".join(task.metrics)))
    if task.answers:
        answers = ", ".join(f"{label} = '{answer}'" for label, answer in task.answers.items())
        properties.append(("Answers", answers))
    properties.append(("Prompts", ", ".join(task.templates)))
    counts = ", ".join(f"{count} of `{key}`" for key, count in task.alternatives.items())
    properties.append(("Wordings", f"drawn from {counts}" if has_prompt_variants else "one"))
    return "\n".join(f"{label}:".ljust(_LABEL_WIDTH) + value for label, value in properties)
