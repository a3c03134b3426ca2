"""Hash a model across its shards, and detect changes to its files during a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gguf_glue.common.digests import compute_digest
from gguf_glue.common.file_hashes import get_stat_fingerprint, hash_file
from gguf_glue.errors import GlueError, ModelError
from gguf_glue.models.gguf.file_names import list_shard_paths


def combine_shard_hashes(shard_hashes: list[str]) -> str:
    """Return a model's hash: a digest of `shard_hashes` or, for a single shard, its own hash.

    An unknown hash is "". If any shard's hash is unknown, so is the model's.
    """
    if not all(shard_hashes):
        return ""
    return compute_digest(shard_hashes) if len(shard_hashes) > 1 else shard_hashes[0]


class ModelWatcher:
    """Holds a local model's hash, and checks that its files still match it."""

    def __init__(self, path: Path, known_sha256: str = "") -> None:
        """Start watching the model at `path`. It is hashed now unless `known_sha256` is set."""
        self.path = path
        self._shard_paths = list_shard_paths(path)
        self._stat_fingerprints = self._read_stat_fingerprints()
        self.sha256 = known_sha256 or self._hash_shards()

    def require_unchanged(self) -> None:
        """Raise ModelError if a shard is missing or the content no longer matches `sha256`.

        The shards are hashed again only if a stat fingerprint has changed since the last check.
        """
        stat_fingerprints = self._read_stat_fingerprints()
        if stat_fingerprints == self._stat_fingerprints:
            return
        # `chmod` and `touch` also change a stat fingerprint, so only the hash is conclusive.
        if self._hash_shards() != self.sha256:
            raise ModelError(f"{self._shard_paths[0]} changed during the run. Repeat the command.")
        self._stat_fingerprints = stat_fingerprints

    @contextmanager
    def guard_against_changes(self) -> Iterator[None]:
        """Call `require_unchanged` before and after the `with` block.

        It is also called if the block raises GlueError or OSError, because a changed file may be
        the root cause.
        """
        self.require_unchanged()
        try:
            yield
        except (GlueError, OSError):
            self.require_unchanged()
            raise
        self.require_unchanged()

    def _hash_shards(self) -> str:
        """Return the hash of the model's current content."""
        return combine_shard_hashes([hash_file(path) for path in self._shard_paths])

    def _read_stat_fingerprints(self) -> list[str]:
        """Return each shard's stat fingerprint. Raise ModelError if a shard is missing."""
        try:
            return [get_stat_fingerprint(path) for path in self._shard_paths]
        except FileNotFoundError as error:
            raise ModelError(
                f"{error.filename} was deleted or moved during the run. Restore it and repeat the "
                "command; saved work is kept."
            ) from error
