"""Each option's type, help text and parser, declared once for the Python API and the CLI."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_type_hints

from annotated_types import Ge, Gt, Lt, MinLen
from typing_extensions import TypedDict

from gguf_glue import defaults
from gguf_glue.common.paths import parse_user_path
from gguf_glue.errors import UsageError, build_unknown_name_error

_SIZE_PATTERN = re.compile(r"(\d+\.?\d*) *([MGT])(I?B)?")
_BYTES_PER_UNIT = {"M": 2**20, "G": 2**30, "T": 2**40}

NonNegativeInt = Annotated[int, Ge(0)]
PositiveInt = Annotated[int, Gt(0)]
AnswerFormat = Literal["number", "text", "json"]
NamesOrPaths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Flag:
    """An option's entry in `--help`, and the parser for a value that is passed as a string."""

    metavar: str
    help: str
    default: object = None  # only displayed; the code that reads the option applies the default
    parse: Callable[[str], object] | None = None


def _parse_size(text: str, flag: str = "--max-vram") -> int:
    """Return the bytes in a size such as "12G", where M, G and T are powers of 1024.

    Without a unit, raises a UsageError that names `flag`.
    """
    match = _SIZE_PATTERN.fullmatch(text.strip().upper())
    if not match:
        raise UsageError(f"{flag} must be a size with its unit such as 12G, not {text!r}.")
    return round(float(match[1]) * _BYTES_PER_UNIT[match[2]])


def _parse_fit(text: str) -> str | int:
    """Return "auto", or the bytes in a size."""
    return "auto" if text.lower() == "auto" else _parse_size(text, "--fit")


def _parse_wordings(text: str) -> str | int:
    """Return the integer 1 for "1", and any other value in lower case."""
    return 1 if text == "1" else text.lower()


_TASKS_HELP = "Tasks, suites, task files or labelled data files; see `gguf-glue tasks`."
_ANSWERS_HELP = "For your data: let the model write freely, and check its reply in this way."
_MAX_TOKENS_HELP = "Cut off a freely written reply after N tokens."
_LABEL_HELP = "The column of your data that holds the right answers, by name or number."
_COLUMNS_HELP = "The columns of your data to show the model."
_DATA_HELP = "Read the data from a hub snapshot or the original downloads."
_LIMIT_HELP = "Ask a random sample of about N examples per split."
_LIMIT_DEFAULT = "all for run and submit; a comparison stops once its verdict is settled"
_TEXT_HELP = "Measure KL on chat, wikitext, a text file, or a JSONL file of messages."
_TEXT_DEFAULT = "chat, in a comparison with no --tasks"
_TEXT_TOKENS_HELP = "Score a random sample of about N tokens of each text."
_TEXT_CONTEXT_HELP = "Cut plain text into chunks of N tokens, and score the second half of each."
_MAX_KL_HELP = "The largest mean KL that you would accept. It gives each text a verdict."
_WORDINGS_HELP = "Ask in many wordings, or in the template's first alone."
_PROMPT_HELP = "Template: default, lm-eval, partial-input, t5, or one in your task file."
_METHOD_HELP = "Pick labels by log-probability, or generate them under a grammar."
_REASONING_HELP = "Let the model write up to N tokens before it answers. Implies --method generate."
_GPU_LAYERS_HELP = "Layers on the GPU; 0 uses none."
_FIT_HELP = "Pick the best file that fits this much GPU memory in everyday use, such as 12G."
_CONTEXT_HELP = "The context that you would use, in tokens, for the memory that a file needs."
_RAY_HELP = (
    "Score the files in parallel, on a Ray cluster or on all of this machine's GPUs or cores."
)
_MAX_VRAM_HELP = "Use at most this much GPU memory, such as 12G."


class PromptOptions(TypedDict, total=False):
    prompt: Annotated[str, Flag("NAME", _PROMPT_HELP)]
    wordings: Annotated[Literal["all", 1], Flag("all|1", _WORDINGS_HELP, "all", _parse_wordings)]
    shots: Annotated[NonNegativeInt, Flag("K", "Worked examples in the prompt.", "all")]
    method: Annotated[str, Flag("logits|generate", _METHOD_HELP, defaults.METHOD, str.lower)]
    depth: Annotated[
        NonNegativeInt, Flag("N", "Put N tokens of unrelated text before each example.")
    ]
    reasoning_tokens: Annotated[NonNegativeInt, Flag("N", _REASONING_HELP)]
    system: Annotated[str | Path, Flag("TEXT|@FILE", "A system prompt, for tasks and chat.")]
    max_tokens: Annotated[PositiveInt, Flag("N", _MAX_TOKENS_HELP, defaults.MAX_TOKENS)]


class TableOptions(TypedDict, total=False):
    answers: Annotated[AnswerFormat, Flag("number|text|json", _ANSWERS_HELP, parse=str.lower)]
    label: Annotated[str | int, Flag("COLUMN", _LABEL_HELP, "'label', or the only one that can be")]
    columns: Annotated[str | Sequence[str], Flag("A,B", _COLUMNS_HELP, "those that hold text")]


