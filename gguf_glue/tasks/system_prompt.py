"""Read the value of --system."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from gguf_glue.common.paths import parse_user_path
from gguf_glue.data import limits
from gguf_glue.data.readers.decoding import decode_file
from gguf_glue.errors import UsageError


class SystemPrompt(NamedTuple):
    text: str
    notes: list[str]  # warnings; they are published, so they never quote `text`


def read_system_prompt(argument: str | Path) -> SystemPrompt:
    """Return the stripped system prompt for `argument`: literal text, "@FILE" or a Path.

    A leading "@@" escapes a literal "@". Raise UsageError if the file is missing, if literal text
    looks like a file name, or if the prompt is empty or exceeds MAX_CHARACTERS.
    """
    # Unlike Path's methods, os.path's do not raise for a name that is too long.
    if isinstance(argument, Path) or (argument.startswith("@") and not argument.startswith("@@")):
        path = parse_user_path(argument if isinstance(argument, Path) else argument[1:])
        if path.is_dir() or not os.path.exists(path):  # noqa: PTH110
            raise UsageError(
                f"--system names {path}, which is not a file. To start a text with @, write @@."
            )
        decoded = decode_file(path)
        text = decoded.text
        notes = decoded.notes
    elif os.path.isfile(argument) or re.fullmatch(r"\S+\.(txt|md)", argument):  # noqa: PTH113
        raise UsageError(
            f"--system takes a text, and {argument} looks like a file. Write --system @{argument}"
        )
    else:
        text = os.fsencode(argument.removeprefix("@")).decode(errors="replace")
        notes = []
    text = text.strip()
    if not text:
        raise UsageError("--system is empty. Give a text or @FILE, or omit the option.")
    if len(text) > limits.MAX_CHARACTERS:
        raise UsageError(
            f"--system has more than {limits.MAX_CHARACTERS:,} characters. Shorten it."
        )
    return SystemPrompt(text, notes)
