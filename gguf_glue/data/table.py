"""The in-memory table that every reader produces."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from typing import Any, TypeVar

from gguf_glue.data import limits
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.readers.decoding import EncodingGuess
from gguf_glue.errors import GlueError

Row = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Table:
    """Rows as they were read, keyed by normalized column names."""

    origin: str  # the file or dataset, for messages
    rows: list[Row]
    class_names: dict[str, list[str]] = field(default_factory=dict)  # per column, by class id
    line_numbers: list[int] | None = None  # where each row starts in a text file
    unnamed_columns: tuple[str, ...] = ()  # those that are keyed by their 1-based position
    encoding_guess: EncodingGuess | None = None  # set if the file was not Unicode
    # Warnings about ambiguous content. They are published, so they never quote a hidden column.
    notes: list[str] = field(default_factory=list)

    @cached_property
    def columns(self) -> list[str]:
        """The keys of all rows, in order of first appearance. Raises beyond MAX_COLUMNS."""
        columns = list(dict.fromkeys(chain.from_iterable(self.rows)))
        limits.check_column_count(len(columns), self.origin)
        return columns

    @property
    def has_header(self) -> bool:
        """Whether at least one column has a name, instead of being keyed by its position."""
        return len(self.unnamed_columns) < len(self.columns)

    def get_cells(self, column: str) -> list[Any]:
        """Return each row's value in `column`, or None where a row lacks it."""
        return [row.get(column) for row in self.rows]

    def format_position(self, row_index: int) -> str:
        """Return "line N" (1-based) if there are line numbers, or else "row N" (0-based)."""
        return f"line {self.line_numbers[row_index]}" if self.line_numbers else f"row {row_index}"

    def format_location(self, row_index: int) -> str:
        """Return the table's origin and the row's position, as in "rows.csv, line 3"."""
        return f"{self.origin}, {self.format_position(row_index)}"


def normalize_row_keys(rows: list[Any], origin: str) -> list[Row]:
    """Normalize the column names of `rows` in place, to halve peak memory, and return the list.

    Raise if two non-empty names in one row normalize equally.
    """
    normalize_cached = cache(normalize_name)
    for index, row in enumerate(rows):
        rows[index] = {normalize_cached(column): cell for column, cell in row.items()}
        if len(rows[index]) < len(row):
            require_distinct_columns(map(normalize_cached, row), origin)
    return rows


def require_distinct_columns(columns: Iterable[str], origin: str) -> None:
    """Raise if a non-empty name occurs twice in `columns`."""
    seen = set()
    for name in filter(None, columns):
        if name in seen:
            raise GlueError(f"{origin} has two columns named '{name}'. Rename one.")
        seen.add(name)


def is_blank(cell: Any) -> bool:
    """Return whether `cell` is None, NaN, or an empty string, list or dict."""
    return cell is None or cell in ("", [], {}) or cell != cell  # only NaN differs from itself


def sample_in_order(items: Sequence[T], max_count: int) -> list[T]:
    """Return a deterministic random sample of at most `max_count` items, in their original order.

    A fixed stride could alias with a file whose classes alternate.
    """
    indices = random.Random(0).sample(range(len(items)), min(max_count, len(items)))
    return [items[index] for index in sorted(indices)]