class DataOptions(TypedDict, total=False):
    tasks: Annotated[Any, Flag("A,B", _TASKS_HELP, defaults.SUITE)]  # or in-memory tables
    data: Annotated[Path | str, Flag("DIR", _DATA_HELP, parse=parse_user_path)]
    limit: Annotated[
        PositiveInt | Literal["all"], Flag("N|all", _LIMIT_HELP, _LIMIT_DEFAULT, str.lower)
    ]
    seed: Annotated[int, Flag("S", "Seed of that sample, and of the wordings.", 0)]


class EvalOptions(DataOptions, TableOptions, PromptOptions):
    """The options that determine the task examples and their prompts."""


class TextOptions(TypedDict, total=False):
    text: Annotated[NamesOrPaths, Flag("A,B", _TEXT_HELP, _TEXT_DEFAULT)]
    text_tokens: Annotated[
        PositiveInt | Literal["all"],
        Flag("N|all", _TEXT_TOKENS_HELP, defaults.TEXT_TOKENS, str.lower),
    ]
    text_context: Annotated[int, Ge(4), Flag("N", _TEXT_CONTEXT_HELP, defaults.TEXT_CONTEXT)]
    max_kl: Annotated[float, Gt(0), Lt(math.inf), Flag("X", _MAX_KL_HELP)]


class MachineOptions(TypedDict, total=False):
    gpu_layers: Annotated[
        NonNegativeInt | Literal["all", "auto"],
        Flag("auto|all|N", _GPU_LAYERS_HELP, "auto, as many as fit", str.lower),
    ]
    max_vram: Annotated[PositiveInt, Flag("SIZE", _MAX_VRAM_HELP, parse=_parse_size)]
    threads: Annotated[PositiveInt, Flag("N", "CPU threads.", "physical cores")]
    ray: Annotated[str, MinLen(1), Flag("ADDRESS|local", _RAY_HELP)]


class FitOptions(TypedDict, total=False):
    fit: Annotated[PositiveInt | Literal["auto"], Flag("SIZE|auto", _FIT_HELP, parse=_parse_fit)]
    context: Annotated[PositiveInt, Lt(10**8), Flag("N", _CONTEXT_HELP, defaults.CONTEXT_TOKENS)]


class Options(EvalOptions, TextOptions, FitOptions, MachineOptions, total=False):
    out: Annotated[
        Path | str,
        Flag("DIR", "Where results files go.", defaults.OUTPUT_DIRECTORY, parse_user_path),
    ]
    predictions: Annotated[
        Path | str, Flag("FILE", "Also write one JSON line per example.", parse=parse_user_path)
    ]
    keep: bool
    progress: bool


# The options that the CLI generates from their declarations, by Python name.
FLAGS: dict[str, Flag] = {
    name: hint.__metadata__[-1]
    for name, hint in get_type_hints(Options, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}


def validate_options(raw_options: Mapping[str, object]) -> Options:
    """Return `raw_options` parsed and type-checked, without those whose value is None.

    `reasoning_tokens` makes `method` default to "generate". Raises UsageError for an unknown option
    or an invalid value.
    """
    from pydantic import ValidationError  # slow to import, and `--help` does not need it

    for name in raw_options.keys() - Options.__annotations__.keys():
        raise build_unknown_name_error("option", name, Options.__annotations__)
    parsed = {
        name: _parse_value(name, value) for name, value in raw_options.items() if value is not None
    }
    try:
        options = cast(Options, _create_validator().validate_python(parsed))
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        expected = " or ".join(
            detail["msg"].removeprefix("Input should be ").partition(",")[0]
            for detail in error.errors()
            if detail["loc"][0] == name
        )
        raise UsageError(
            f"{format_flag(name)} must be {expected}, not {raw_options[name]!r}."
        ) from None
    if options.get("reasoning_tokens"):
        options.setdefault("method", "generate")
    return options


def _parse_value(name: str, value: object) -> object:
    """Return `value` after the option's parser, if it has one and `value` is a string or path."""
    parse = FLAGS[name].parse if name in FLAGS else None
    return parse(str(value)) if parse and isinstance(value, str | Path) else value


@cache
def _create_validator() -> Any:
    """Return a pydantic TypeAdapter for `Options`."""
    from pydantic import TypeAdapter

    return TypeAdapter(Options)


def is_text_required(options: Mapping[str, object]) -> bool:
    """Return whether --text or --max-kl is set, which makes an unscorable text an error."""
    return "text" in options or "max_kl" in options


def is_text_only(options: Mapping[str, object]) -> bool:
    """Return whether the options select texts and no tasks."""
    return "text" in options and "tasks" not in options


def format_flag(option_name: str) -> str:
    """Return an option's command-line spelling: "--max-kl" for "max_kl"."""
    return "--" + option_name.replace("_", "-")


def split_names(value: str | Iterable[str]) -> list[str]:
    """Return the non-empty names in a comma-separated string, or in several such strings."""
    joined = value if isinstance(value, str) else ",".join(value)
    return [name.strip() for name in joined.split(",") if name.strip()]
