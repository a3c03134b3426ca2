"""Compile the Jinja in task files. It runs in a sandbox, and a row's text is never compiled."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, UndefinedError

from gguf_glue.common.jinja_sandbox import Sandbox
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.table import Row
from gguf_glue.errors import GlueError

_SANDBOX = Sandbox(undefined=StrictUndefined)
_RESERVED_NAMES = {
    *("row", "row_number", "choices", "choice", "letter"),  # variables that the renderer adds
    *("true", "false", "none", "not", "self"),  # Jinja keywords
}


def compile_template(source: str, location: str) -> Callable[[Row], str]:
    """Return a function that renders `source` for a row. Errors start with `location`."""
    with _convert_jinja_errors(location, {}):
        return _wrap_for_rows(_SANDBOX.compile_renderer(source), location)


def compile_expression(source: str, location: str) -> Callable[[Row], Any]:
    """Return a function that maps a row to the value of `source`, a column or a Jinja expression.

    A column of that name takes precedence. `source` is compiled on first evaluation, and errors
    start with `location`.
    """
    column = normalize_name(source)

    @cache
    def compile_evaluator() -> Callable[[Row], Any]:
        """Compile `source` on first use, because a column's name may not be valid Jinja."""
        return _SANDBOX.compile_evaluator(source)

    def evaluate_strictly(variables: Row) -> Any:
        """Return the expression's value. Raise if it, or an item of it, is undefined."""
        value = compile_evaluator()(variables)
        for item in value if isinstance(value, list | tuple) else [value]:
            bool(item)  # StrictUndefined raises here
        return value

    evaluate_row = _wrap_for_rows(evaluate_strictly, location)
    return lambda row: row[column] if column in row else evaluate_row(row)


def format_column_expression(column: str) -> str:
    """Return the Jinja expression for the value of `column`, whatever characters its name has."""
    is_identifier = re.fullmatch(r"[a-z_][a-z0-9_]*", column) and column not in _RESERVED_NAMES
    return column if is_identifier else f"row[{json.dumps(column, ensure_ascii=False)}]"


def escape_literal(text: str) -> str:
    """Return template source that renders as exactly `text`."""
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}" if "{" in text else text


def _wrap_for_rows(function: Callable[[Row], Any], location: str) -> Callable[[Row], Any]:
    """Wrap `function` so that it also gets the variable `row`, and raises only GlueError."""

    def call_with_row(row: Row) -> Any:
        """Call `function` with the columns of `row` and `row` itself. Errors become GlueError.

        The context manager is slow, so it is entered only after an exception.
        """
        try:
            return function({**row, "row": row})
        except Exception:
            with _convert_jinja_errors(location, row):
                raise

    return call_with_row


@contextmanager
def _convert_jinja_errors(location: str, row: Row) -> Iterator[None]:
    """Convert any exception to a GlueError that starts with `location`, a file and a key."""
    try:
        yield
    except UndefinedError as error:
        raise GlueError(
            f"{location}: {error}. The row's columns, in lower case, are {', '.join(row)}."
        ) from error
    except Exception as error:  # a template is the user's program, and can raise anything
        message = str(error).rstrip(".")
        raise GlueError(f"{location}: {message}. Correct the Jinja at that key.") from error
