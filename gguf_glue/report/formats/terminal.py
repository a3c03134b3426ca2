"""Print a summary to a terminal."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from gguf_glue.analysis.summary import RunScores, Summary
from gguf_glue.common.formatting import sanitize_text
from gguf_glue.report.content import divergence, messages, tables
from gguf_glue.report.content.tables import Table
from gguf_glue.report.content.view_model import ViewModel, build_view_model
from gguf_glue.report.formats.console import create_table, print_blocks, print_unwrapped

_OVERVIEW_WIDTH = 80  # columns, so that it fits a default terminal
_MODELS_DIRECTORY_NAME = "models"  # under --out
_VERDICT_STYLES = {"within margin": "green", "undecided": "yellow", "worse": "red"}


def print_summary(summary: Summary, details: bool = False) -> None:
    """Print `summary` to standard output as text and tables.

    A comparison gets a one-screen overview, followed by the detailed tables, paths and commands
    only if `details`. A summary without comparisons always gets only the detailed part.
    """
    view = build_view_model(summary)
    if summary.comparisons:
        _print_overview(view)
        _print_output_paths(summary, view)
    if details or not summary.comparisons:
        _print_details(summary, view)
        _print_paths_and_commands(summary, view)


def _print_overview(view: ViewModel) -> None:
    """Print the headline, the overview table, any reply tables, the findings and the warnings."""
    shorten = view.short_names.shorten
    common_name = view.short_names.common_name
    overview_table = replace(
        view.overview_table,
        title=f"Files of {common_name}" if common_name else "",
        note=view.overview_legend,
    )
    blocks = [
        Text(sanitize_text(shorten(view.headline)), style="bold"),
        *(_render_table(table, shorten) for table in (overview_table, *view.reply_tables)),
        "\n".join(map(shorten, (*view.findings, *view.warnings))),
    ]
    print_blocks(*filter(None, blocks), max_width=_OVERVIEW_WIDTH)


def _print_output_paths(summary: Summary, view: ViewModel) -> None:
    """Print the report's path, and the selected model's path if that file is under --out.

    Also print the path of any model that is in a subdirectory of `models` under --out.
    """
    lines = [""]
    for run in filter(_is_model_in_output_directory, summary.runs):
        # A generated file goes into a subdirectory if another file already has its name.
        is_in_subdirectory = Path(str(run.model_path)).parent.name != _MODELS_DIRECTORY_NAME
        if run.model.name == view.selected_name or is_in_subdirectory:
            lines.append(f"File: {run.model_path}")
    if summary.report_file:
        lines.append(f"Report: {summary.report_file}")
    print_unwrapped(sanitize_text("\n".join(lines)))


def _print_details(summary: Summary, view: ViewModel) -> None:
    """Print the evaluation setup and the tables on tasks, performance and texts, with notes."""
    first_run = summary.runs[0]
    task_setup = messages.describe_evaluation(first_run) if first_run.tasks else ""
    setup = "\n".join(filter(None, [task_setup, divergence.describe_text_scope(first_run)]))
    if summary.comparisons:
        setup = f"\n{setup}"  # a blank line after the overview
    blocks: list[Table | str] = [setup, *view.task_tables, view.performance_table]
    blocks += view.text_tables
    if summary.comparisons:
        if view.text_tables:
            blocks.append(divergence.KL_LEGEND)
        if first_run.tasks:
            blocks.append(tables.build_verdict_table(summary))
        blocks.append("\n".join(view.notes))
    else:
        blocks += [*view.reply_tables, "\n".join(view.warnings)]
    print_blocks(
        *(_render_table(block) if isinstance(block, Table) else block for block in blocks if block)
    )


def _print_paths_and_commands(summary: Summary, view: ViewModel) -> None:
    """Print the paths of the models and the results files, and the suggested commands."""
    entries_by_title = {
        "Models": [
            str(run.model_path) for run in summary.runs if _is_model_in_output_directory(run)
        ],
        "Results files": [run.results_file for run in summary.runs],
        "To make the files": view.quantize_commands,
        "To settle the best guess": [summary.next_command] if summary.next_command else [],
    }
    lines = [""]
    for title, entries in entries_by_title.items():
        if entries:
            lines += [f"{title}:", *(f"  {entry}" for entry in entries)]
    print_unwrapped(sanitize_text("\n".join(lines)))


def _is_model_in_output_directory(run: RunScores) -> bool:
    """Return whether the model of `run` is under --out, at a path that the user did not choose."""
    models_directory = Path(run.results_file).with_name(_MODELS_DIRECTORY_NAME)
    return models_directory in Path(run.model_path or "").parents


def _render_table(table: Table, shorten: Callable[[str], str] = str) -> RenderableType:
    """Return `table` and its note as a rich renderable, with coloured verdicts and bold totals.

    All text is sanitized for the terminal, and `shorten` is applied to the first column.
    """
    rich_table = create_table(
        table.title, *table.headers, text_column_count=table.text_column_count
    )
    for row_index, row in enumerate(table.rows):
        cells = [Text(sanitize_text(cell)) for cell in (shorten(row[0]), *row[1:])]
        if "verdict" in table.headers:
            verdict = row[1].rstrip("*")
            cells[1].stylize(_VERDICT_STYLES.get(verdict, ""))
        rich_table.add_row(*cells, style="bold" if table.is_total_row(row_index) else None)
    return Group(rich_table, sanitize_text(table.note)) if table.note else rich_table
