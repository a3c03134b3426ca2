"""Read CSV and TSV with any common separator, title lines above the header, and empty rows."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gguf_glue.data import limits
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.readers import header_detection
from gguf_glue.data.readers.decoding import decode_file, iter_lines, iter_nonblank_lines
from gguf_glue.data.readers.header_detection import SAMPLE_LINE_COUNT, TableStart
from gguf_glue.data.table import Table, require_distinct_columns
from gguf_glue.errors import GlueError

# A row's first line number and its cells. It is a plain tuple because there can be a million.
_Record = tuple[int, list[str]]
_BLANK_TSV_ROW_PATTERN = re.compile(r'(?:\s|""(?!"))*')


def read_delimited(path: Path, label_names: list[str]) -> Table:
    """Return the table in a CSV or TSV file, detecting its encoding, separator and header.

    A line that holds one of `label_names` is preferred as the header. An unnamed column is keyed by
    its 1-based position. Title lines, blank rows and repeated headers are skipped, cells are
    stripped, and short rows are padded with "". Raise for a row with extra non-blank cells.
    """
    origin = str(path)
    text, encoding_guess = decode_file(path)
    sample_lines = list(islice(iter_lines(text), SAMPLE_LINE_COUNT))
    start = header_detection.find_table_start(sample_lines, label_names, origin)
    records = _parse_records(text, start, origin)

    first_row, *later_rows = (cells for _, cells in records[:SAMPLE_LINE_COUNT])
    has_header = header_detection.is_header(first_row, later_rows, label_names)
    header = list(map(normalize_name, first_row)) if has_header else [""] * len(first_row)
    columns = [name or str(position) for position, name in enumerate(header, 1)]
    require_distinct_columns(columns, origin)

    rows, line_numbers = [], []
    width = len(columns)
    padding = [""] * width
    records.reverse()
    while records:  # popping frees each record as its row is built
        line_number, cells = records.pop()
        if len(cells) > width and "".join(cells[width:]).strip():
            raise GlueError(
                f"{origin}, line {line_number}, has more cells than the first row. "
                f"Put quotes around text that holds {start.separator!r}."
            )
        starts_like_header = has_header and normalize_name(cells[0]) == header[0]
        if starts_like_header and list(map(normalize_name, cells)) == header:
            continue  # the header, which concatenated files repeat
        line_numbers.append(line_number)
        rows.append(dict(zip(columns, map(str.strip, cells + padding), strict=False)))
    return Table(
        origin,
        rows,
        line_numbers=line_numbers,
        unnamed_columns=tuple(c for c, name in zip(columns, header, strict=True) if not name),
        encoding_guess=encoding_guess,
    )


def _parse_records(text: str, start: TableStart, origin: str) -> list[_Record]:
    """Return the non-blank records from `start` on, including any header.

    Spreadsheets quote cells, but in most datasets' TSV files a quote is an ordinary character. So a
    TSV file whose lines have equal tab counts is split at tabs, keeping its quotes, unless parsing
    it with CSV quoting succeeds and leaves each line one record.
    """

    def iter_table_lines() -> Iterator[tuple[int, str]]:
        """Yield (line number, text) per non-blank table line, up to one past the row limit."""
        lines = ((n, line) for n, line in iter_nonblank_lines(text) if n > start.line_index)
        return islice(lines, limits.MAX_ROWS + 2)

    if start.separator != "\t" or len({line.count("\t") for _, line in iter_table_lines()}) != 1:
        return _collect_records(_iter_quoted_records(text, start, origin), origin)
    if '"' in text:
        with suppress(GlueError):
            records = _collect_records(_iter_quoted_records(text, start, origin), origin)
            row_count = sum(not _is_blank_tsv_row(line) for _, line in iter_table_lines())
            if len(records) == row_count:
                return records
            del records  # free them before parsing again
    return _collect_records(((n, line.split("\t")) for n, line in iter_table_lines()), origin)


def _is_blank_tsv_row(line: str) -> bool:
    """Return whether every cell of `line` is blank or an empty pair of quotes."""
    return _BLANK_TSV_ROW_PATTERN.fullmatch(line) is not None


def _collect_records(records: Iterator[_Record], origin: str) -> list[_Record]:
    """Return `records` as a list, enforcing the size limits at the first record's width."""
    line_number, cells = next(records)
    limits.check_column_count(len(cells), origin)
    return [(line_number, cells), *limits.iter_within_limits(records, origin, len(cells))]


def _iter_quoted_records(text: str, start: TableStart, origin: str) -> Iterator[_Record]:
    """Yield (first line number, cells) per non-blank record from `start` on, with CSV quoting.

    Raise for an unclosed quote, which in TSV includes a cell with both a tab and a newline. This
    increases the process-wide `csv.field_size_limit` to at least `len(text)`.
    """
    separator = start.separator
    lines = islice(iter_lines(text), start.line_index, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    line_number = start.line_index + 1
    try:
        for cells in reader:
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("the cell spans several rows")
            if "".join(cells).strip():
                yield line_number, cells
            line_number = start.line_index + reader.line_num + 1
    except csv.Error as error:
        raise GlueError(
            f"{origin}, line {line_number}, has a quote that is not closed where its cell ends "
            f'({error}). Put the entire cell in quotes, and write each quote within it as "".'
        ) from error
