"""Format single values for messages and reports."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gguf_glue.records import ModelMetadata, Settings

_ALLOWED_NON_PRINTABLE = "\n\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


def format_bytes(byte_count: int) -> str:
    """Return a size in MiB or GiB. Units are binary, as GPUs count their memory."""
    if byte_count >= 2**30:
        return f"{byte_count / 2**30:.2f} GiB"
    return f"{byte_count / 2**20:.1f} MiB"


def format_score(score: float) -> str:
    """Return a score with one decimal, and never as "-0.0"."""
    return f"{score:z.1f}"


def format_delta(delta: float) -> str:
    """Return a difference with its sign and one decimal."""
    return f"{delta:+z.1f}"


def format_interval(bounds: tuple[float, float]) -> str:
    """Return "[low, high]". A bound near 0 gets two decimals, as its sign can decide a verdict."""
    low, high = (f"{bound:+.2f}" if abs(bound) < 0.05 else format_delta(bound) for bound in bounds)
    return f"[{low}, {high}]"


def describe_placement(settings: "Settings", model: "ModelMetadata") -> str:
    """Return where a model runs: the CPU and its threads, or the GPUs and their layers."""
    if not settings.gpu_layers:
        return f"the CPU, {settings.threads} thread{'s' if settings.threads > 1 else ''}"
    offloaded = "all" if settings.gpu_layers == model.layers else f"{settings.gpu_layers} of"
    return f"{join_with_and(list(settings.devices))}, {offloaded} {model.layers} layers"


def join_with_and(names: list[str]) -> str:
    """Return "a", "a and b" or "a, b and c". `names` must not be empty."""
    *leading_names, last_name = names
    return f"{', '.join(leading_names)} and {last_name}" if leading_names else last_name


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` in at most `max_length` characters, ending in "..." if it was cut."""
    return text if len(text) <= max_length else f"{text[: max_length - 3]}..."


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` with the repeats numbered: "model", "model #2".

    A number is skipped if the numbered name is itself in `names`.
    """
    names = list(names)
    reserved_names = set(names)
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        while counts[name] > 1 and f"{name} #{counts[name]}" in reserved_names:
            counts[name] += 1
        unique_names.append(f"{name} #{counts[name]}" if counts[name] > 1 else name)
    return unique_names


def sanitize_text(text: str) -> str:
    """Return `text` with non-printable characters replaced, so a terminal runs no escape sequence.

    White space becomes a space and the others "?". Newlines and zero-width (non-)joiners are kept.
    """
    if text.isprintable():
        return text
    return "".join(map(_sanitize_character, text))


def _sanitize_character(character: str) -> str:
    """Return `character` if it is printable or allowed; else " " for white space, or "?"."""
    if character.isprintable() or character in _ALLOWED_NON_PRINTABLE:
        return character
    return " " if character.isspace() else "?"
