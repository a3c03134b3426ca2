"""The rule for overwriting: replace a file only if gguf-glue wrote it and it is unmodified.

Each output ends in a checksum of its content, so the rule holds wherever the file is copied.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from gguf_glue.common.atomic_write import is_stream, reserve_temporary_path, write_atomically
from gguf_glue.errors import GlueError, UsageError

CHECKSUM_DIGITS = 12
_READ_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class OutputFile:
    """A path that the user chose for an output."""

    path: Path
    description: str  # for messages, such as "report"
    # Returns the file's last bytes for a hex checksum: of fixed length, and ending in a newline.
    # None for a file that is meant to be edited, which is never replaced.
    format_trailer: Callable[[str], bytes] | None = None

    def require_writable(self) -> None:
        """Raise unless the file can be created or replaced. Call this before any long work.

        A pipe or a device always passes. Otherwise, a probe file is created and deleted in the
        nearest existing parent directory, and `is_replaceable` must be true.
        """
        if self.path.is_dir():
            raise UsageError(f"{self.path} is a folder. Pass the path of a file.")
        if is_stream(self.path):
            return
        try:
            # Probe the nearest existing directory, so that a failed command creates none.
            directory = next(parent for parent in self.path.resolve().parents if parent.exists())
            with reserve_temporary_path(directory) as probe_path:
                probe_path.touch()
            if self.is_replaceable():
                return
        except OSError as error:
            raise self._build_write_error(error) from error

        if not os.access(self.path, os.W_OK):
            reason = "is read-only"
        elif self.format_trailer:
            reason = f"was edited or is not a {self.description}"
        else:
            reason = "already exists"
        raise UsageError(
            f"Refusing to overwrite {self.path}, which {reason}. "
            "Choose another path, or delete that file."
        )

    def is_replaceable(self) -> bool:
        """Return whether the path is unused, or a writable file that is empty or unmodified.

        Unmodified means that its trailer holds the checksum of its content. If `format_trailer` is
        None, no existing file is replaceable.
        """
        if not self.path.exists():
            return True
        if not (self.format_trailer and self.path.is_file() and os.access(self.path, os.W_OK)):
            return False
        file_bytes = self.path.stat().st_size
        if file_bytes == 0:
            return True
        remaining_bytes = file_bytes - len(self.format_trailer("0" * CHECKSUM_DIGITS))
        sha256 = hashlib.sha256()
        with self.path.open("rb") as file:
            # Check the last byte first, to avoid hashing a model that was named by mistake.
            file.seek(-1, os.SEEK_END)
            if remaining_bytes < 0 or file.read() != b"\n":
                return False
            file.seek(0)
            while chunk := file.read(min(remaining_bytes, _READ_CHUNK_BYTES)):
                sha256.update(chunk)
                remaining_bytes -= len(chunk)
            return file.read() == self.format_trailer(sha256.hexdigest()[:CHECKSUM_DIGITS])

    def write(self, chunks: Iterable[bytes]) -> None:
        """Write `chunks` and any checksum trailer: atomically, unless the path is a pipe or device.

        Raise `GlueError` if `require_writable` or the write fails. `BrokenPipeError` propagates.
        """
        self.require_writable()  # again, because the file may have been edited during the run
        sha256 = hashlib.sha256()
        try:
            with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
                for chunk in chunks:
                    sha256.update(chunk)
                    file.write(chunk)
                if self.format_trailer:
                    file.write(self.format_trailer(sha256.hexdigest()[:CHECKSUM_DIGITS]))
        except BrokenPipeError:
            raise  # the reader closed the pipe, which the CLI does not report
        except OSError as error:
            raise self._build_write_error(error) from error

    def _build_write_error(self, error: OSError) -> GlueError:
        return GlueError(
            f"Could not write {self.path} ({error.strerror}). "
            "Check the folder, its permissions and the free disk space."
        )
