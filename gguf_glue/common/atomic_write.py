"""Write a file atomically: readers see either the old content or all of the new."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex


@contextmanager
def reserve_temporary_path(directory: Path, tag: str | None = None) -> Iterator[Path]:
    """Create `directory` if needed, yield a hidden path in it, and delete any file there on exit.

    A fixed `tag` reuses the path, and so cleans up after a process that was killed.
    """
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f".gguf-glue.{tag or token_hex(8)}.partial"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds.

    Symlinks are followed, parent directories are created, and an existing file's permissions are
    kept. For a pipe or a device, yield `path` itself, so that write is not atomic.
    """
    if is_stream(path):
        yield path
        return
    target = path.resolve()
    with reserve_temporary_path(target.parent) as temporary_path:
        yield temporary_path
        with temporary_path.open("ab") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only now
        with suppress(OSError):  # keep the permissions of an existing file
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe or a device such as /dev/stdout, which cannot be replaced."""
    return path.is_fifo() or path.is_char_device()
