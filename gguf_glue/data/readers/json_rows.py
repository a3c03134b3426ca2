"""Read rows from JSON Lines, a JSON list of objects, or any layout of `DataFrame.to_json`."""

import json
import re
from collections.abc import Callable
from itertools import count, islice
from pathlib import Path
from typing import Any

from gguf_glue.data import limits
from gguf_glue.data.readers.decoding import decode_file, iter_nonblank_lines
from gguf_glue.data.table import Row, Table, normalize_row_keys
from gguf_glue.errors import GlueError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def read_json(path: Path, key: str | None = None) -> Table:
    """Return the table in a JSON or JSON Lines file. `key` names a top-level list of rows.

    Column names are normalized. Raise for invalid JSON, rows that are not objects, an unpaired
    surrogate, or a table beyond the size limits.
    """
    text, encoding_guess = decode_file(path)
    line_numbers = None
    if key or _is_single_document(path, text):
        items = _parse_document(text, path)
        if isinstance(items, dict):
            items = items.get(key) if key else _extract_rows(items, path)
    else:
        lines = dict(limits.iter_within_limits(iter_nonblank_lines(text), path))
        line_numbers = list(lines)
        items = [_parse_json(line, path, line_number) for line_number, line in lines.items()]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        location = f" under '{key}'" if key else ""
        raise GlueError(f"{path} has no list of objects{location}. Give one object per example.")
    limits.check_table_size(len(items), path)
    rows = normalize_row_keys(items, str(path))
    table = Table(str(path), rows, line_numbers=line_numbers, encoding_guess=encoding_guess)
    if re.search(r"\\u[dD][89a-fA-F]", text):
        _reject_unpaired_surrogates(table)
    return table


def _is_single_document(path: Path, text: str) -> bool:
    """Return whether `text` is one JSON value instead of JSON Lines.

    `text` is one value if it starts with "[", or with "{" alone on a line. Otherwise `path` must
    end in .json, and `text` must be one non-blank line or have a first line that does not end in
    "}".
    """
    if re.match(r"\s*(\[|\{\s*\n)", text):
        return True
    first_lines = [line.strip() for _, line in islice(iter_nonblank_lines(text), 2)]
    is_json_lines = not first_lines or (len(first_lines) > 1 and first_lines[0].endswith("}"))
    return path.suffix.lower() == ".json" and not is_json_lines


def _parse_document(text: str, path: Path) -> Any:
    """Parse a complete JSON file, and raise as soon as it has more objects than the row limit."""
    object_counter = count()

    def count_object(item: Row) -> Row:
        """Return `item` unchanged, after counting it toward the row limit."""
        limits.check_table_size(next(object_counter), path)
        return item

    return _parse_json(text, path, first_line_number=1, object_hook=count_object)


def _parse_json(
    text: str, path: Path, first_line_number: int, object_hook: Callable[[Row], Row] | None = None
) -> Any:
    """Return `json.loads(text)`, or raise an error that names the line of `path`."""
    try:
        return json.loads(text, object_hook=object_hook)
    except json.JSONDecodeError as error:
        raise GlueError(
            f"{path}, line {first_line_number + error.lineno - 1}, is not JSON ({error.msg}). "
            "Give one object on each line, or one list of them."
        ) from error
    except (RecursionError, ValueError) as error:
        raise GlueError(
            f"{path}, line {first_line_number}, is nested too deeply or has a number with too "
            "many digits. Give flat rows of text."
        ) from error


def _extract_rows(document: dict[str, Any], path: Path) -> list[Any]:
    """Return the rows of a top-level object: a pandas layout, a wrapped list, or a single row.

    A list per column is also accepted. A wrapped list of messages is one row. Raise if `document`
    wraps several lists of objects that are not its columns.
    """
    values = list(document.values())
    if _has_split_orient(document):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if values and all(isinstance(value, dict) for value in values):
        return _extract_rows_from_nested_objects(document)

    row_list_keys = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    are_equal_lists = all(isinstance(v, list) and len(v) == len(values[0]) for v in values)
    if are_equal_lists and row_list_keys != list(document):  # a list per column
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if len(row_list_keys) > 1:
        raise GlueError(
            f"{path} holds several lists: {', '.join(row_list_keys)}. Name one in a task file, as "
            f"in `data: {{file: {path.name}, key: {row_list_keys[-1]}}}`."
        )
    if not row_list_keys:
        return [document]
    rows = list(document[row_list_keys[0]])
    is_single_conversation = "role" in rows[0]
    return [document] if is_single_conversation else rows


def _has_split_orient(document: dict[str, Any]) -> bool:
    """Return whether `document` is the output of `DataFrame.to_json(orient="split")`."""
    match document:
        case {"columns": [*names], "data": [*rows]}:
            are_names = all(type(name) in (str, int) for name in names)
            return are_names and all(isinstance(row, list) for row in rows)
    return False


def _extract_rows_from_nested_objects(document: dict[str, Row]) -> list[Row]:
    """Return the rows of `document`, a dict of dicts in pandas' "index" or "columns" layout.

    Each inner dict is a row if its keys are not all numeric, and the outer keys are numeric or
    outnumber the inner keys. Otherwise each inner dict is a column.
    """
    values = list(document.values())
    inner_keys = values[0].keys()
    are_inner_keys_numeric = all(map(str.isdigit, inner_keys))
    are_outer_keys_numeric = all(map(str.isdigit, document))
    if not are_inner_keys_numeric and (are_outer_keys_numeric or len(values) > len(inner_keys)):
        return values
    return [{name: column.get(key) for name, column in document.items()} for key in inner_keys]


def _reject_unpaired_surrogates(table: Table) -> None:
    """Raise if a row has half of a surrogate pair, as scraped text that was truncated often has."""
    for row_index, row in enumerate(table.rows):
        if match := re.search("[\\ud800-\\udfff]", json.dumps(row, ensure_ascii=False)):
            raise GlueError(
                f"{table.origin} has an unpaired surrogate, {match[0]!a}, at "
                f"{table.format_position(row_index)}. Remove it."
            )
