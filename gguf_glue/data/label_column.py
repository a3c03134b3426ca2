"""Infer which column holds the gold labels, and which one names numeric classes."""

import re

from gguf_glue.data.column_profiles import ColumnProfile

_LABEL_NAME_PATTERN = re.compile(
    r"label|class|categor|sentiment|target|intent|topic|emotion|answer"
)
_ANSWER_NAME_PATTERN = re.compile(
    r"answer|target|output|expected|completion|response|result|gold|solution"
)
_SPLIT_NAMES = {"train", "test", "dev", "val", "valid", "validation"}
_MAX_DISTINCT_FRACTION = 0.7  # of the non-blank cells, in a column of classes


def find_label_candidates(profiles: dict[str, ColumnProfile], *, free_form: bool) -> list[str]:
    """Return the columns that could hold classes, or `free_form` answers, most likely first.

    Free-form answers are recognized only by the column's name. A column of class ids is omitted if
    the column of their names is a candidate.
    """
    if free_form:
        candidates = [p for p in profiles.values() if _ANSWER_NAME_PATTERN.search(p.name)]
    else:
        candidates = [p for p in profiles.values() if _can_hold_classes(p)]
    candidates.sort(key=lambda p: (not _LABEL_NAME_PATTERN.search(p.name), len(p.distinct_values)))
    names = [profile.name for profile in candidates]
    if free_form:
        return names
    # Of a column of class ids and the column of their names, keep the names.
    return [name for name in names if find_class_name_column(profiles, name) not in names]


def _can_hold_classes(profile: ColumnProfile) -> bool:
    """Return whether a column is named like a label, or mostly holds short, repeated values.

    It needs at least two distinct values. Nested values, lists, dates and split names such as
    "train" never qualify, and an id column qualifies only by its name.
    """
    values = profile.distinct_values
    if profile.is_nested or profile.is_list or profile.is_date or values <= _SPLIT_NAMES:
        return False
    if _LABEL_NAME_PATTERN.search(profile.name):
        return len(values) > 1
    filled_count = len(profile.cells) - profile.cells.count("")
    has_repeats = 1 < len(values) <= max(_MAX_DISTINCT_FRACTION * filled_count, 2)
    is_mostly_filled = filled_count >= len(profile.cells) / 2
    return has_repeats and is_mostly_filled and profile.is_categorical and not profile.is_id


def find_class_name_column(profiles: dict[str, ColumnProfile], label_column: str) -> str | None:
    """Return a text column that maps one-to-one to a numeric `label_column`, or None.

    The column's values must repeat, unless `is_named_like_label` accepts its name. The result is
    also None if `label_column` is not numeric, or if there is only one other non-id column, which
    must then be the model's input.
    """
    if label_column not in profiles or not profiles[label_column].is_numeric:
        return None
    class_ids = profiles[label_column].cells
    others = [p for p in profiles.values() if p.name != label_column and not p.is_id]
    if len(others) < 2:  # a single other column is the model's input
        return None
    others.sort(key=lambda p: not is_named_like_label(p.name, label_column))
    for profile in others:
        pairs = {pair for pair in zip(class_ids, profile.cells, strict=True) if all(pair)}
        id_count = len({class_id for class_id, _ in pairs})
        name_count = len({name for _, name in pairs})
        is_one_to_one = id_count == name_count == len(pairs) > 1
        has_repeats = len(pairs) <= len(class_ids) / 2
        is_plausible = has_repeats or is_named_like_label(profile.name, label_column)
        if is_one_to_one and is_plausible and not (profile.is_numeric or profile.is_nested):
            return profile.name
    return None


def is_named_like_label(column: str, label_column: str) -> bool:
    """Return whether the name `column` suggests that it names the classes of `label_column`.

    Any other column may match the labels by coincidence, as when each class has one source.
    """
    return (
        bool(_LABEL_NAME_PATTERN.search(column))
        or column in label_column
        or label_column in column
        or column == "name"
    )
