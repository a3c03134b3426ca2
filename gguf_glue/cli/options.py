"""Click decorators for options that commands share. `gguf_glue.options` declares most of them."""

from collections.abc import Callable
from typing import Any

import click

from gguf_glue import defaults
from gguf_glue.options import FLAGS, FitOptions, TextOptions, format_flag

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_LIST_OPTIONS = ("tasks", "text", "columns")
_TEXT_AND_FIT_OPTIONS = {*TextOptions.__annotations__, *FitOptions.__annotations__}


def _combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that applies `decorators` as if they were stacked in this order."""

    def apply_decorators(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def add_list_option(flag: str, help_text: str, metavar: str = "A,B") -> Decorator:
    """Return a decorator that adds a repeatable option: `--tasks a --tasks b` is `--tasks a,b`.

    Its value is None if the option is absent.
    """
    return click.option(
        flag,
        metavar=metavar,
        help=help_text,
        multiple=True,
        callback=lambda _context, _parameter, values: values or None,
    )


def add_options(*names: str) -> Decorator:
    """Return a decorator that adds the options in `FLAGS` that have these Python `names`."""
    return _combine_decorators(*map(_build_option, names))


def _build_option(name: str) -> Decorator:
    """Return the click option for `FLAGS[name]`, repeatable if it is in `_LIST_OPTIONS`.

    Its default appears only in the help text: the value of an absent option is None.
    """
    flag = FLAGS[name]
    help_text = flag.help
    if flag.default is not None:
        help_text += f"  [default: {flag.default}]"
    if name in _LIST_OPTIONS:
        return add_list_option(format_flag(name), help_text, flag.metavar)
    return click.option(format_flag(name), metavar=flag.metavar, help=help_text)


def add_margin_option(default: float | None) -> Decorator:
    """Return a decorator that adds --margin with `default`.

    If `default` is None, the help text says that the last comparison's margin is used.
    """
    default_text = default or "that of the last comparison"
    help_text = f"The largest loss that you would accept.  [default: {default_text}]"
    return click.option("--margin", type=float, default=default, metavar="POINTS", help=help_text)


add_json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON in place of tables."
)

# For every command that runs a model.
add_inference_options = _combine_decorators(
    add_options(*(name for name in FLAGS if name not in _TEXT_AND_FIT_OPTIONS)),
    click.option(
        "--keep/--no-keep",
        default=True,
        show_default=True,
        help="Keep the models that this command downloads or quantizes.",
    ),
)

# For every command that prints a summary.
add_scoring_options = _combine_decorators(
    add_inference_options,
    add_options("text", "text_tokens", "text_context"),
    add_json_option,
    click.option("--details", is_flag=True, help="Print every task's table too, and the paths."),
)

# For every command that compares models.
add_verdict_options = _combine_decorators(
    add_margin_option(defaults.MARGIN),
    add_options("max_kl", "fit", "context"),
    click.option(
        "--check",
        is_flag=True,
        help="Exit with 3 if a candidate is worse, else 4 if one is undecided.",
    ),
)
