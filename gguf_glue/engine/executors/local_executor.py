"""Run the engine's calls in a worker process on this machine."""

from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gguf_glue.engine.evaluate import Job, evaluate_model, unload_model
from gguf_glue.engine.executors.base import Executor, JobEvent, ModelHandle
from gguf_glue.engine.llama import devices
from gguf_glue.engine.offload.planner import Gpu
from gguf_glue.engine.worker_process import Worker

T = TypeVar("T")


class LocalExecutor(Executor):
    """Runs one model at a time in `worker`, where it stays loaded between calls."""

    max_parallel_models = 1

    def __init__(self, worker: Worker, threads: int, use_gpus: bool) -> None:
        self.threads = threads
        self._worker = worker
        self._use_gpus = use_gpus
        self._owner: object = None  # of the model that may be loaded

    @cached_property
    def build_info(self) -> devices.BuildInfo:
        """This machine's llama.cpp build."""
        return self._worker.call("GPU detection", devices.get_build_info)

    def list_gpus(self) -> list[Gpu]:
        """Return this machine's GPUs, with their current free memory."""
        return self._worker.call("The GPU memory query", devices.list_gpus)

    def require_visible(self, paths: Sequence[Path]) -> None:
        """Do nothing: calls run on the machine where `paths` were resolved."""

    def reserve(self, owner: object) -> None:
        """Record `owner`, and unload the model of any different previous owner.

        If GPUs are in use, unloading kills the worker process, which restarts on the next call.
        """
        if self._owner and self._owner is not owner:
            if self._use_gpus and self.build_info.gpus:
                self._worker.close()  # only a process exit is sure to free all GPU memory
            else:
                self._worker.call("Unloading a model", unload_model)
        self._owner = owner

    def call(
        self, model: ModelHandle, gpu_count: int, function: Callable[..., T], *arguments: Any
    ) -> T:
        """Return `function(*arguments)`, run in the worker process.

        `gpu_count` is ignored, because no GPU is hidden from that process. `model` is used only to
        name the file in a crash error.
        """
        return self._worker.call(model.path, function, *arguments)

    def evaluate(self, model: ModelHandle, job: Job) -> Generator[JobEvent]:
        """Run `job` in the worker, yielding progress floats and (key, BlockResult) pairs."""
        return self._worker.stream(model.path, evaluate_model, job)

    def close(self) -> None:
        """Stop the worker process."""
        self._worker.close()
