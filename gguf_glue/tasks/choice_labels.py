"""Match a multiple-choice row's label to its choices, by text, letter, position or scores."""

from collections.abc import Sequence
from contextlib import suppress
from string import ascii_lowercase
from typing import Any

from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.table import Table
from gguf_glue.errors import GlueError
from gguf_glue.tasks.gold_labels import read_labels
from gguf_glue.tasks.schema import Task


def find_correct_choices(
    task: Task, table: Table, choices_by_row: Sequence[Sequence[str]]
) -> list[list[int]]:
    """Return the indices of each row's correct choices.

    One label format (text, letter, position or scores; only `task.label_is` if set) must match
    every row. Raise if none does, or if two do and they disagree.
    """
    labels = read_labels(task, table)
    matches_by_format = {
        label_format: [match(*row) for row in zip(labels, choices_by_row, strict=True)]
        for label_format, match in _MATCHERS.items()
        if task.label_is in (None, label_format)
    }
    valid_formats = [name for name, matches in matches_by_format.items() if all(matches)]
    if not valid_formats:
        best_matches = max(matches_by_format.values(), key=lambda rows: sum(map(bool, rows)))
        row_index = best_matches.index([])
        raise GlueError(
            f"{table.origin} has the label {labels[row_index]!r} at "
            f"{table.format_position(row_index)}, which matches none of its choices. "
            "Give a choice's text, its letter, or its position from 0."
        )
    matches = matches_by_format[valid_formats[0]]
    if any(matches_by_format[name] != matches for name in valid_formats):
        raise GlueError(
            f"In {table.origin}, '{task.label}' could be the correct choice's "
            f"{' or '.join(valid_formats)}. Add `label_is: {valid_formats[0]}`, or another of "
            "those, to the task file."
        )
    return matches


def _match_by_text(label: Any, choices: Sequence[str]) -> list[int]:
    """Return the indices of the `choices` whose text equals `label`, or else [].

    `label` is a string, a list of strings, or a dict of scores by text, whose top-scoring keys
    count. Normalized text is compared only if nothing matches exactly.
    """
    if isinstance(label, dict):  # BIG-bench maps each choice to a score
        keys = list(label)
        label = [keys[index] for index in _find_top_scores(list(label.values()))]
    items = label if isinstance(label, list) else [label]
    texts = [item for item in items if isinstance(item, str)]
    # An exact match comes first, because choices may differ only in letter case.
    for normalize in (str, normalize_name):
        expected = {normalize(text) for text in texts}
        if indices := [i for i, choice in enumerate(choices) if normalize(choice) in expected]:
            return indices
    return []


def _match_by_letter(label: Any, choices: Sequence[str]) -> list[int]:
    """Return [index] if `label` is the letter of a choice, from "a", or else []."""
    letters = list(ascii_lowercase[: len(choices)])
    key = normalize_name(label)
    return [letters.index(key)] if key in letters else []


def _match_by_position(label: Any, choices: Sequence[str]) -> list[int]:
    """Return [index] if `label` is the 0-based index of a choice, or else []."""
    key = normalize_name(label)
    return [index for index in range(len(choices)) if str(index) == key]


def _match_by_scores(label: Any, choices: Sequence[str]) -> list[int]:
    """Return the indices of the top scores if `label` lists one score per choice, or else []."""
    if not isinstance(label, list) or len(label) != len(choices):
        return []
    return _find_top_scores(label)


def _find_top_scores(scores: list[Any]) -> list[int]:
    """Return the indices of the maximum if all `scores` are numbers and it is positive, or []."""
    with suppress(TypeError, ValueError):
        top_score = max(map(float, scores))
        if top_score > 0:
            return [index for index, score in enumerate(scores) if float(score) == top_score]
    return []


_MATCHERS = {
    "text": _match_by_text,
    "letter": _match_by_letter,
    "position": _match_by_position,
    "scores": _match_by_scores,
}
