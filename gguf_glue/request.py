"""A validated call to `run`, `compare`, `sweep`, `submit` or `report`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Literal

from gguf_glue import defaults
from gguf_glue.common.paths import parse_user_path
from gguf_glue.errors import GlueError, UsageError
from gguf_glue.options import (
    Options,
    TextOptions,
    format_flag,
    is_text_only,
    split_names,
    validate_options,
)
from gguf_glue.records import Recipe
from gguf_glue.tasks.system_prompt import read_system_prompt

Command = Literal["run", "compare", "sweep", "submit", "report"]
# A GGUF file, a directory of them, an Ollama name or "owner/repo[:QUANT]", each with an optional
# "@kv=TYPE"; or a results file, or a directory of those.
Argument = str | Path


@dataclass(frozen=True)
class Request:
    """Everything that a command was asked to do. Create one with `build_request`."""

    command: Command
    arguments: tuple[Argument, ...]  # in a comparison, the reference is first
    # Only the options that were passed, because saved runs supply the others. `system` is the
    # prompt's text, even if it was passed as a file.
    options: Options
    system_argument: str | Path | None = None  # --system as it was passed
    margin: float | None = None  # None if --margin was not passed
    output_path: Path | None = None  # of `report` or `submit`; None prints the report
    recipes: tuple[Recipe, ...] = ()  # a sweep's --quants
    imatrix_path: Path | None = None
    warnings: tuple[str, ...] = ()  # from reading the file of --system

    @property
    def is_comparison(self) -> bool:
        """Whether it is `compare` or `sweep`, which score candidates and write a page."""
        return self.command in ("compare", "sweep")

    @property
    def output_directory(self) -> Path:
        return Path(self.options.get("out", defaults.OUTPUT_DIRECTORY))


def build_request(
    command: Command,
    arguments: Sequence[Argument],
    raw_options: Mapping[str, object],
    *,
    margin: float | None = None,
    output: str | Path | None = None,
    quants: str | Sequence[str] = (),
    imatrix: str | Path | None = None,
) -> Request:
    """Return a validated `Request`, raising for a mistake before any scoring starts.

    Parses `raw_options`, reads a --system file into its text and, for a sweep, parses `quants` into
    recipes.
    """
    options = validate_options(raw_options)
    for argument in arguments:
        if not isinstance(argument, str | PathLike):
            raise UsageError(f"Pass each model or results file as a path, not as {argument!r}.")
    if margin is not None and not (isinstance(margin, Real) and 0 < margin < math.inf):
        raise UsageError(f"--margin must be a number of points above 0, not {margin!r}.")
    _validate_option_combination(command, options)

    system_argument = options.get("system")
    warnings: list[str] = []
    if system_argument is not None:
        options["system"], warnings = read_system_prompt(system_argument)

    imatrix_path = None if imatrix is None else parse_user_path(imatrix)
    recipes = _parse_quants(quants, imatrix_path) if command == "sweep" else ()
    return Request(
        command=command,
        arguments=tuple(arguments),
        options=options,
        system_argument=system_argument,
        margin=margin,
        output_path=None if output is None else parse_user_path(output),
        recipes=recipes,
        imatrix_path=imatrix_path,
        warnings=tuple(warnings),
    )


def _validate_option_combination(command: Command, options: Options) -> None:
    """Raise UsageError for an option that would have no effect.

    These are --max-kl or --fit without a comparison, a text option without a text, and
    --predictions without tasks.
    """
    can_compare = command not in ("run", "submit")
    for name in ("max_kl", "fit"):
        if name in options and not can_compare:
            raise UsageError(f"{format_flag(name)} needs a comparison. Use `compare` or `sweep`.")
    has_default_text = can_compare and "tasks" not in options
    if "text" not in options and not has_default_text:
        for name in options.keys() & TextOptions.__annotations__:
            raise UsageError(f"{format_flag(name)} needs a text. Add one, as in --text chat.")
    if "predictions" in options and is_text_only(options):
        raise UsageError("--predictions lists the answers to tasks. Add --tasks, or omit it.")


def _parse_quants(quants: str | Sequence[str], imatrix_path: Path | None) -> tuple[Recipe, ...]:
    """Return the recipes in --quants. Raise for an invalid one or a missing `imatrix_path` file."""
    from gguf_glue.models.quantize.recipes import parse_recipes  # loads llama.cpp

    recipes = parse_recipes(split_names(quants), has_imatrix=bool(imatrix_path))
    if imatrix_path and not imatrix_path.is_file():
        raise GlueError(f"--imatrix {imatrix_path} is not a file. Pass one from llama-imatrix.")
    return tuple(recipes)
