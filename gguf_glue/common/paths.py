"""Parse the paths that users pass, and derive file names from arbitrary names."""

import errno
import os
import re
from pathlib import Path

from gguf_glue.errors import UsageError

_NAME_SUFFIX = re.compile(r"@name=([^@]*)")


def parse_user_path(argument: str | Path) -> Path:
    """Return `argument` with ~ expanded. Raise if it is empty, invalid or a symlink loop."""
    if argument == "":  # Path("") would be the current directory
        raise UsageError("An argument is empty, as an unset shell variable would be. Pass a path.")
    # Unlike Path.expanduser, this accepts a file whose name starts with a tilde.
    path = Path(os.path.expanduser(argument))  # noqa: PTH111
    try:
        path.stat()
    except ValueError:
        raise UsageError(f"{argument!r} is not a valid path. Check its characters.") from None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise UsageError(f"{path} is a symbolic link to itself. Pass a real path.") from None
    return path


def decode_file_name(file_name: str) -> str:
    """Return `file_name` with bytes that are not UTF-8 replaced, so it can be saved and printed."""
    return os.fsencode(file_name).decode(errors="replace")


def sanitize_file_name(model_name: str) -> str:
    """Return `model_name` as a file name: "/" and ":" become "-", and " (word)" becomes "-word"."""
    without_parentheses = re.sub(r" \((\w+)\)", r"-\1", model_name)
    return without_parentheses.translate(str.maketrans("/:", "--"))


def split_name_suffix(argument: str | Path) -> tuple[str | Path, str | None]:
    """Return `argument` without "@name=NAME", and NAME or None. An existing path is not split.

    Raise `UsageError` if NAME is empty, or if `parse_user_path` rejects `argument`.
    """
    match = _NAME_SUFFIX.search(str(argument))
    if parse_user_path(argument).exists() or not match:
        return argument, None
    name = match[1].strip()
    if not name:
        raise UsageError(f"@name= is empty in {argument}. Add a name, as in @name=last-week.")
    location = str(argument).replace(match[0], "", 1)
    return type(argument)(location), decode_file_name(name)
