"""Run the engine's calls as Ray tasks, which Ray schedules and retries."""

from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gguf_glue.engine.evaluate import Job
from gguf_glue.engine.executors.base import Executor, JobEvent, ModelHandle
from gguf_glue.engine.executors.ray_cluster import RayCluster
from gguf_glue.engine.executors.ray_connection import (
    LOCAL_ADDRESS,
    RayConnection,
    build_node_affinity_options,
)
from gguf_glue.engine.llama.devices import BuildInfo
from gguf_glue.engine.offload.planner import Gpu
from gguf_glue.errors import GlueError, WorkerKilledError

T = TypeVar("T")

_MAX_TASK_RETRIES = 3
_MAX_LOCAL_CPU_WORKERS = 4  # under --ray local, where each holds a model in this machine's memory


class RayExecutor(Executor):
    """Runs each call as a Ray task with its own worker process. Its methods are thread-safe."""

    def __init__(
        self,
        address: str,
        local_cpu_count: int,
        threads: int | None,
        local_gpu_count: int,
        use_gpus: bool,
        keep_models: bool,
    ) -> None:
        """Connect to Ray at `address`, or for LOCAL_ADDRESS start it with the local resources.

        `threads` is per model and capped at the smallest node's CPU count. None divides each node's
        CPUs among its models. `keep_models` decides whether nodes keep the copies that they
        download or quantize. Raises GlueError if no node has a CPU.
        """
        self._connection = RayConnection(address, local_cpu_count, local_gpu_count)
        from gguf_glue.engine.executors import ray_node  # imports ray, so it must follow ray.init

        self._ray_node = ray_node
        self._keep_models = keep_models
        self._idle_gpus: list[Gpu] = []  # set by `build_info`
        self._cluster = RayCluster(self._connection, use_gpus)
        nodes = self._cluster.nodes
        if not nodes:
            self.close()
            raise GlueError(f"No node at {address} has a CPU resource. Start one with `ray start`.")

        if self._cluster.has_gpus:
            default_threads = min(node.cpu_count // node.gpu_count for node in nodes)
        else:
            is_local = address == LOCAL_ADDRESS
            models_per_node = min(local_cpu_count, _MAX_LOCAL_CPU_WORKERS) if is_local else 1
            default_threads = min(node.cpu_count // models_per_node for node in nodes)
        min_cpu_count = min(node.cpu_count for node in nodes)
        self.threads = min(threads or max(default_threads, 1), min_cpu_count)
        self.max_parallel_models = sum(
            node.gpu_count if self._cluster.has_gpus else node.cpu_count // self.threads
            for node in nodes
        )

    @cached_property
    def build_info(self) -> BuildInfo:
        """The llama.cpp build of the nodes. Raises if their code, builds or GPUs differ.

        The first access also records the free GPU memory that `list_gpus` returns.
        """
        self._cluster.require_same_code()
        build = self._cluster.query_build_info()
        if self._cluster.has_gpus:
            # This precedes every job, so none of this run's models occupies GPU memory yet.
            self._idle_gpus = self._cluster.query_smallest_gpu_set()
        return build

    def list_gpus(self) -> list[Gpu]:
        """Return the smallest node's GPUs, with the memory that was free before the first job.

        The list is empty until `build_info` has been read.
        """
        return self._idle_gpus

    def require_visible(self, paths: Sequence[Path]) -> None:
        """Raise if any node lacks a file at one of `paths`."""
        for path in paths:
            self._cluster.require_file(path.absolute())

    def reserve(self, owner: object) -> None:
        """Do nothing: each task has its own worker process, so no model stays loaded."""

    def call(
        self, model: ModelHandle, gpu_count: int, function: Callable[..., T], *arguments: Any
    ) -> T:
        """Return `function(*arguments)`, run as a Ray task that reserves `gpu_count` GPUs.

        The node first fetches `model`, and the first argument gets the path of the node's copy.
        """
        task_ref = self._submit_task(
            self._ray_node.call_with_model, gpu_count, model, function, *arguments
        )
        result: T = self._connection.wait_for_result(task_ref)
        return result

    def evaluate(self, model: ModelHandle, job: Job) -> Generator[JobEvent]:
        """Run `job` as a Ray task, yielding progress floats and a (key, BlockResult) per block.

        The task sends these events to a queue on the driver, which is polled. If the task fails,
        its error is raised after the queued events have been yielded.
        """
        with self._connection.acquire_ray() as ray:
            on_driver = build_node_affinity_options(ray.get_runtime_context().get_node_id())
            event_queue = ray.remote(self._ray_node.EventQueue).options(**on_driver).remote()
        gpu_count = len(job.settings.devices)
        task_ref = self._submit_task(
            self._ray_node.evaluate_job, gpu_count, model, job, event_queue
        )
        is_finished = False
        while not is_finished:
            is_finished = self._connection.poll_task(task_ref)  # first, so that no event is missed
            with self._connection.acquire_ray():
                events_ref = event_queue.drain_events.remote()
            yield from self._connection.wait_for_result(events_ref)
        self._connection.wait_for_result(task_ref)  # raises the task's error, if any

    def close(self) -> None:
        """Disconnect from Ray, and under --ray local stop it."""
        self._connection.close()

    def _submit_task(
        self, node_function: Callable[..., Any], gpu_count: int, model: ModelHandle, *arguments: Any
    ) -> Any:
        """Start `node_function(model.locator, keep_models, *arguments)`, and return its ObjectRef.

        The task reserves `gpu_count` GPUs, but at least one, or on a CPU cluster `threads` CPUs.
        Ray retries it if its worker process is killed.
        """
        if self._cluster.has_gpus:
            # Even a CPU-only task reserves a GPU, so that it runs on a node that was checked.
            resources = {"num_gpus": max(gpu_count, 1), "num_cpus": 0}
        else:
            resources = {"num_cpus": self.threads}
        with self._connection.acquire_ray() as ray:
            task = ray.remote(node_function).options(
                max_retries=_MAX_TASK_RETRIES, retry_exceptions=[WorkerKilledError], **resources
            )
            return task.remote(model.locator, self._keep_models, *arguments)
