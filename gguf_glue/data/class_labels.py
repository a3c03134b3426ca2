"""Collect and validate the classes in a label column. An invalid one would enter every prompt."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NamedTuple

from gguf_glue.common.formatting import join_with_and, truncate_text
from gguf_glue.data.limits import MAX_ANSWERS
from gguf_glue.data.normalization import is_number, normalize_name, normalize_spelling
from gguf_glue.data.table import Table
from gguf_glue.errors import GlueError

_MISSING_VALUES = {"?", "??", "-", "--", "na", "n/a", "#n/a", "nan", "null", "<na>", "todo", "tbd"}
_MIN_TYPO_SIMILARITY = 0.85
_MIN_TYPO_COUNT_RATIO = 10  # a repeated typo is this many times rarer than the intended label
_MAX_RARE_FRACTION = 0.001  # of all rows
_MIN_OUTLIER_COUNT_RATIO = 5  # a rare label is an outlier if the next is this much more frequent
_MAX_QUOTED_CHARACTERS = 60


class SplitLabels(NamedTuple):
    table: Table
    labels: list[Any]  # one per row


class _SuspectLabel(NamedTuple):
    key: str
    reason: str  # completes "the label ..., which"


class ClassCounts:
    """The distinct labels of all splits. A class's key is its label's `normalize_name`."""

    def __init__(self, label_column: str, splits: list[SplitLabels]) -> None:
        """Count the labels of `splits` per class, merging spellings that normalize equally."""
        self._label_column = label_column
        self._splits = splits
        self._origin = splits[0].table.origin
        self._spellings_by_key: dict[str, Counter[str]] = {}
        label_counts = Counter(str(label) for split in splits for label in split.labels)
        for label, count in label_counts.items():
            spellings = self._spellings_by_key.setdefault(normalize_name(label), Counter())
            spellings[normalize_spelling(label)] += count
        self.counts = {key: spellings.total() for key, spellings in self._spellings_by_key.items()}
        self.row_count = sum(self.counts.values())

    @property
    def has_numeric_labels(self) -> bool:
        """Whether the text of every label is a number, such as "3" or "1,000"."""
        return all(map(is_number, self.counts))

    def get_class_names(self) -> list[str]:
        """Return each class's most frequent spelling: numbers by value, then sorted text."""
        keys = sorted(self.counts, key=_get_natural_sort_key)
        return [self._spellings_by_key[key].most_common(1)[0][0] for key in keys]

    def format_spelling_notes(self) -> list[str]:
        """Return a warning for each class that merges several spellings."""
        notes = []
        for spellings in self._spellings_by_key.values():
            canonical, *variants = (f"'{spelling}'" for spelling, _ in spellings.most_common())
            if variants:
                verb = "counts" if len(variants) == 1 else "count"
                notes.append(
                    f"In {self._origin}, {join_with_and(variants)} {verb} as {canonical}. "
                    "If they are different classes, give them different words."
                )
        return notes

    def require_single_label_classes(self) -> None:
        """Raise unless each row has one label, and there are from 2 to MAX_ANSWERS classes.

        A label counts as several if it looks like a list, or joins other classes with one of
        `,;|/+`.
        """
        for key in self.counts:
            parts = [part.strip(" '\"") for part in re.split(r"[,;|/+]", key.strip("[]"))]
            is_list = key.startswith("[") or re.fullmatch(r"\d+(, ?\d\d?)+", key)
            if len(parts) > 1 and (is_list or all(part in self.counts for part in parts)):
                raise GlueError(
                    f"{self._locate_first_row(key)}, has several labels, "
                    f"'{truncate_text(key, _MAX_QUOTED_CHARACTERS)}'. Multi-label rows are not "
                    "supported: give each row one label, or use --answers json."
                )
        if len(self.counts) == 1:
            raise GlueError(
                f"{self._origin} has a single class, '{min(self.counts)}'. "
                "Add examples of at least one more."
            )
        if len(self.counts) > MAX_ANSWERS:
            raise GlueError(
                f"{self._origin} has {len(self.counts):,} classes in '{self._label_column}', and "
                f"the limit is {MAX_ANSWERS}. Check that this column holds classes. For free-form "
                "answers, add --answers number, text or json."
            )

    def reject_suspect_labels(self, override_hint: str) -> None:
        """Raise for the first label that looks like a missing value, header, typo or rare outlier.

        `override_hint` ends the error, and says how to keep the label.
        """
        suspect = next(self._iter_suspect_labels(), None)
        if suspect is None:
            return
        count = self.counts[suspect.key]
        label = truncate_text(min(self._spellings_by_key[suspect.key]), _MAX_QUOTED_CHARACTERS)
        repeats = f" (the first of {count:,} rows)" if count > 1 else ""
        raise GlueError(
            f"{self._locate_first_row(suspect.key)}, has the label '{label}'{repeats}, which "
            f"{suspect.reason}. Correct it, or remove the row. If it is a valid class, "
            f"{override_hint}."
        )

    def _iter_suspect_labels(self) -> Iterator[_SuspectLabel]:
        """Yield a (key, reason) per label that looks like a missing value, header, typo or outlier.

        An outlier is far rarer than the next class, or is a rare number among text labels or the
        reverse. With two classes, only missing values, headers and punctuation variants are
        checked. A label can be yielded twice.
        """
        counts = self.counts
        keys_by_count = sorted(counts, key=counts.__getitem__)
        numeric_keys = set(filter(is_number, counts))
        is_mostly_numeric = sum(counts[key] for key in numeric_keys) > self.row_count / 2
        max_rare_count = max(_MAX_RARE_FRACTION * self.row_count, 1)
        for key in keys_by_count:
            is_rare = counts[key] <= max_rare_count
            if not key or key in _MISSING_VALUES or (key == "-1" and not is_mostly_numeric):
                yield _SuspectLabel(key, "looks like a missing value")
            if key == self._label_column and is_rare:
                yield _SuspectLabel(key, "is the column's name, as in a repeated header")
            if intended := self._find_punctuation_variant(key, numeric_keys):
                yield _SuspectLabel(key, f"looks like a typo for '{intended}'")
            if len(counts) <= 2:  # one of two classes may be rare, numeric or similar
                continue
            is_minority = counts[key] < counts[keys_by_count[-1]]
            if is_minority and is_rare and (key in numeric_keys) != is_mostly_numeric:
                kind = "a number" if key in numeric_keys else "not a number"
                yield _SuspectLabel(key, f"is {kind}, unlike most labels")
            if intended := self._find_typo_target(key):
                yield _SuspectLabel(key, f"looks like a typo for '{intended}'")
        for key, next_key in pairwise(keys_by_count[:-1]):
            is_rare = counts[key] <= max_rare_count
            if is_rare and counts[next_key] >= _MIN_OUTLIER_COUNT_RATIO * counts[key]:
                reason = f"is far rarer than the next class, with {counts[next_key]:,} rows"
                yield _SuspectLabel(key, reason)

    def _find_punctuation_variant(self, key: str, numeric_keys: set[str]) -> str | None:
        """Return a more frequent text class that differs from `key` only in punctuation, or None.

        Of two equally frequent classes, the alphabetically first counts as more frequent.
        """
        stripped_key = _strip_punctuation(key)
        if not stripped_key:
            return None
        for other, other_count in self.counts.items():
            is_preferred = (other_count, key) > (self.counts[key], other)
            is_text = other not in numeric_keys
            if is_preferred and is_text and _strip_punctuation(other) == stripped_key:
                return other
        return None

    def _find_typo_target(self, key: str) -> str | None:
        """Return the more frequent class of which `key` looks like a misspelling, or None."""
        count = self.counts[key]
        min_count = _MIN_TYPO_COUNT_RATIO * count if count > 1 else 2
        frequent_keys = [other for other in self.counts if self.counts[other] >= min_count]
        matches = get_close_matches(key, frequent_keys, n=1, cutoff=_MIN_TYPO_SIMILARITY)
        return matches[0] if matches and _is_plausible_typo(key, matches[0]) else None

    def _locate_first_row(self, key: str) -> str:
        """Return the file and line of the first row of class `key`, for an error message."""
        return next(
            split.table.format_location(row_index)
            for split in self._splits
            for row_index, label in enumerate(split.labels)
            if normalize_name(label) == key
        )


