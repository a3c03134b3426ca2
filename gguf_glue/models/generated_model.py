"""Model files that gguf-glue generates. They are reused by hash and never overwrite a file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gguf_glue.common.atomic_write import reserve_temporary_path, write_atomically
from gguf_glue.common.file_hashes import hash_file
from gguf_glue.errors import ModelError
from gguf_glue.models.source import ModelSource
from gguf_glue.models.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class GeneratedModel(ModelSource):
    """A model that is quantized or converted on demand. Its `path` is only a file name."""

    is_local = False

    recipe_digest: str  # a digest of everything that determines the file's content
    log_prefix: str = "Quantizing"  # logged before the file name when generation starts
    write_file: Callable[[Path], None]  # generates the file at the given path

    @contextmanager
    def fetch(self, workspace: Workspace) -> Iterator[ModelSource]:
        """Yield the generated file as a local model, writing it first if it does not exist.

        The file is in the models directory or, under --no-keep, in a scratch directory that is
        locked until the context exits. It is then not deleted until `discard` is called.
        """
        if workspace.keep_models:
            with workspace.lock(self.path.name):
                local_model = self._ensure_file(workspace.models_directory, workspace)
            yield local_model
        else:
            with workspace.lock_scratch_directory(self.recipe_digest) as scratch_directory:
                yield self._ensure_file(scratch_directory, workspace)

    def discard(self, workspace: Workspace) -> None:
        """Delete the file if it was generated under --no-keep."""
        workspace.delete_scratch_directory(self.recipe_digest)

    def find_existing(self, directory: Path, sha256: str) -> ModelSource | None:
        """Return this model's file in `directory` as a local model, if its hash is `sha256`.

        The subdirectory named `sha256[:8]` is also checked. None if no file matches, or `sha256` is
        "".
        """
        for path in self._list_output_paths(directory, sha256):
            if sha256 and path.is_file() and hash_file(path) == sha256:
                return self.to_local_source(path, sha256)
        return None

    def _list_output_paths(self, directory: Path, sha256: str) -> tuple[Path, Path]:
        """Return the preferred path in `directory`, and a fallback in subdirectory `sha256[:8]`."""
        return directory / self.path, directory / sha256[:8] / self.path

    def _ensure_file(self, directory: Path, workspace: Workspace) -> ModelSource:
        """Return the file in `directory` with the recipe's recorded hash, or else generate it.

        Generating records the new hash in `workspace`. No file is overwritten: raises ModelError if
        both output paths exist with other content.
        """
        recorded_sha256 = read_recorded_sha256(self.recipe_digest, workspace)
        if existing_model := self.find_existing(directory, recorded_sha256):
            return existing_model
        workspace.progress.log_info(f"{self.log_prefix} {self.path}")
        with reserve_temporary_path(directory, self.recipe_digest[:16]) as temporary_path:
            self.write_file(temporary_path)
            sha256 = hash_file(temporary_path)
            _record_sha256(self.recipe_digest, sha256, workspace)
            # Another llama.cpp build has another recipe digest, but may have written equal bytes.
            if existing_model := self.find_existing(directory, sha256):
                return existing_model
            for path in self._list_output_paths(directory, sha256):
                if not os.path.lexists(path):
                    path.parent.mkdir(exist_ok=True)
                    return self.to_local_source(temporary_path.rename(path), sha256)
        raise ModelError(
            f"{path} already exists with other content, and is not overwritten. Move it or use "
            "another --out."
        )


def read_recorded_sha256(recipe_digest: str, workspace: Workspace) -> str:
    """Return the hash of the file that `recipe_digest` last produced, or "" if there is none.

    With this hash, saved results can be found without generating the file again.
    """
    with suppress(OSError):
        return _get_hash_record_path(recipe_digest, workspace).read_text(errors="replace")
    return ""


def _record_sha256(recipe_digest: str, sha256: str, workspace: Workspace) -> None:
    """Save `sha256` as the hash of the file that `recipe_digest` produces."""
    with write_atomically(_get_hash_record_path(recipe_digest, workspace)) as record_path:
        record_path.write_text(sha256)


def _get_hash_record_path(recipe_digest: str, workspace: Workspace) -> Path:
    """Return the path of the text file that stores the hash of `recipe_digest`'s output."""
    return workspace.directory / ".made" / recipe_digest[:32]
