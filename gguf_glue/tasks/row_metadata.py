"""Compute what a task defines per row besides its prompt: gold value, group, unit and tags."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.table import Row
from gguf_glue.errors import GlueError
from gguf_glue.records import ExampleMetadata
from gguf_glue.tasks.choice_labels import find_correct_choices
from gguf_glue.tasks.gold_labels import read_gold_answers, read_gold_values
from gguf_glue.tasks.prompt_renderer import PromptRenderer
from gguf_glue.tasks.row_templates import compile_expression
from gguf_glue.tasks.schema import Task
from gguf_glue.tasks.split_loading import LoadedSplit

_UNLABELLED = -1.0
_CORRECT_GRADE = 1.0  # a free-form reply is graded 1 or 0


class RowTargets(NamedTuple):
    """Parallel columns with one item per row of a split."""

    gold: list[float]  # label index, regression value, or index of the first correct choice
    choices: list[tuple[str, ...]]  # empty unless the task is multiple-choice
    correct_choices: list[list[int]]  # indices into `choices`
    gold_answers: list[tuple[str, ...]]  # empty unless replies are free-form


def read_targets(renderer: PromptRenderer, split: LoadedSplit) -> RowTargets:
    """Return the choices and the validated gold labels of every row of `split`.

    `gold` is -1 throughout an unlabelled split, and otherwise 1 throughout a free-form one.
    """
    task, table = renderer.task, split.table
    row_count = len(table.rows)
    choices = renderer.read_choices(table)
    correct_choices: list[list[int]] = [[]] * row_count
    gold_answers: list[tuple[str, ...]] = [()] * row_count
    if task.answer_format:
        gold_answers = read_gold_answers(task, table)
    if not split.is_labelled:
        gold = [_UNLABELLED] * row_count
    elif task.answer_format:
        gold = [_CORRECT_GRADE] * row_count
    elif task.choices:
        correct_choices = find_correct_choices(task, table, choices)
        gold = [float(indices[0]) for indices in correct_choices]
    else:
        gold = read_gold_values(task, table)
    return RowTargets(gold, choices, correct_choices, gold_answers)


def compute_group_keys(task: Task, rows: list[Row]) -> list[Hashable]:
    """Return each row's value of `group_by` as stripped text, or its index if the task has none."""
    return _evaluate_row_keys(task.group_by, rows, f"{task.display_name}: group_by")


def build_example_metadata(
    renderer: PromptRenderer,
    rows: list[Row],
    targets: RowTargets,
    group_keys: list[Hashable],
    row_indices: Sequence[int],
) -> tuple[ExampleMetadata, ...]:
    """Return the metadata of the rows at `row_indices`, or () if the task needs none.

    In a free-form task, the metadata's `choices` are the gold answers.
    """
    task = renderer.task
    if not (task.choices or task.answer_format or task.unit_by or task.categories):
        return ()
    units = _compute_units(task, rows, group_keys)
    return tuple(
        ExampleMetadata(
            choices=targets.gold_answers[index] or targets.choices[index],
            answers=renderer.render_choice_answers(rows[index], targets.choices[index]),
            correct_choices=tuple(targets.correct_choices[index]),
            tags=_extract_tags(rows[index], task.categories),
            unit=units[index],
        )
        for index in row_indices
    )


def _evaluate_row_keys(expression: str | None, rows: list[Row], location: str) -> list[Hashable]:
    """Return `expression` as stripped text for each row, or the row indices if there is none.

    The expression can use `row_number`, the 0-based index. Errors start with `location`.
    """
    if not expression:
        return list(range(len(rows)))
    evaluate = compile_expression(expression, location)
    return [str(evaluate(row | {"row_number": index})).strip() for index, row in enumerate(rows)]


def _compute_units(task: Task, rows: list[Row], group_keys: list[Hashable]) -> list[int]:
    """Return each row's unit, as the index of the first row with its value of `unit_by`.

    Without `unit_by`, each row is its own unit. Raise if a unit's rows differ in `group_keys`.
    """
    unit_keys = _evaluate_row_keys(task.unit_by, rows, f"{task.display_name}: unit_by")
    first_row_by_key: dict[Hashable, int] = {}
    units = [first_row_by_key.setdefault(key, index) for index, key in enumerate(unit_keys)]
    if any(group_keys[index] != group_keys[first_row] for index, first_row in enumerate(units)):
        raise GlueError(
            f"{task.name}: unit_by: A unit spans two groups. Change `group_by` so that it is "
            "equal for all rows of a unit."
        )
    return units


def _extract_tags(row: Row, category_columns: list[str]) -> tuple[str, ...]:
    """Return each category column that is non-empty in `row`, and "column: value" per value.

    A cell is a list or ";"-separated text, and its values are normalized.
    """
    tags = []
    for column in category_columns:
        cell = row.get(column)
        if cell is None:
            continue
        items = cell if isinstance(cell, list) else str(cell).split(";")
        if values := list(filter(None, map(normalize_name, items))):
            tags += [column, *(f"{column}: {value}" for value in values)]
    return tuple(tags)
