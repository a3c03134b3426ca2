"""The `Executor` protocol, and the protocols for what an executor needs of a model.

`models/` implements the model protocols, so that `engine/` does not have to import it.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from gguf_glue.engine.evaluate import Job
from gguf_glue.engine.llama.devices import BuildInfo
from gguf_glue.engine.offload.planner import Gpu
from gguf_glue.engine.worker_process import Worker
from gguf_glue.records import BlockResult

T = TypeVar("T")

# An amount of completed work for the progress bar, or a finished block's key and result.
JobEvent = float | tuple[str, BlockResult]


class FetchedModel(Protocol):
    """A model file on the machine that runs a task."""

    @property
    def path(self) -> Path:
        """The path of the first shard."""

    def require_unchanged(self) -> None:
        """Raise ModelError if the file was modified or deleted after it was fetched."""


class ModelFetcher(Protocol):
    """A picklable reference to a model, with which another machine can get the same file."""

    def fetch(self, worker: Worker, *, keep_models: bool) -> AbstractContextManager[FetchedModel]:
        """Return a context manager that provides the model's file on the current machine.

        `worker` runs any llama.cpp calls. Unless `keep_models`, a new copy is deleted on exit.
        """


class ModelHandle(Protocol):
    """A model whose file is on the driver, which is the machine that runs the command."""

    @property
    def path(self) -> Path:
        """The path of the first shard on the driver."""

    @property
    def locator(self) -> ModelFetcher:
        """The reference to send to another machine."""


class Executor(Protocol):
    """Runs the engine calls that use a compute device, always in a worker process."""

    threads: int  # the number of CPU threads for one model
    max_parallel_models: int  # how many threads may run `call` or `evaluate` concurrently

    @property
    def build_info(self) -> BuildInfo:
        """The llama.cpp build that runs the calls. Raises if a cluster's nodes are not alike."""

    def list_gpus(self) -> list[Gpu]:
        """Return the GPUs, with their free memory, that an offload plan may use."""

    def require_visible(self, paths: Sequence[Path]) -> None:
        """Raise if any of the driver's files at `paths` is missing on a machine that runs calls."""

    def reserve(self, owner: object) -> None:
        """Reserve the devices for `owner`, unloading any other owner's model. None releases them.

        Every offload plan assumes that no other model is loaded.
        """

    def call(
        self, model: ModelHandle, gpu_count: int, function: Callable[..., T], *arguments: Any
    ) -> T:
        """Return `function(*arguments)`, run on a machine with `model` and `gpu_count` GPUs.

        The first argument must be the `ModelFile` of `model`, or a `Job` for it. Its path is
        replaced if that machine has its own copy.
        """

    def evaluate(self, model: ModelHandle, job: Job) -> Generator[JobEvent]:
        """Score `job` with `model`, yielding progress floats and a (key, BlockResult) per block."""

    def close(self) -> None:
        """Stop the worker processes, and disconnect from any cluster."""
