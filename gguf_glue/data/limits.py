"""Size limits on input. Each is well above any benchmark's size, and is checked early."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from gguf_glue.common.formatting import format_bytes
from gguf_glue.errors import GlueError

MAX_ROWS = 1_000_000  # QQP's test set, the largest built-in split, has 390,965
MAX_COLUMNS = 1000
MAX_CELLS = 10_000_000
MAX_DATA_BYTES = 256 << 20
MAX_CHARACTERS = 200_000  # in one example: about 50,000 tokens
MAX_ANSWERS = 200  # each may need one of llama.cpp's 256 sequences
MAX_TASK_FILE_BYTES = 1 << 20
MAX_TEXT_BYTES = 64 << 20  # WikiText-2's test split has 1.3 MB

T = TypeVar("T")


def check_table_size(row_count: int, origin: object, column_count: int = 1) -> None:
    """Raise if a table exceeds MAX_ROWS, MAX_COLUMNS or MAX_CELLS."""
    if row_count > MAX_ROWS:
        raise GlueError(
            f"{origin} has more than {MAX_ROWS:,} rows, which is the limit. Pass a random sample "
            "of them: a few thousand rows resolve a difference of one or two points."
        )
    check_column_count(column_count, origin)
    if row_count * column_count > MAX_CELLS:
        raise GlueError(
            f"{origin} has more than {MAX_CELLS:,} cells, which is the limit. "
            "Remove the unused columns."
        )


def check_column_count(column_count: int, origin: object) -> None:
    """Raise if `column_count` exceeds MAX_COLUMNS."""
    if column_count > MAX_COLUMNS:
        raise GlueError(
            f"{origin} has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Remove the unused columns."
        )


def iter_within_limits(rows: Iterable[T], origin: object, column_count: int = 1) -> Iterator[T]:
    """Yield `rows`, and raise at the first one past a limit, so that the rest are never parsed."""
    for row_count, row in enumerate(rows, 1):
        check_table_size(row_count, origin, column_count)
        yield row


def check_data_size(byte_count: int, origin: object) -> None:
    """Raise if `byte_count` exceeds MAX_DATA_BYTES."""
    if byte_count > MAX_DATA_BYTES:
        raise GlueError(
            f"{origin} holds more than {format_bytes(MAX_DATA_BYTES)}, which is the limit. "
            "Pass a random sample of its rows, or remove the unused columns."
        )


def check_task_file_size(byte_count: int, path: Path) -> None:
    """Raise if `byte_count` exceeds MAX_TASK_FILE_BYTES."""
    if byte_count > MAX_TASK_FILE_BYTES:
        raise GlueError(
            f"{path} holds more than {format_bytes(MAX_TASK_FILE_BYTES)}, which is the limit for a "
            "task file. Move its rows to a data file, and name that as in `data: {file: rows.csv}`."
        )


def check_text_file_size(path: Path) -> None:
    """Raise if the file for --text exceeds MAX_TEXT_BYTES."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise GlueError(
            f"{path} holds more than {format_bytes(MAX_TEXT_BYTES)}, which is the limit for "
            "--text. Pass a part of it: 1 MB is sufficient."
        )


def build_length_error(subject: str) -> GlueError:
    """Return the error for a cell or example, named by `subject`, that exceeds MAX_CHARACTERS."""
    return GlueError(
        f"{subject} has more than {MAX_CHARACTERS:,} characters, which is the limit. "
        "Shorten it, or remove the row."
    )
