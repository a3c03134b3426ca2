"""Render a report as Markdown, for a model card or a forum post."""

import re
from collections.abc import Callable, Iterable

from gguf_glue.analysis.summary import Summary
from gguf_glue.common.formatting import sanitize_text
from gguf_glue.report.content import divergence, messages
from gguf_glue.report.content.tables import Table
from gguf_glue.report.content.view_model import ViewModel, build_view_model

# Underscores within file names and the brackets of intervals are not markup, so they are left
# unescaped. Some forums would parse \[ as LaTeX.
_INLINE_MARKUP = re.compile(
    r"[\\`*<>|$&#~@]|\[(?![-+\d])|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
)
_LIST_OR_RULE_MARKER = re.compile(r"^(\d*)([-+=.)])(?= |[-=]|$)")


def render_markdown(summary: Summary) -> str:
    """Return a model card section: the headline and the overview, and then collapsed details."""
    view = build_view_model(summary)
    blocks = [
        *_render_overview_blocks(view),
        "<details><summary>Every task, the method, and how to reproduce it</summary>",
        *_render_result_blocks(view, is_comparison=bool(summary.comparisons)),
        *_render_reproduction_blocks(view),
        "</details>",
    ]
    return _join_blocks(blocks) + "\n"


def _render_overview_blocks(view: ViewModel) -> list[str]:
    """Return the headline, the overview table, its legend, and a list of findings and warnings."""
    shorten = view.short_names.shorten
    legend = view.overview_legend
    if view.short_names.common_name:
        legend = f"{view.short_names.common_name}. {legend}"
    bullets = [f"- {_escape_text(shorten(line))}" for line in (*view.findings, *view.warnings)]
    return [
        f"**{_escape_text(shorten(view.headline))}**",
        _render_table(view.overview_table, shorten),
        _escape_text(legend),
        "\n".join(bullets),
    ]


def _render_result_blocks(view: ViewModel, is_comparison: bool) -> list[str]:
    """Return the scope, the notes, and the tables on texts, tasks, replies and performance."""
    shorten = view.short_names.shorten
    blocks = [_escape_text(view.scope)]
    blocks += [_escape_text(shorten(note)) for note in view.notes]
    blocks += [_render_table(table, shorten) for table in view.text_tables]
    if is_comparison and view.text_tables:
        blocks.append(divergence.KL_LEGEND)
    tables = [*view.task_tables, *view.reply_tables, view.performance_table, *view.published_tables]
    blocks += [_render_table(table, shorten) for table in tables]
    if view.run_sections:
        blocks.append(_escape_text(messages.CONTAMINATION_NOTE))
    return blocks


def _render_reproduction_blocks(view: ViewModel) -> list[str]:
    """Return the commands, the data sources, the file hashes and the environments."""
    blocks = ["To reproduce it:", _render_code_block([view.reproduce_command])]
    if view.quantize_commands:
        blocks += ["To make the files:", _render_code_block(view.quantize_commands)]
    blocks += [_render_table(view.data_source_table), _render_table(view.file_hash_table)]
    return blocks + [_escape_text(environment) for environment in view.environments]


def _render_table(table: Table, shorten: Callable[[str], str] = str) -> str:
    """Return `table` with its title and note. `shorten` is applied to its title and cells."""
    alignments = [
        "---" if index < table.text_column_count else "--:" for index in range(len(table.headers))
    ]
    lines = [_join_cells(map(_escape_text, table.headers)), _join_cells(alignments)]
    for row_index, row in enumerate(table.rows):
        cells = [_render_cell(shorten(cell), is_bold=table.is_total_row(row_index)) for cell in row]
        if row[0].startswith(" "):  # an indented subcategory
            cells[0] = f"&emsp;{cells[0]}"
        lines.append(_join_cells(cells))
    title = f"**{_escape_text(shorten(table.title))}**" if table.title else ""
    return _join_blocks([title, "\n".join(lines), _escape_text(table.note)])


def _render_cell(cell: str, is_bold: bool) -> str:
    """Return `cell` escaped, with "; " for each newline, and in bold if `is_bold` and not empty."""
    escaped = _escape_text(cell.replace("\n", "; "))
    return f"**{escaped}**" if is_bold and cell else escaped


def _render_code_block(lines: list[str]) -> str:
    """Return `lines` as an indented code block. A newline within one becomes a space."""
    return "\n".join("    " + sanitize_text(line).replace("\n", " ") for line in lines)


def _escape_text(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that would be markup."""
    one_line = " ".join(sanitize_text(text).split())
    return _LIST_OR_RULE_MARKER.sub(r"\1\\\2", _INLINE_MARKUP.sub(r"\\\g<0>", one_line))


def _join_cells(cells: Iterable[str]) -> str:
    """Return `cells` as one line of a Markdown table."""
    return f"| {' | '.join(cells)} |"


def _join_blocks(blocks: Iterable[str]) -> str:
    """Join the non-empty `blocks` with blank lines."""
    return "\n\n".join(filter(None, blocks))
