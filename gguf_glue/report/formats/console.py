"""Print tables and text to a terminal with rich, at most 100 columns wide."""

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from gguf_glue.common.formatting import sanitize_text

_MAX_WIDTH = 100


def print_blocks(*blocks: RenderableType, max_width: int = _MAX_WIDTH) -> None:
    """Print `blocks` separated by blank lines. A string is sanitized and never parsed as markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = min(console.width, max_width) if console.is_terminal else max_width
    for index, block in enumerate(blocks):
        if index > 0:
            console.print()
        console.print(sanitize_text(block) if isinstance(block, str) else block)


def create_table(title: str, *headers: str, text_column_count: int = 1) -> Table:
    """Return an empty table. The columns after the first `text_column_count` hold numbers."""
    table = Table(
        title=Text(sanitize_text(title), style="bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        min_width=min(len(title), _MAX_WIDTH),
    )
    for index, header in enumerate(headers):
        is_numeric = index >= text_column_count
        table.add_column(
            Text(sanitize_text(header)),
            justify="right" if is_numeric else "left",
            overflow="fold",
            no_wrap=is_numeric or header == "verdict",  # only names may wrap
        )
    return table


def print_unwrapped(text: str) -> None:
    """Print `text` unsanitized and unwrapped, so that its paths and commands can be copied."""
    Console().out(text, highlight=False)
