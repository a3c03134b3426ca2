"""Shorten model names by removing the prefix and suffix that all of them share."""

import re
from dataclasses import dataclass
from functools import cached_property

from gguf_glue.analysis.summary import Summary

_MIN_SHARED_CHARACTERS = 8  # with fewer, names are left complete
# Matches "-", ":" and ".", except inside a version such as "3.1" or inside a date.
_SEPARATOR = re.compile(r"([-:](?!\d\d[-: )])|(?<!\d)\.|\.(?!\d))")
# Slices of a name that `_SEPARATOR` has split: a word together with its separator.
_FIRST_WORD = slice(0, 2)
_LAST_WORD = slice(-2, None)


@dataclass(frozen=True)
class ShortNames:
    """The short name of each model in a summary. Both fields are empty if nothing is shortened."""

    common_name: str  # the shared prefix and suffix, which a report states once
    by_full_name: dict[str, str]

    def shorten(self, text: str) -> str:
        """Return `text` with each model's full name replaced by its short one, such as "Q4_K_M"."""
        if not self.by_full_name:
            return text
        return self._full_name_pattern.sub(lambda match: self.by_full_name[match[0]], text)

    @cached_property
    def _full_name_pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self.by_full_name, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, longest_first)))


def build_short_names(summary: Summary) -> ShortNames:
    """Return the model names in `summary` and `too_large` without their shared prefix and suffix.

    The result is empty if they share fewer than `_MIN_SHARED_CHARACTERS`. If all candidates were
    generated with an importance matrix, "-imatrix" is removed too, and `common_name` says so.
    """
    full_names = [*(run.model.name for run in summary.runs), *summary.too_large]
    split_names = [_SEPARATOR.split(name) for name in full_names]
    prefix = "".join(_pop_shared_words(split_names, _FIRST_WORD))
    suffix = "".join(reversed(_pop_shared_words(split_names, _LAST_WORD)))
    if len(prefix + suffix) < _MIN_SHARED_CHARACTERS:
        return ShortNames(common_name="", by_full_name={})
    by_full_name = dict(zip(full_names, map("".join, split_names), strict=True))
    common_name = f"{prefix}...{suffix}" if suffix else prefix.rstrip("-.:")
    if all(run.model.recipe and run.model.recipe.imatrix for run in summary.runs[1:]):
        by_full_name = {
            full_name: short_name.removesuffix("-imatrix")
            for full_name, short_name in by_full_name.items()
        }
        common_name += ", made with an importance matrix"
    return ShortNames(common_name, by_full_name)


def _pop_shared_words(split_names: list[list[str]], word_slice: slice) -> list[str]:
    """Remove the word at `word_slice` while all `split_names` share it. Return the removed words.

    Every name keeps at least one word, and a single name shares nothing.
    """
    shared_words = []
    while len(split_names) > 1:
        word = split_names[0][word_slice]
        if not all(len(parts) > 2 and parts[word_slice] == word for parts in split_names):
            break
        shared_words.append("".join(word))
        for parts in split_names:
            del parts[word_slice]
    return shared_words
