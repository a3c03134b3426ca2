"""The --out directory: its locks, model files and disk space. Concurrent runs may share it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from gguf_glue.common.digests import compute_digest
from gguf_glue.common.formatting import format_bytes
from gguf_glue.common.progress import Progress
from gguf_glue.errors import GlueError

_KEY_LENGTH = 16  # hex digits in the name of a lock file or a scratch directory


@dataclass(frozen=True)
class Workspace:
    """An output directory, and the policy for the models that are downloaded or generated."""

    directory: Path
    keep_models: bool = True  # False under --no-keep: each model is deleted once it is scored
    progress: Progress = field(default_factory=Progress)

    @property
    def models_directory(self) -> Path:
        """The directory for generated models that are kept."""
        return self.directory / "models"

    @property
    def _scratch_root(self) -> Path:
        """The parent of every model's scratch directory."""
        return self.directory / "scratch"

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold an exclusive inter-process lock on `name`, waiting for it if necessary.

        The operating system releases the lock if this process dies.
        """
        locks_directory = self.directory / ".locks"
        locks_directory.mkdir(parents=True, exist_ok=True)
        lock_path = locks_directory / compute_digest(name)[:_KEY_LENGTH]
        file_lock = FileLock(lock_path, thread_local=False)
        try:
            file_lock.acquire(blocking=False)
        except Timeout:
            self.progress.log_info(f"Waiting for another run that is working on {name}")
            file_lock.acquire()
        try:
            yield
        finally:
            file_lock.release()

    @contextmanager
    def lock_scratch_directory(self, model_digest: str) -> Iterator[Path]:
        """Lock and yield the directory for the temporary files of the model with `model_digest`.

        It remains until `delete_scratch_directory`, so that an interrupted command can resume.
        """
        directory = self._get_scratch_directory(model_digest)
        with self.lock(f"scratch/{directory.name}"):
            yield directory

    def delete_scratch_directory(self, model_digest: str) -> None:
        """Delete the temporary files of the model with `model_digest`, if there are any."""
        shutil.rmtree(self._get_scratch_directory(model_digest), ignore_errors=True)

    def log_planned_files(
        self, action: str, directory: Path, bytes_by_name: dict[str, int]
    ) -> None:
        """Log the files that are about to be written. `action` is a word such as "Downloading"."""
        total_size = format_bytes(sum(bytes_by_name.values()))
        deletion_note = "" if self.keep_models else ", deleting each once it is scored"
        lines = [f"{action} {total_size} to {directory}{deletion_note}:"]
        lines += [f"  {format_bytes(size):>10}  {name}" for name, size in bytes_by_name.items()]
        self.progress.log_info("\n".join(lines))

    def require_disk_space(
        self,
        description: str,
        permanent_directory: Path,
        file_sizes: list[int],
        hint: str,
        max_concurrent_files: int = 1,
    ) -> Path:
        """Create and return the directory for new model files. Raise if its disk is too full.

        Kept files all go to `permanent_directory`. Under --no-keep they go to scratch space, which
        must hold the `max_concurrent_files` largest. The error starts with `description`, such as
        "The downloads", and suggests `hint`.
        """
        directory = permanent_directory if self.keep_models else self._scratch_root
        directory.mkdir(parents=True, exist_ok=True)
        free_bytes = shutil.disk_usage(directory).free
        if self.keep_models:
            required_bytes = sum(file_sizes)
            hint += ", or pass --no-keep to delete each once it is scored"
        else:
            required_bytes = sum(sorted(file_sizes)[-max_concurrent_files:])
            # The files that an interrupted run left are about to be scored and deleted.
            free_bytes += sum(path.stat().st_size for path in directory.rglob("*.gguf"))
        if required_bytes > free_bytes:
            raise GlueError(
                f"{description} need {format_bytes(required_bytes)} in {directory}, and "
                f"{format_bytes(free_bytes)} is free. {hint}."
            )
        return directory

    def _get_scratch_directory(self, model_digest: str) -> Path:
        """Return the path of a model's scratch directory, without creating it."""
        return self._scratch_root / model_digest[:_KEY_LENGTH]
