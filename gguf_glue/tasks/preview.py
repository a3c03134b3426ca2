"""Describe to the user how their data was interpreted, and what to check in it."""

from collections import Counter

from gguf_glue.common.formatting import truncate_text
from gguf_glue.data.conversations import LAST_REPLY_COLUMN
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.table import Table
from gguf_glue.records import FIELD_SEPARATOR
from gguf_glue.tasks.gold_labels import read_gold_answers, read_gold_values
from gguf_glue.tasks.prompt_renderer import PromptRenderer
from gguf_glue.tasks.schema import Task
from gguf_glue.tasks.split_loading import LoadedSplit

_MAX_PROMPT_PART_CHARACTERS = 300
_QUOTED_ANSWER_COUNT = 3
_MAX_ANSWER_CHARACTERS = 40
_USUAL_FIRST_LINE = 2  # of the data, below a header
_HEADING_WIDTH = 10
_INDENT = "  "


def describe_dataset(task: Task, splits: list[LoadedSplit]) -> dict[str, str]:
    """Return a line of text per heading: "Rows", "Label", "Classes", "Shown" and so on.

    Headings that are empty or do not apply to `task` are omitted.
    """
    first_split = splits[0]
    label = "the last reply" if task.label == LAST_REPLY_COLUMN else f"'{task.label}'"
    lines = {
        "Rows": _describe_rows(splits),
        "Label": f"{label}, {first_split.label_remark}" if first_split.label_remark else label,
    }
    if task.answer_format:
        first_answers = _format_first_answers(task, first_split.table)
        lines["Answers"] = f"{describe_answer_format(task)}: {first_answers}"
    if task.labels and not task.values:
        counts = Counter(gold for split in splits for gold in read_gold_values(task, split.table))
        lines["Classes"] = ", ".join(
            f"{name} ({counts[index]:,})" for index, name in enumerate(task.labels)
        )
    if first_split.has_default_prompt:
        fields = ", ".join(f"'{field}'" for field in task.fields)
        lines["Shown"] = f"{fields}, as turns" if task.conversation_column else fields
        lines["Left out"] = _describe_unused_columns(task, first_split)
    return {heading: line for heading, line in lines.items() if line}


def describe_answer_format(task: Task) -> str:
    """Return the text that says how a task's free-form replies are graded."""
    return f"free, checked as {task.answer_format}"


def format_preview(renderer: PromptRenderer, splits: list[LoadedSplit]) -> str:
    """Return `describe_dataset` and the first row's prompt as an indented block, for stderr."""
    task = renderer.task
    row = splits[0].table.rows[0]
    spec = renderer.first_variant.spec
    example = renderer.render_example(row, renderer.read_row_choices(row))
    prompt_parts = spec.system_prompt, spec.instruction, example.replace(FIELD_SEPARATOR, "\n")
    prompt = "\n".join(
        truncate_text(part, _MAX_PROMPT_PART_CHARACTERS) for part in prompt_parts if part
    )
    lines = describe_dataset(task, splits)
    lines["Prompt"] = prompt.replace("\n", "\n" + _INDENT + " " * _HEADING_WIDTH)
    body = (_INDENT + f"{heading}:".ljust(_HEADING_WIDTH) + line for heading, line in lines.items())
    return "\n".join([f"{task.name}:", *body])


def collect_notes(renderer: PromptRenderer, splits: list[LoadedSplit]) -> list[str]:
    """Return the warnings about a task's file and data. They quote only what the model is shown."""
    notes = list(renderer.task.notes)
    for split in splits:
        if split.table.encoding_guess:
            notes.append(_format_encoding_note(split.table, _get_quotable_columns(renderer, split)))
        notes += split.table.notes
    return notes


def _get_quotable_columns(renderer: PromptRenderer, split: LoadedSplit) -> list[str]:
    """Return the columns that are certain to be in the prompt, and so may be published.

    A user's template may omit or shorten any field, and a conversation may hold a system prompt. So
    the result is [] in both cases.
    """
    if not split.has_default_prompt or renderer.task.conversation_column:
        return []
    return [field for field in renderer.task.fields if field not in renderer.template.hide]


def _format_encoding_note(table: Table, quotable_columns: list[str]) -> str:
    """Return the note on a guessed encoding, quoting the first non-ASCII quotable cell if any."""
    assert table.encoding_guess
    if table.line_numbers:
        for line_number, row in zip(table.line_numbers, table.rows, strict=True):
            for column in quotable_columns:
                cell = row.get(column)
                if isinstance(cell, str) and not cell.isascii():
                    return table.encoding_guess._replace(line_number=line_number).format_note(cell)
    return table.encoding_guess.format_note()


def _describe_rows(splits: list[LoadedSplit]) -> str:
    """Return the total row count, with a remark if lines were skipped or there is no header."""
    table = splits[0].table
    description = f"{sum(len(split.table.rows) for split in splits):,}"
    if table.line_numbers and table.line_numbers[0] > _USUAL_FIRST_LINE:
        description += f", from {table.format_position(0)}"
    if not table.has_header:
        description += ", with no header"
    return description


def _describe_unused_columns(task: Task, split: LoadedSplit) -> str:
    """Return the names of the columns that the task does not use, with any known reasons."""
    used_columns = (*task.fields, task.label, normalize_name(task.choices))
    descriptions = []
    for column in split.table.columns:
        if column not in used_columns:
            reason = split.excluded_columns.get(column)
            descriptions.append(f"'{column}' ({reason})" if reason else f"'{column}'")
    return ", ".join(descriptions)


def _format_first_answers(task: Task, table: Table) -> str:
    """Return the truncated gold answers of the first few rows of a free-form task."""
    return ", ".join(
        truncate_text(" or ".join(map(repr, answers)), _MAX_ANSWER_CHARACTERS)
        for answers in read_gold_answers(task, table)[:_QUOTED_ANSWER_COUNT]
    )
