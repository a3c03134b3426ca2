"""The resources that scoring holds: the machine, fetched model files and recorded failures."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock

from gguf_glue.errors import LoadError, ModelError, ResourceError
from gguf_glue.models import hub, ollama, resolve
from gguf_glue.models.source import ModelSource
from gguf_glue.models.workspace import Workspace
from gguf_glue.options import MachineOptions
from gguf_glue.pipeline.machine import Machine
from gguf_glue.records import Run

ResolvedInput = Run | ModelSource  # a saved run, or a model to score


class Session:
    """Owns the worker processes and the model files of one request. Close it when done."""

    def __init__(
        self, workspace: Workspace, options: MachineOptions, input_paths: Iterable[Path] = ()
    ) -> None:
        """Create the `Machine` for `options`, which under --ray connects to a cluster.

        `input_paths` are the request's results files, which must not be written to.
        """
        self.input_paths = {path.resolve() for path in input_paths}
        self.workspace = workspace
        self.machine = Machine(options, keep_models=workspace.keep_models)
        self.failures: dict[ModelSource, ModelError] = {}
        self.too_large: dict[str, int] = {}  # bytes needed by each model that --fit excluded
        self._fetch_locks: dict[ModelSource, Lock] = {}
        self._prepared_downloads: set[ModelSource] = set()
        # For each fetched model: its local copy, and the file locks that protect that copy.
        self._fetched: dict[ModelSource, tuple[ModelSource, ExitStack]] = {}

    def close(self) -> None:
        """Stop the worker processes and release all file locks."""
        self.machine.close()
        for _, file_locks in list(self._fetched.values()):
            file_locks.close()

    def resolve_models(self, argument: str | Path, *, one_base_model: bool) -> list[ModelSource]:
        """Return the models that `argument` names, the most precise first."""
        return resolve.resolve_models(
            argument, self.machine.worker, self.workspace.progress, one_base_model=one_base_model
        )

    def warn_if_gpu_unused(self) -> None:
        """Warn about a GPU that llama.cpp cannot use. Raise if --gpu-layers demands one."""
        if hint := self.machine.check_gpu_support():
            self.workspace.progress.warn(hint)

    def fetch(self, source: ModelSource) -> ModelSource:
        """Return the model as a local file, downloading or generating it on first use.

        Its file locks are held until `release` or `close`. This method is thread-safe.
        """
        with self._fetch_locks.setdefault(source, Lock()):
            if source not in self._fetched:
                self.prepare_downloads([source])
                with ExitStack() as file_locks:
                    local_source = file_locks.enter_context(source.fetch(self.workspace))
                    self._fetched[source] = local_source, file_locks.pop_all()
            local_source, _ = self._fetched[source]
            return local_source

    def release(self, source: ModelSource) -> None:
        """Unlock a model and, under --no-keep, delete it if it was downloaded or generated.

        If it failed with a ResourceError it is kept, because a retry needs the file again.
        """
        if not isinstance(self.failures.get(source), ResourceError):
            source.discard(self.workspace)
        if source in self._fetched:
            _, file_locks = self._fetched.pop(source)
            file_locks.close()

    def prepare_downloads(
        self, sources: Sequence[ModelSource], *, hold_reference: bool = False
    ) -> None:
        """Log the size of the hub models among `sources`, once each, and check the disk space.

        `hold_reference` means that under --no-keep the reference stays beside each candidate.
        """
        new_sources = [source for source in sources if source not in self._prepared_downloads]
        hub.prepare_downloads(new_sources, self.workspace, 2 if hold_reference else 1)
        self._prepared_downloads.update(sources)

    @contextmanager
    def record_failure(self, source: ModelSource, *, log: bool = False) -> Iterator[None]:
        """Return a context that suppresses a ModelError and stores it as `failures[source]`.

        With `log`, the error is also printed. An Ollama model's LoadError gains a hint.
        """
        try:
            yield
        except ModelError as error:
            if source.ollama_name and isinstance(error, LoadError):
                error = ModelError(f"{source.ollama_name}: {error} {ollama.HUB_FALLBACK_HINT}")
            self.failures[source] = error
            if log:
                self.workspace.progress.log_info(f"Left out: {error}")
