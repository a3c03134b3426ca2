"""Load a task's splits, complete the task from them, and validate their columns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gguf_glue.data import conversations, limits
from gguf_glue.data.column_profiles import format_column_list
from gguf_glue.data.normalization import normalize_name
from gguf_glue.data.source import Source
from gguf_glue.data.source_resolution import load_table
from gguf_glue.data.table import Table
from gguf_glue.errors import GlueError
from gguf_glue.options import EvalOptions
from gguf_glue.tasks.schema import Task
from gguf_glue.tasks.schema_resolution import SchemaResolver


@dataclass(frozen=True)
class LoadedSplit:
    """All rows of one split, and what was inferred about its columns."""

    name: str
    source: Source
    table: Table
    is_labelled: bool
    id_column: str | None
    has_default_prompt: bool  # whether the task's templates were generated from the columns
    excluded_columns: dict[str, str]  # column name to the reason why it is not an input
    label_remark: str  # how the label column or the class names were inferred


def load_task_data(
    task: Task, options: EvalOptions, *, is_test: bool = False, is_draft: bool = False
) -> tuple[Task, list[LoadedSplit]]:
    """Return `task` completed from its data, and its splits.

    `is_test` selects the unlabelled `test_data`. For `is_draft`, see `SchemaResolver`.
    Conversations become transcripts. Missing cells become "" if `task` declares no fields, and
    otherwise a missing field raises, as do an empty table, a missing column and an oversized cell.
    """
    sources = task.test_data if is_test else task.data
    tables = [_load_source(task, source, options) for source in sources]
    for table in tables:
        if not table.columns:
            raise GlueError(f"{table.origin} is empty. Give data with at least one row.")

    allows_missing_cells = not task.fields
    has_default_prompt = not task.templates
    resolver = SchemaResolver(task, tables[0], options, is_draft=is_draft)
    task = resolver.resolve_label()
    if task.conversation_column:
        tables = [
            conversations.convert_to_transcripts(
                table,
                task.conversation_column,
                drop_system_message="system" in options,
                add_reply_column=task.label == conversations.LAST_REPLY_COLUMN,
            )
            for table in tables
        ]
    for source, table in zip(sources, tables, strict=True):
        _require_columns(table, task.fields)
        if not source.original_files:  # a benchmark's hub copy lacks the categories
            _require_columns(table, task.categories)
        if not is_test:
            _require_columns(table, [task.label])

    task = resolver.resolve_remaining(tables)
    for table in tables:
        if allows_missing_cells:
            _validate_cells(table, table.columns, fill_missing=True)
            _add_empty_rows_note(table, task.fields)
        else:
            _validate_cells(table, task.fields, fill_missing=False)
    splits = [
        LoadedSplit(
            name=f"{task.name}_{source.part}" if source.part else task.name,
            source=source,
            table=table,
            is_labelled=not is_test,
            id_column=resolver.id_column,
            has_default_prompt=has_default_prompt,
            excluded_columns=resolver.excluded_columns,
            label_remark=resolver.label_remark,
        )
        for source, table in zip(sources, tables, strict=True)
    ]
    return task, splits


def _load_source(task: Task, source: Source, options: EvalOptions) -> Table:
    """Return the rows of `source`, with the renames in `task.columns` applied."""
    data_directory = options.get("data")
    label_aliases = [old for old, new in task.columns.items() if new == task.label]
    table = load_table(
        source,
        task.name,
        Path(data_directory) if data_directory else None,
        label_names=[normalize_name(options.get("label", task.label)), task.label, *label_aliases],
        prefer_original=bool(task.categories),  # only the original files have categories
    )
    return _rename_columns(table, task.columns)


def _rename_columns(table: Table, new_names: dict[str, str]) -> Table:
    """Return `table` with columns renamed. A renamed column replaces one that has its new name."""
    renames = {old: new for old, new in new_names.items() if old in table.columns}
    if not renames:
        return table
    replaced_names = {*renames, *renames.values()}

    def rename_keys(by_column: dict[str, Any]) -> dict[str, Any]:
        """Return a copy of `by_column` in which the renamed keys come last."""
        kept = {name: value for name, value in by_column.items() if name not in replaced_names}
        return kept | {new: by_column[old] for old, new in renames.items() if old in by_column}

    rows = [rename_keys(row) for row in table.rows]
    return replace(table, rows=rows, class_names=rename_keys(table.class_names))


def _require_columns(table: Table, columns: list[str]) -> None:
    """Raise if `table` lacks one of `columns`."""
    for column in columns:
        if column not in table.columns:
            raise GlueError(
                f"{table.origin} has no '{column}' column, only {format_column_list(table)}. "
                "Rename the intended column, or give its name in a task file."
            )


def _validate_cells(table: Table, columns: list[str], *, fill_missing: bool) -> None:
    """Raise if a cell of `columns` exceeds MAX_CHARACTERS, or is missing or None.

    With `fill_missing`, a missing or None cell is instead set to "" in place.
    """
    for column in columns:
        for row_index, row in enumerate(table.rows):
            cell = row.get(column)
            if cell is None:
                if not fill_missing:
                    raise GlueError(
                        f"{table.origin} has no text in '{column}' at "
                        f"{table.format_position(row_index)}. Fill it in, or remove the row."
                    )
                row[column] = ""
            elif isinstance(cell, str) and len(cell) > limits.MAX_CHARACTERS:
                position = table.format_position(row_index)
                raise limits.build_length_error(f"'{column}' at {position} of {table.origin}")


def _add_empty_rows_note(table: Table, fields: list[str]) -> None:
    """Append a warning to `table.notes` if all `fields` are empty in some rows."""
    empty_indices = [
        index for index, row in enumerate(table.rows) if all(row[field] == "" for field in fields)
    ]
    if empty_indices:
        table.notes.append(
            f"In {table.origin}, {len(empty_indices):,} of the rows show the model nothing, "
            f"starting at {table.format_position(empty_indices[0])}."
        )
