"""The tasks and the actor that run on Ray nodes. Each task starts its own worker process."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

import ray

from gguf_glue.engine.evaluate import Job, evaluate_model
from gguf_glue.engine.executors.base import JobEvent, ModelFetcher
from gguf_glue.engine.worker_process import Worker
from gguf_glue.records import ModelFile

T = TypeVar("T")

_PROGRESS_INTERVAL_SECONDS = 0.5


class EventQueue:
    """A Ray actor that buffers a job's events for the driver.

    It also records the finished blocks, so that a retried job can skip them.
    """

    def __init__(self) -> None:
        self._events: list[JobEvent] = []
        self._finished_block_keys: set[str] = set()

    def put_events(self, events: list[JobEvent]) -> None:
        """Append `events` to the queue, and record the blocks that they finish."""
        self._events += events
        self._finished_block_keys |= {event[0] for event in events if isinstance(event, tuple)}

    def drain_events(self) -> list[JobEvent]:
        """Remove and return all queued events."""
        events = self._events
        self._events = []
        return events

    def get_finished_block_keys(self) -> set[str]:
        """Return the keys of all blocks whose results were ever queued."""
        return self._finished_block_keys


def call_in_worker(function: Callable[[], T]) -> T:
    """Return the result of `function`, run in a new worker process on this node."""
    with closing(_create_worker()) as worker:
        return worker.call("A node", function)


def call_with_model(
    locator: ModelFetcher,
    keep_models: bool,
    function: Callable[..., T],
    file_or_job: ModelFile | Job,
    *arguments: Any,
) -> T:
    """Fetch the model on this node, and return `function(file_or_job, *arguments)` on it.

    The call runs in a new worker process, and the model path in `file_or_job` is replaced with this
    node's. Unless `keep_models`, a new copy of the model is deleted afterwards.
    """
    with (
        closing(_create_worker()) as worker,
        locator.fetch(worker, keep_models=keep_models) as model,
    ):
        if isinstance(file_or_job, Job):
            file_or_job = _replace_model_path(file_or_job, model.path)
        else:
            file_or_job = replace(file_or_job, path=model.path)
        return worker.call(model.path, function, file_or_job, *arguments)


def evaluate_job(locator: ModelFetcher, keep_models: bool, job: Job, event_queue: Any) -> None:
    """Fetch the model on this node, and score the blocks of `job` that are not yet finished.

    Results go to the `EventQueue` actor `event_queue` immediately, and progress in batches. Raises
    ModelError if the model file changes meanwhile. Unless `keep_models`, a new copy of the model is
    deleted afterwards.
    """
    finished_keys = ray.get(event_queue.get_finished_block_keys.remote())
    remaining_blocks = {key: block for key, block in job.blocks.items() if key not in finished_keys}
    with (
        closing(_create_worker()) as worker,
        locator.fetch(worker, keep_models=keep_models) as model,
    ):
        node_job = _replace_model_path(replace(job, blocks=remaining_blocks), model.path)
        pending_events: list[JobEvent] = []
        last_send_time = monotonic()
        for event in worker.stream(model.path, evaluate_model, node_job):
            pending_events.append(event)
            is_block_result = isinstance(event, tuple)
            if is_block_result or monotonic() - last_send_time > _PROGRESS_INTERVAL_SECONDS:
                model.require_unchanged()
                ray.get(event_queue.put_events.remote(pending_events))
                pending_events = []
                last_send_time = monotonic()


def _create_worker() -> Worker:
    """Return a worker whose processes can use only the GPUs that Ray assigned to this task.

    If Ray assigned any, this sets GGML_VK_VISIBLE_DEVICES in the current process's environment.
    """
    # Ray hides the other GPUs from CUDA and ROCm, but not from Vulkan.
    if gpu_ids := ray.get_gpu_ids():
        os.environ["GGML_VK_VISIBLE_DEVICES"] = ",".join(map(str, gpu_ids))
    return Worker()


def _replace_model_path(job: Job, path: Path) -> Job:
    """Return a copy of `job` that loads its model from `path`."""
    return replace(job, model=replace(job.model, path=path))
