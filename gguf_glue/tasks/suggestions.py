"""Format the options and commands that errors about a user's data suggest."""

import shlex

from gguf_glue.common.formatting import truncate_text
from gguf_glue.data.table import Table
from gguf_glue.tasks.schema import Task

_MAX_SCANNED_ROWS = 5000
_SAMPLE_VALUE_COUNT = 5
_MAX_VALUE_CHARACTERS = 24
_MAX_SAMPLE_CHARACTERS = 60


def format_sample_values(table: Table, column: str) -> str:
    """Return the first few distinct non-empty values of `column`, truncated to fit on a line."""
    distinct_values = dict.fromkeys(str(row.get(column)) for row in table.rows[:_MAX_SCANNED_ROWS])
    values = [value for value in distinct_values if value][:_SAMPLE_VALUE_COUNT]
    text = ", ".join(truncate_text(value, _MAX_VALUE_CHARACTERS) for value in values)
    return truncate_text(text, _MAX_SAMPLE_CHARACTERS)


def format_columns_option(table: Table, columns: list[str]) -> str:
    """Return a shell-quoted --columns option. A name with a comma is given by its position."""
    items = (str(table.columns.index(name) + 1) if "," in name else name for name in columns)
    return f"--columns {shlex.quote(','.join(items))}"


def format_task_file_hint(task: Task, table: Table, edit: str, *, include_columns: bool) -> str:
    """Return a clause that tells the user how to define the classes of `task`.

    For a bare data file, it gives the command that writes a task file, followed by `edit`. The
    command has --columns if `include_columns` is set. An in-memory table can have no task file, so
    its clause suggests other label values.
    """
    if not task.is_bare_data:
        return "list the classes under `labels` in the task file"
    data_path = task.data[0].file
    if not data_path:  # an in-memory table
        return "give the column other values, such as words"
    arguments = ["gguf-glue", "tasks", "--new", str(data_path)]
    if task.label != "label" and not task.conversation_column:
        arguments += ["--label", task.label]
    command = shlex.join(arguments)
    if include_columns:
        command += f" {format_columns_option(table, task.fields)}"
    task_path = shlex.quote(str(data_path.with_suffix(".yaml")))
    return f"run `{command}`, {edit}, and use --tasks {task_path}"
