"""Read and validate each row's gold label or free-form gold answers."""

import ast
import json
from contextlib import suppress
from functools import cache
from typing import Any

from gguf_glue.common.answer_extraction import ANSWER_EXTRACTORS
from gguf_glue.common.formatting import truncate_text
from gguf_glue.data.normalization import normalize_name, normalize_spelling
from gguf_glue.data.table import Table, is_blank
from gguf_glue.errors import GlueError
from gguf_glue.tasks.schema import Task

_FORMAT_DESCRIPTIONS = {"number": "a number", "text": "text", "json": "JSON"}
_MAX_QUOTED_CHARACTERS = 60


def read_labels(task: Task, table: Table) -> list[Any]:
    """Return each row's label. Raise for a blank one, or -1 if the known labels exclude it.

    Unless the task has per-row choices, integer ids become the file's class names if it has any, a
    one-item list is unwrapped, and any other list or dict raises.
    """
    labels = table.get_cells(task.label)
    class_names: dict[int, str] = {}
    if not task.choices:
        class_names = dict(enumerate(table.class_names.get(task.label, [])))
        labels = [x[0] if isinstance(x, list) and len(x) == 1 else x for x in labels]
    # -1 marks the rows of a test split, provided that the valid labels are known and exclude it.
    is_minus_one_valid = "-1" in task.labels + task.label_ids or min(task.values or [0]) < 0
    are_labels_known = bool(class_names or task.choices or task.labels)
    is_minus_one_missing = are_labels_known and not is_minus_one_valid
    for row_index, label in enumerate(labels):
        if is_blank(label) or (label == -1 and is_minus_one_missing):
            raise GlueError(
                f"{table.origin} is unlabelled at {table.format_position(row_index)}, as test "
                f"splits are. Fill in '{task.label}' there, or remove the row."
            )
        if isinstance(label, list | dict) and not task.choices:
            raise GlueError(
                f"{table.origin} has several labels at {table.format_position(row_index)}. "
                "Multi-label rows are not supported: give each row one label, or use "
                "--answers json."
            )
    return [class_names.get(label, label) if isinstance(label, int) else label for label in labels]


def read_gold_values(task: Task, table: Table) -> list[float]:
    """Return each row's index into `task.labels`, or its target value in a regression task.

    A label matches by normalized name or by `task.label_ids`. Without those ids, its 0-based index
    matches too, unless a class name is an integer. Raise for an unknown or out-of-range label.
    """
    index_by_key = {key: index for index, key in enumerate(task.label_keys)}
    if task.label_ids:
        index_by_key |= {label_id: index for index, label_id in enumerate(task.label_ids)}
    elif not any(label.lstrip("-").isdigit() for label in task.labels):
        index_by_key |= {str(index): index for index in range(len(task.labels))}

    @cache
    def find_label_index(label: str) -> int | None:
        """Return the index of the class whose name or id is `label`, or None."""
        return index_by_key.get(normalize_name(label))

    gold = []
    for row_index, label in enumerate(read_labels(task, table)):
        value = _parse_in_range(label, task.values) if task.values else find_label_index(str(label))
        if value is None:
            if task.values:
                expected = f"{min(task.values):g} to {max(task.values):g}"
            else:
                expected = ", ".join(task.labels)
            raise GlueError(
                f"{table.origin} has the label {label!r} at {table.format_position(row_index)}; "
                f"{task.name}'s labels are {expected}. Correct it."
            )
        gold.append(float(value))
    return gold


def _parse_in_range(label: Any, values: list[float]) -> float | None:
    """Return `label` as a float if it lies within the range of `values`, or else None."""
    with suppress(TypeError, ValueError):
        if min(values) <= float(label) <= max(values):
            return float(label)
    return None


def read_gold_answers(task: Task, table: Table) -> list[tuple[str, ...]]:
    """Return each row's acceptable free-form answers as stripped text, without extracting them.

    Integer ids become the file's class names if it has any. Raise if a row has no answer, or one
    that cannot be graded as `task.answer_format`.
    """
    assert task.answer_format
    extract_answer = ANSWER_EXTRACTORS[task.answer_format].from_label
    class_names = dict(enumerate(table.class_names.get(task.label, [])))
    answers_by_row = []
    for row_index, cell in enumerate(table.get_cells(task.label)):
        label = class_names.get(cell, cell) if type(cell) is int else cell
        answers = _split_answers(label, task.answer_format)
        if not answers or not all(map(extract_answer, answers)):
            raise GlueError(
                f"{table.format_location(row_index)}, has "
                f"{truncate_text(repr(cell), _MAX_QUOTED_CHARACTERS)} in '{task.label}', which is "
                f"not {_FORMAT_DESCRIPTIONS[task.answer_format]}. Correct it, or remove the row."
            )
        answers_by_row.append(answers)
    return answers_by_row


def _split_answers(label: Any, answer_format: str) -> tuple[str, ...]:
    """Return the acceptable answers in one label, with "" for each that is blank or nested.

    A list, or its repr, holds several answers. For the `answer_format` "json", `label` is always a
    single answer, and is serialized unless it is a string or None.
    """
    if answer_format == "json":
        if label is not None and not isinstance(label, str):
            return (json.dumps(label, ensure_ascii=False, default=str),)
    elif isinstance(label, str) and label.startswith("["):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            label = ast.literal_eval(label)  # a list that was saved to CSV
    answers = label if isinstance(label, list) else [label]
    return tuple(
        "" if is_blank(answer) or isinstance(answer, dict | list) else normalize_spelling(answer)
        for answer in answers
    )
