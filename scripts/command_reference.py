"""Write docs/commands.md from each command's --help."""

import re
from pathlib import Path
from typing import NamedTuple

import click

from gguf_glue.cli import main

OUTPUT_PATH = Path(__file__).parent.parent / "docs/commands.md"
_INTRODUCTION = """# Commands

`python scripts/command_reference.py` writes this page from `--help`. See also [Usage](usage.md).
"""


class _OptionHelp(NamedTuple):
    """The two columns of an option's entry in --help."""

    usage: str
    description: str


def render_reference() -> str:
    """Return the page as Markdown: a table of the commands, and then tables of their options."""
    root_context = click.Context(main, info_name="gguf-glue")
    contexts = [
        click.Context(command, parent=root_context, info_name=name)
        for name, command in main.commands.items()
    ]
    lines = [_INTRODUCTION, "| command | job |\n|---|---|"]
    lines += map(_format_command_row, contexts)
    for heading, options in _group_options_by_commands(contexts).items():
        lines.append(f"\n## Options of {heading}\n\n| option | meaning |\n|---|---|")
        lines += map(_format_option_row, options)
    return "\n".join(lines) + "\n"


def _group_options_by_commands(contexts: list[click.Context]) -> dict[str, list[_OptionHelp]]:
    """Return each option once, under a heading that lists the commands that accept it.

    The headings with the most commands come first.
    """
    commands_by_option: dict[_OptionHelp, list[str]] = {}
    for context in contexts:
        for parameter in context.command.params:
            if isinstance(parameter, click.Option) and (
                record := parameter.get_help_record(context)
            ):
                command_names = commands_by_option.setdefault(_OptionHelp(*record), [])
                command_names.append(f"`{context.info_name}`")
    options_by_heading: dict[str, list[_OptionHelp]] = {}
    for option in sorted(commands_by_option, key=lambda option: -len(commands_by_option[option])):
        heading = ", ".join(commands_by_option[option])
        options_by_heading.setdefault(heading, []).append(option)
    return options_by_heading


def _format_command_row(context: click.Context) -> str:
    """Return a table row with the usage and the help text of the command of `context`."""
    _options_placeholder, *arguments = context.command.collect_usage_pieces(context)
    usage = " ".join([str(context.info_name), *arguments])
    return _format_row(f"`{usage}`", context.command.help or "")


def _format_option_row(option: _OptionHelp) -> str:
    """Return a table row for `option`, with click's "[default: ...]" rewritten as a sentence."""
    description = re.sub(r"\[default: (.*)]", r"Default: \1.", option.description)
    return _format_row(f"`{option.usage}`", description)


def _format_row(*cells: str) -> str:
    """Return a Markdown table row, with whitespace collapsed and pipes escaped in `cells`."""
    escaped_cells = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped_cells)} |"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), encoding="utf-8", newline="\n")