def read_class_names(table: Table, label_column: str, name_column: str) -> dict[str, str]:
    """Return the name in `name_column` of each id in `label_column`. Raise if an id has two.

    Ids are normalized, and rows with an empty name are skipped.
    """
    row_pairs = list(zip(table.get_cells(label_column), table.get_cells(name_column), strict=True))
    names_by_id: dict[str, Any] = {}
    for (class_id, name), _ in Counter(row_pairs).most_common():
        if not name:
            continue
        majority_name = names_by_id.setdefault(normalize_name(class_id), name)
        if normalize_name(majority_name) != normalize_name(name):
            location = table.format_location(row_pairs.index((class_id, name)))
            raise GlueError(
                f"{location}, names the label {class_id} '{name}' in '{name_column}', but other "
                f"rows name it '{majority_name}'. Correct it."
            )
    return {class_id: normalize_spelling(name) for class_id, name in names_by_id.items()}


def _strip_punctuation(key: str) -> str:
    """Return `key` without whitespace, underscores, hyphens and a final period.

    A key that ends in a hyphen is returned unchanged, because "B-" is not "B".
    """
    return key if key.endswith("-") else re.sub(r"[\s_-]|\.$", "", key)


def _is_plausible_typo(key: str, similar_key: str) -> bool:
    """Return whether `key` may be a misspelling of `similar_key`, and not a distinct class.

    It is distinct if the two differ only in digits ("1 star", "11 star") or in a prefix of at least
    two characters ("relevant", "irrelevant").
    """
    shorter, longer = sorted((re.sub(r"\d", "", text) for text in (key, similar_key)), key=len)
    has_added_prefix = longer.endswith(shorter) and len(longer) > len(shorter) + 1
    return shorter != longer and not has_added_prefix


def _get_natural_sort_key(key: str) -> tuple[float, str]:
    """Return a sort key that puts numbers first, by value, and then text."""
    if is_number(key):
        with suppress(ValueError):  # "1,000"
            return float(key), key
    return math.inf, key
