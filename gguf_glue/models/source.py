"""A model's location, and the argument options that it was requested with."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from gguf_glue import defaults
from gguf_glue.common.hub_client import HubFile
from gguf_glue.models.gguf.file_names import get_model_name, list_shard_paths
from gguf_glue.models.gguf.hashing import ModelWatcher
from gguf_glue.models.workspace import Workspace
from gguf_glue.records import ModelKind, Recipe

if TYPE_CHECKING:
    from gguf_glue.models.locator import ModelLocator
    from gguf_glue.models.quantize.quantizer import Quantizer


class QuantizationOrigin(NamedTuple):
    """The inputs from which a sweep generates a quantized file."""

    source: "ModelLocator"
    quantizer: "Quantizer"
    recipe: Recipe


# How to reproduce a model: from its shards on the hub, or by quantizing. None for a user's file.
ModelOrigin = tuple[HubFile, ...] | QuantizationOrigin | None


@dataclass(frozen=True)
class ModelSource:
    """A local model. Subclasses represent one that must first be downloaded or generated."""

    is_local: ClassVar[bool] = True

    path: Path  # of the first shard
    base_name: str  # the display name, without the @kv= suffix
    kv_type: str = defaults.KV_TYPE
    known_sha256: str = field(default="", compare=False)  # "" if the file must be hashed
    bytes: int = 0  # the total size of the shards
    kind: ModelKind | None = field(default=None, compare=False)  # None until it is downloaded
    # Whether the argument was its directory, its repo or a later shard, as opposed to `path`.
    is_implicit: bool = field(default=False, compare=False)
    repo: str = field(default="", compare=False)  # set for a hub model, even if it is cached
    is_from_full_repo: bool = field(default=False, compare=False)  # the argument had no :tag
    ollama_name: str = field(default="", compare=False)
    origin: ModelOrigin = field(default=None, compare=False)

    @property
    def name(self) -> str:
        """The display name, with an @kv= suffix unless the KV cache type is the default."""
        if self.kv_type == defaults.KV_TYPE:
            return self.base_name
        return f"{self.base_name}@kv={self.kv_type}"

    @cached_property
    def watcher(self) -> ModelWatcher:
        """The watcher that detects changes to a local model's files after this first access.

        The first access hashes the files, unless `known_sha256` is set.
        """
        return ModelWatcher(self.path, self.known_sha256)

    @property
    def sha256(self) -> str:
        """The model's hash. It can be "" for a model that is not yet local."""
        return self.watcher.sha256 if self.is_local else self.known_sha256

    @property
    def locator(self) -> "ModelLocator":
        """A picklable reference with which a Ray node can fetch this model."""
        # Imported here because that module uses the subclasses of ModelSource.
        from gguf_glue.models.locator import ModelLocator

        return ModelLocator(self.path.absolute(), self.sha256, self.origin)

    @contextmanager
    def fetch(self, workspace: Workspace) -> Iterator["ModelSource"]:
        """Yield the model as a local source. Under --no-keep, subclasses yield a temporary copy."""
        yield self

    def discard(self, workspace: Workspace) -> None:
        """Delete the model's temporary copy, if this run or a killed one left any."""

    def to_local_source(self, path: Path, sha256: str = "") -> "ModelSource":
        """Return a source for the copy at `path`, with the same name, KV cache type and origin."""
        return ModelSource(
            path, self.base_name, self.kv_type, known_sha256=sha256, origin=self.origin
        )

    def is_duplicate_of(self, other: "ModelSource") -> bool:
        """Return whether this source is implicit and has the file and KV cache type of `other`.

        A shell glob lists a sharded model once per shard, and a directory can hold the reference.
        """
        return self.is_implicit and self._identity == other._identity

    @property
    def _identity(self) -> tuple[Path, str, str]:
        """The key by which duplicates are found: the resolved path, KV cache type and repo.

        The repo is "" for a local model, whose path already identifies it.
        """
        return self.path.resolve(), self.kv_type, "" if self.is_local else self.repo


def create_local_source(path: Path) -> ModelSource:
    """Return the source for the local model that has a shard at `path`. No header is read."""
    shard_paths = list_shard_paths(path)
    total_bytes = sum(shard.stat().st_size for shard in shard_paths if shard.exists())
    return ModelSource(shard_paths[0], get_model_name(path), bytes=total_bytes)
