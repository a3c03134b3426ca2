"""Detect a CSV or TSV file's separator, the line where its table starts, and its header."""

import csv
from collections import Counter
from itertools import islice
from statistics import mode
from typing import Any, NamedTuple

from gguf_glue.data.normalization import is_number, normalize_name
from gguf_glue.errors import GlueError

SAMPLE_LINE_COUNT = 1000
_SEPARATORS = "\t;|,"  # in order of preference; the comma is last because text contains commas
_SEARCH_LINE_COUNT = 50
_MAX_SAMPLE_CHARACTERS = 100_000  # below the csv module's default field size limit
_COMMON_COLUMN_NAMES = {
    *("text", "sentence", "message", "comment", "review", "tweet", "subject", "body", "content"),
    *("title", "question", "label", "labels", "class", "category", "id"),
}
_MAX_COLUMN_NAME_WORDS = 4  # a longer cell is free text
_MAX_TITLE_ROWS = 4  # more rows than this, with the table's width, are data
_MAX_LINES_WITH_NAME = 3  # a name that occurs on more lines is a value


class TableStart(NamedTuple):
    line_index: int  # 0-based, and so the number of lines to skip
    separator: str


class _DominantWidth(NamedTuple):
    cell_count: int
    row_fraction: float


def find_table_start(lines: list[str], label_names: list[str], origin: str) -> TableStart:
    """Return the first line and the separator of the table in `lines`, the start of a file.

    Prefer a header with one of `label_names`, then one with a common column name, and then the
    first line of full width under the separator that gives the most regular rows. Raise, naming
    `origin`, if none of the first lines has two non-blank cells.
    """
    lines = [line[:_MAX_SAMPLE_CHARACTERS] for line in lines]
    for known_names in (_exclude_positions(label_names), _COMMON_COLUMN_NAMES):
        if start := _find_header_with_names(lines, known_names):
            return start

    widths = {separator: _find_dominant_width(lines, separator) for separator in _SEPARATORS}
    separator = max(widths, key=lambda candidate: round(widths[candidate].row_fraction, 1))
    multi_cell_lines = {
        index: line
        for index, line in enumerate(lines[:_SEARCH_LINE_COUNT])
        if len(_split_names(line, separator)) > 1
    }
    if not multi_cell_lines:
        raise GlueError(f"{origin} has no table. It needs a column of text and one of labels.")
    for index, line in multi_cell_lines.items():
        if len(_split_cells(line, separator)) >= widths[separator].cell_count:
            return TableStart(index, separator)
    return TableStart(0, separator)


def is_header(first_row: list[str], later_rows: list[list[str]], label_names: list[str]) -> bool:
    """Return whether `first_row` names the columns.

    A row of pandas' default names (0, 1, 2) is a header. So is a row with one of `label_names` or a
    common column name, unless the row also has free text and each such name recurs in `later_rows`.
    Any other row is a header only if every cell is short, does not recur in its column, and is not
    a number above a column of numbers.
    """
    names = list(map(normalize_name, first_row))
    if all(name == str(index) for index, name in enumerate(filter(None, names))):
        return True  # pandas' default column names: 0, 1, 2
    data_rows = [row for row in later_rows if list(map(normalize_name, row)) != names]
    recurring_names = set()
    has_number_above_numbers = False
    for index, first_cell in enumerate(map(str.strip, first_row)):
        column = [row[index].strip() for row in data_rows if index < len(row) and row[index]]
        if first_cell in column:
            recurring_names.add(normalize_name(first_cell))
        if column and all(map(is_number, [first_cell, *column])):
            has_number_above_numbers = True
    known_names = set(names) & (_COMMON_COLUMN_NAMES | _exclude_positions(label_names))
    has_free_text = _has_free_text(names)
    if known_names - recurring_names or (known_names and not has_free_text):
        return True
    return not (recurring_names or has_free_text or has_number_above_numbers)


def _find_header_with_names(lines: list[str], known_names: set[str]) -> TableStart | None:
    """Return the position and separator of the most header-like line with one of `known_names`.

    Return None if none of the first lines has such a cell, or if the best match looks like data.
    """
    candidates = [
        TableStart(index, separator)
        for index, line in enumerate(lines[:_SEARCH_LINE_COUNT])
        for separator in reversed(_SEPARATORS)
        if known_names.intersection(_split_names(line, separator))
    ]
    if not candidates:
        return None
    best = max(candidates, key=lambda candidate: _rank_header(lines, candidate))
    is_name_rare = len({candidate.line_index for candidate in candidates}) <= _MAX_LINES_WITH_NAME
    if _can_be_header(lines, best) and (is_name_rare or best.line_index == 0):
        return best
    return None


def _rank_header(lines: list[str], start: TableStart) -> tuple[bool, bool]:
    """Return a sort key that is highest if the line at `start` looks like a header.

    The key is (the line has several non-blank cells, its cell count is the most common one among
    the lines below). A title can contain "label" too, but rarely passes both checks.
    """
    nonblank_lines = islice(filter(str.strip, lines[start.line_index :]), _SEARCH_LINE_COUNT)
    width, *row_widths = (len(_split_cells(line, start.separator)) for line in nonblank_lines)
    has_several_names = len(_split_names(lines[start.line_index], start.separator)) > 1
    return has_several_names, not row_widths or width == mode(row_widths)


def _can_be_header(lines: list[str], start: TableStart) -> bool:
    """Return False if the line at `start` has one name, or follows what look like data rows.

    In a file without a header, a row's label can be "label" or "text".
    """
    names = _split_names(lines[start.line_index], start.separator)
    similar_rows_above = sum(
        len(_split_names(line, start.separator)) == len(names) for line in lines[: start.line_index]
    )
    if len(names) < 2 or similar_rows_above > _MAX_TITLE_ROWS:
        return False
    return not (similar_rows_above and _has_free_text(names))


def _find_dominant_width(lines: list[str], separator: str) -> _DominantWidth:
    """Return the most frequent cell count above 1 under `separator`, and its fraction of rows.

    Both are 0 if no line has several cells.
    """
    quoting: Any = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    sample = filter(str.strip, "".join(lines)[:_MAX_SAMPLE_CHARACTERS].split("\n"))
    rows = csv.reader(sample, delimiter=separator, skipinitialspace=True, quoting=quoting)
    row_counts = Counter(map(len, rows))
    width = max(row_counts.keys() - {1}, key=lambda width: (row_counts[width], width), default=0)
    return _DominantWidth(width, row_counts[width] / max(row_counts.total(), 1))


def _split_cells(line: str, separator: str) -> list[str]:
    """Return the cells of a single CSV line."""
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _split_names(line: str, separator: str) -> list[str]:
    """Return the non-blank cells of `line`, normalized as column names."""
    return [normalize_name(cell) for cell in _split_cells(line, separator) if cell.strip()]


def _exclude_positions(label_names: list[str]) -> set[str]:
    """Return `label_names` without numbers, which are column positions as in `--label 2`."""
    return {name for name in label_names if not name.isdigit()}


def _has_free_text(cells: list[str]) -> bool:
    """Return whether any cell has too many words to be a column name."""
    return any(len(cell.split()) > _MAX_COLUMN_NAME_WORDS for cell in cells)
