"""Profile what each column of a table holds, from a sample of its rows."""

import re
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from gguf_glue.common.formatting import truncate_text
from gguf_glue.data.normalization import is_number, normalize_name
from gguf_glue.data.table import Table, is_blank, sample_in_order
from gguf_glue.errors import GlueError

_MAX_SAMPLE_ROWS = 5000
_MAX_SAMPLE_CELLS = 100_000
_MAX_CATEGORICAL_WORDS = 4  # a column with more words per value is free text
_MAX_COLUMN_LIST_CHARACTERS = 300
_ID_NAME_PATTERN = re.compile(
    r"(.*[ _-])?(id|idx|uuid|guid|no\.?|nr)|index|unnamed: \d+|.*#|__index_level_\d+__"
)
_ID_VALUE_PATTERN = re.compile(r"\S*\d\S*|\{.*\}")  # one word with a digit, or a composite key
_DATE_PATTERN = re.compile(
    r"(?:\d{1,4}([-/.])\d\d?\1\d{1,4}|[a-z]{3,9} \d\d?, \d{4}|\d\d? [a-z]{3,9} \d{4})"
    r"([ t]\d\d?:\d\d.*)?"
)
_SERIALIZED_OBJECT_PATTERN = re.compile(r"""\[?\s*\{\s*["']""")


@dataclass(frozen=True)
class ColumnProfile:
    """A sample of one column's cells, and what kind of value they are."""

    name: str
    cells: list[str]  # normalized, "" if blank, and without duplicate rows
    is_id: bool
    is_nested: bool  # some cell is a dict or a list of dicts
    is_list: bool  # some cell is a list of several items

    @property
    def distinct_values(self) -> set[str]:
        """The distinct non-blank values among the sampled cells."""
        return set(self.cells) - {""}

    @property
    def is_numeric(self) -> bool:
        """Whether every non-blank value is a number. This is also true of an empty column."""
        return all(map(is_number, self.distinct_values))

    @property
    def is_date(self) -> bool:
        """Whether every value is a date. This is also true of an empty column."""
        return all(map(_DATE_PATTERN.fullmatch, self.distinct_values))

    @property
    def is_categorical(self) -> bool:
        """Whether the column is empty, or its distinct values average at most four words."""
        word_counts = [len(value.split()) for value in self.distinct_values]
        return not word_counts or fmean(word_counts) <= _MAX_CATEGORICAL_WORDS


def profile_columns(table: Table) -> dict[str, ColumnProfile]:
    """Return each column's profile by name, from a deterministic sample of the rows of `table`.

    Rows that differ only in their id columns count once.
    """
    sample_size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(table.columns))
    rows = sample_in_order(table.rows, sample_size)
    raw_cells = {name: [row.get(name) for row in rows] for name in table.columns}
    normalized_cells = {
        name: ["" if is_blank(cell) else normalize_name(cell) for cell in cells]
        for name, cells in raw_cells.items()
    }
    id_columns = {
        name for name, cells in normalized_cells.items() if _is_id_column(name, cells, table)
    }
    content_columns = [cells for name, cells in normalized_cells.items() if name not in id_columns]
    index_by_content = {row: index for index, row in enumerate(zip(*content_columns, strict=True))}
    distinct_indices = list(index_by_content.values()) or [0]
    return {
        name: ColumnProfile(
            name=name,
            cells=[cells[index] for index in distinct_indices],
            is_id=name in id_columns,
            is_nested=any(map(_is_nested, raw_cells[name])),
            is_list=any(isinstance(cell, list) and len(cell) > 1 for cell in raw_cells[name]),
        )
        for name, cells in normalized_cells.items()
    }


def find_id_column(profiles: dict[str, ColumnProfile]) -> str | None:
    """Return the id column with the most distinct values, or None if there is no id column."""
    id_columns = [name for name, profile in profiles.items() if profile.is_id]
    return max(id_columns, key=lambda name: len(profiles[name].distinct_values), default=None)


def resolve_column(table: Table, name_or_position: str | int, option: str) -> str:
    """Return the normalized name of the column with that name or 1-based position.

    If there is none, raise an error that names the flag `option`.
    """
    name = normalize_name(name_or_position)
    if name in table.columns:
        return name
    with suppress(ValueError, IndexError):
        if int(name) > 0:
            return table.columns[int(name) - 1]
    raise GlueError(
        f"{table.origin} has no '{name_or_position}' column. "
        f"Give {option} one of: {format_column_list(table)}."
    )


def format_column_list(table: Table) -> str:
    """Return the table's column names, comma-separated and truncated for an error message."""
    return truncate_text(", ".join(table.columns), _MAX_COLUMN_LIST_CHARACTERS)


def _is_id_column(name: str, cells: list[str], table: Table) -> bool:
    """Return whether the column `name` of `table`, with the sampled `cells`, holds row ids.

    A column named "id" or "idx" always qualifies. In any other column, most non-blank cells must
    match _ID_VALUE_PATTERN, and one of three conditions must hold: `name` matches _ID_NAME_PATTERN;
    `name` ends in "id" and most cells are distinct; or the column is the first, is unnamed and has
    unique cells (at least three, if `table` has no header).
    """
    id_matches = [bool(_ID_VALUE_PATTERN.fullmatch(cell)) for cell in cells if cell]
    has_id_values = sum(id_matches) > len(id_matches) / 2
    distinct_count = len(set(cells))
    if name == "1" and name in table.unnamed_columns:  # as pandas saves its index
        is_unique = distinct_count == len(cells)
        return has_id_values and is_unique and (table.has_header or distinct_count > 2)
    if _ID_NAME_PATTERN.fullmatch(name):
        return has_id_values or name in ("id", "idx")
    # This accepts "reviewId" but not "paid".
    return has_id_values and name.endswith("id") and distinct_count > len(cells) / 2


def _is_nested(cell: object) -> bool:
    """Return whether `cell` is a dict or a list that starts with one, possibly saved as text."""
    if isinstance(cell, str):
        return bool(_SERIALIZED_OBJECT_PATTERN.match(cell))
    if isinstance(cell, list):
        return bool(cell) and _is_nested(cell[0])
    return isinstance(cell, dict)
