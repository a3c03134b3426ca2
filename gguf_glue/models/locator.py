"""Fetch a model on a Ray node: from a shared path, from the hub, or by quantizing it there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from gguf_glue.engine.worker_process import Worker
from gguf_glue.errors import ModelError
from gguf_glue.models.generated_model import GeneratedModel
from gguf_glue.models.gguf.hashing import ModelWatcher
from gguf_glue.models.hub import HubModel
from gguf_glue.models.source import ModelOrigin, ModelSource, QuantizationOrigin
from gguf_glue.models.workspace import Workspace


@dataclass(frozen=True)
class ModelLocator:
    """A picklable reference to a model. It satisfies the executors' `ModelFetcher` protocol."""

    path: Path  # absolute, on the driver
    sha256: str
    origin: ModelOrigin

    @contextmanager
    def fetch(self, worker: Worker, *, keep_models: bool) -> Iterator[ModelWatcher]:
        """Yield a watcher for a file on this node whose hash is `sha256`.

        That is the file at `path` if it matches. Otherwise it is a copy in the node's cache, which
        is downloaded or quantized by `worker`, and deleted afterwards unless `keep_models`. Raises
        ModelError if a copy is needed but there is no `origin`, or if the copy has another hash.
        """
        if _has_sha256(self.path, self.sha256):
            yield ModelWatcher(self.path, self.sha256)
            return
        workspace = Workspace(user_cache_path("gguf-glue") / "node", keep_models)
        source = self._create_origin_source(worker, keep_models)
        with source.fetch(workspace) as node_copy:
            try:
                if not _has_sha256(node_copy.path, self.sha256):
                    raise ModelError(
                        f"The hash of a node's copy of {self.path.name} differs from this "
                        f"machine's. Put {self.path.parent} on a file system that the nodes share."
                    )
                yield ModelWatcher(node_copy.path, self.sha256)
            finally:
                source.discard(workspace)

    def _create_origin_source(self, worker: Worker, keep_models: bool) -> ModelSource:
        """Return a source that downloads or quantizes the model. Raise if it has no `origin`."""
        file_name = self.path.name
        origin = self.origin
        if not origin:
            raise ModelError(
                f"On a node, {self.path} is missing or has another hash. Put the same file at that "
                "path on every node."
            )
        if not isinstance(origin, QuantizationOrigin):
            return HubModel(Path(file_name), file_name, files=origin)

        def write_quantized_file(output_path: Path) -> None:
            """Fetch the full-precision model on this node, and quantize it to `output_path`."""
            with origin.source.fetch(worker, keep_models=keep_models) as source_file:
                input_path = source_file.path
                worker.call(
                    input_path, origin.quantizer.write_file, input_path, origin.recipe, output_path
                )

        return GeneratedModel(
            Path(file_name), file_name, recipe_digest=self.sha256, write_file=write_quantized_file
        )


def _has_sha256(path: Path, sha256: str) -> bool:
    """Return whether the model at `path` is readable and its hash is `sha256`."""
    try:
        return ModelWatcher(path).sha256 == sha256
    except (OSError, ModelError):
        return False
