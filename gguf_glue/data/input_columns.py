"""Select the columns that the model may see, excluding ids, dates and those that leak the label."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

from gguf_glue.common.formatting import truncate_text
from gguf_glue.data.column_profiles import ColumnProfile
from gguf_glue.data.label_column import find_class_name_column
from gguf_glue.data.limits import MAX_ANSWERS
from gguf_glue.data.table import Table

# A leakage score is 0 if a column predicts the label no better than the majority class, and 1 if
# it determines the label.
_CERTAIN_LEAKAGE = 0.9
_POSSIBLE_LEAKAGE = 0.5
_MIN_BLANK_FRACTION = 1 / 20  # fewer blank cells can share a label by chance
_MAX_QUOTED_CHARACTERS = 30


class ColumnSelection(NamedTuple):
    inputs: list[str]
    excluded: dict[str, str]  # column name to reason
    ambiguous: dict[str, str]  # likewise; a reason may quote a cell, so it is only for errors


def select_input_columns(
    table: Table,
    profiles: dict[str, ColumnProfile],
    label_column: str,
    reserved_columns: Collection[str],
    *,
    free_form: bool,
) -> ColumnSelection:
    """Classify each column as an input, excluded or ambiguous.

    `label_column` and `reserved_columns` are skipped. Ids, dates, empty columns and metadata that
    determines the label are excluded. A column is ambiguous if it may leak the label, is unnamed in
    a table with a header, or is numeric or nested and not the only candidate. A sole candidate is
    checked for leakage only if it is nested. `free_form` means that `label_column` holds free-form
    answers instead of classes.
    """
    selection = ColumnSelection(inputs=[], excluded={}, ambiguous={})
    candidates = []
    for name, profile in profiles.items():
        if name == label_column or name in reserved_columns:
            continue
        if profile.is_id:
            selection.excluded[name] = "an id"
        elif table.has_header and name in table.unnamed_columns and any(table.get_cells(name)):
            selection.ambiguous[name] = _describe_overflow_column(table, name)
        elif profile.is_date:
            selection.excluded[name] = "dates" if profile.distinct_values else "empty"
        else:
            candidates.append(profile)

    class_name_column = None if free_form else find_class_name_column(profiles, label_column)
    labels = profiles[class_name_column or label_column].cells
    compute_leakage = _compute_answer_leakage if free_form else _compute_class_leakage
    flat_candidates = [profile for profile in candidates if not profile.is_nested]
    main_text = max(flat_candidates, key=lambda p: sum(map(len, p.cells)), default=None)
    has_alternatives = len(candidates) > 1
    for profile in candidates:
        name = profile.name
        leakage = compute_leakage(profile, labels) if has_alternatives or profile.is_nested else 0
        is_secondary = main_text is not None and profile is not main_text
        is_metadata = is_secondary and (profile.is_nested or profile.is_categorical)
        if name == class_name_column or (leakage >= _CERTAIN_LEAKAGE and is_metadata):
            selection.excluded[name] = "it gives the label away"
        elif leakage >= _POSSIBLE_LEAKAGE:
            selection.ambiguous[name] = "it may leak the label"
        elif has_alternatives and (profile.is_nested or profile.is_numeric):
            selection.ambiguous[name] = "nested" if profile.is_nested else "numbers"
        else:
            selection.inputs.append(name)
    return selection


def _describe_overflow_column(table: Table, column: str) -> str:
    """Return why an unnamed, non-empty `column` is ambiguous, quoting its first value."""
    cells = table.get_cells(column)
    row_index = next(index for index, cell in enumerate(cells) if cell)
    excerpt = truncate_text(cells[row_index], _MAX_QUOTED_CHARACTERS)
    return (
        f"unnamed, and {table.format_position(row_index)} has {excerpt!r} in it, "
        "possibly text after an unquoted separator"
    )


def _compute_answer_leakage(profile: ColumnProfile, answers: Sequence[str]) -> float:
    """Return _POSSIBLE_LEAKAGE if at least half of the cells contain their row's answer, else 0.

    Such a column may be a solution, or a passage that the model needs. Only the user can tell.
    """
    containing_fraction = fmean(
        _pad_words(answer) in _pad_words(cell)
        for answer, cell in zip(answers, profile.cells, strict=True)
    )
    return _POSSIBLE_LEAKAGE if containing_fraction >= _POSSIBLE_LEAKAGE else 0


def _pad_words(text: str) -> str:
    """Return the words of `text`, each between spaces, so that `in` matches only entire words.

    Punctuation is dropped.
    """
    return " ".join(["", *re.findall(r"\w+", text), ""])


def _compute_class_leakage(profile: ColumnProfile, labels: Sequence[str]) -> float:
    """Return how well a column reveals `labels`: by its value, by being blank, or by naming one.

    The score is 0 for no better than the majority class, and 1 if the column determines the label.
    A categorical column also scores by how well the labels predict it.
    """
    cells = profile.cells
    is_filled = [bool(cell) for cell in cells]
    filled_rows = [index for index, cell in enumerate(cells) if cell]
    blank_rows = [index for index, cell in enumerate(cells) if not cell]
    scores = [
        _compute_accuracy_gain(is_filled, labels, filled_rows),
        float(_contains_label_names(cells, labels, filled_rows)),
    ]
    if len(blank_rows) / len(cells) > _MIN_BLANK_FRACTION:
        scores.append(min(_compute_accuracy_gain(is_filled, labels, blank_rows), _POSSIBLE_LEAKAGE))
    if profile.is_categorical:
        scores.append(_compute_accuracy_gain(cells, labels, filled_rows))
        scores.append(_compute_accuracy_gain(labels, cells, filled_rows))
    return max(scores)


def _compute_accuracy_gain(
    features: Sequence[Hashable], targets: Sequence[str], row_indices: list[int]
) -> float:
    """Return the leave-one-out accuracy of predicting `targets` from `features` on `row_indices`.

    A row's prediction is the majority target of the other rows with its feature. The result is
    scaled so that the majority-class baseline over all `targets` is 0 and perfect is 1, and can be
    negative. It is 0 if most of the rows have a unique feature.
    """
    counts_by_feature: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for index in row_indices:
        counts_by_feature[features[index]][targets[index]] += 1
    groups = [counts for counts in counts_by_feature.values() if counts.total() > 1]
    predicted_count = sum(counts.total() for counts in groups)
    if not predicted_count or predicted_count < len(row_indices) / 2:
        return 0
    correct_count = 0
    for counts in groups:
        descending_counts = sorted(counts.values(), reverse=True)
        majority_count = descending_counts[0]
        runner_up_count = descending_counts[1] if len(descending_counts) > 1 else 0
        if majority_count - 1 > runner_up_count:  # still the majority with one row left out
            correct_count += majority_count
    baseline = max(Counter(targets).values()) / len(targets)
    return (correct_count / predicted_count - baseline) / (1 - baseline) if baseline < 1 else 0


def _contains_label_names(
    cells: Sequence[str], labels: Sequence[str], row_indices: list[int]
) -> bool:
    """Return whether almost all cells at `row_indices` name their own label, and no other."""
    names = sorted({label for label in labels if len(label) > 1}, key=len, reverse=True)
    if not 1 < len(names) <= MAX_ANSWERS or not row_indices:
        return False
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, names))})(?![^\W_])")
    matches = (set(pattern.findall(cells[index])) == {labels[index]} for index in row_indices)
    return fmean(matches) >= _CERTAIN_LEAKAGE
