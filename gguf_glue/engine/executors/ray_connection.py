"""Start a loopback-only Ray instance or join a cluster, and share the connection among threads."""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from time import sleep
from typing import Any

from gguf_glue.errors import GlueError, ResourceError

LOCAL_ADDRESS = "local"

_POLL_INTERVAL_SECONDS = 0.1
_MAX_CAUSE_LENGTH = 300
_LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
_COMMON_ENVIRONMENT = {
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # otherwise Ray uploads the project directory
    "RAY_gcs_server_request_timeout_seconds": "10",
    "RAY_py_gcs_connect_timeout_s": "5",
    "RAY_NUM_REDIS_GET_RETRIES": "2",
}
_LOOPBACK_ONLY_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # otherwise Ray swaps 127.0.0.1 for the host's IP
    "RAY_AUTH_MODE": "token",
    # Ray queries cloud metadata servers even with usage stats off. An invalid proxy blocks that.
    **dict.fromkeys(("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"), "none://"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), ""),
}


class RayConnection:
    """A thread-safe connection to Ray. Close it when done."""

    def __init__(self, address: str, local_cpu_count: int, local_gpu_count: int) -> None:
        """Connect to `address`. For LOCAL_ADDRESS, first start Ray with the given resources.

        Standard output is redirected to standard error until `close`. Raises GlueError if Ray is
        not installed or the connection fails.
        """
        if not find_spec("ray"):
            raise GlueError("--ray needs Ray. Install it with: pip install ray")
        self._ray = _initialize_ray(address, local_cpu_count, local_gpu_count)
        self._lock = Lock()
        self._is_closed = False
        self._cleanup = ExitStack()
        # Ray prints to standard output when a worker dies, which would corrupt --json output.
        self._cleanup.enter_context(redirect_stdout(sys.stderr))
        self._cleanup.callback(self._ray.shutdown)

    def close(self) -> None:
        """Disconnect, stop Ray if this connection started it, and restore standard output."""
        with self._lock:
            self._is_closed = True
            self._cleanup.close()

    @contextmanager
    def acquire_ray(self) -> Iterator[Any]:
        """Yield the `ray` module under a lock. Raise ResourceError if the connection is closed.

        Ray can crash if one thread uses it while another shuts it down.
        """
        with self._lock:
            if self._is_closed:
                raise ResourceError("The run was stopped.")
            yield self._ray

    def poll_task(self, object_ref: Any) -> bool:
        """Sleep for one poll interval, then return whether the task of `object_ref` is finished."""
        sleep(_POLL_INTERVAL_SECONDS)
        with self.acquire_ray() as ray:
            finished_refs, _ = ray.wait([object_ref], timeout=0)
            return bool(finished_refs)

    def wait_for_result(self, object_ref: Any) -> Any:
        """Return the result of the task of `object_ref`, or re-raise the task's exception.

        Blocks until the task ends. Raises ResourceError if Ray loses the task or the connection is
        closed.
        """
        while not self.poll_task(object_ref):
            pass
        with self.acquire_ray() as ray:
            try:
                return ray.get(object_ref)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:
                cause = str(error).strip().partition("\n")[0]
                raise ResourceError(
                    f"A Ray task was lost ({cause}). Repeat the command."
                ) from error


def build_node_affinity_options(node_id: str) -> dict[str, Any]:
    """Return the Ray options that run a task or an actor on `node_id` without reserving a CPU."""
    return {"num_cpus": 0, "label_selector": {"ray.io/node-id": node_id}}


def _initialize_ray(address: str, local_cpu_count: int, local_gpu_count: int) -> Any:
    """Import the `ray` module, connect it to `address`, and return it.

    For LOCAL_ADDRESS, this starts a loopback-only, token-authenticated instance with
    `local_cpu_count` CPUs and `local_gpu_count` GPUs. Raises GlueError if Ray is already connected,
    cannot be restricted to loopback, or cannot be reached.
    """
    is_local = address == LOCAL_ADDRESS
    environment = dict(_COMMON_ENVIRONMENT)
    init_options: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    if is_local:
        environment.update(_LOOPBACK_ONLY_ENVIRONMENT, RAY_AUTH_TOKEN=_get_auth_token())
        init_options.update(
            num_cpus=local_cpu_count, num_gpus=local_gpu_count, include_dashboard=False
        )

    with _patch_environment(environment):
        ray: Any = import_module("ray")  # reads some of the variables on import
        if ray.is_initialized():
            raise GlueError("This program is already connected to Ray. Call ray.shutdown() first.")
        if is_local and ray.util.get_node_ip_address() not in _LOOPBACK_ADDRESSES:
            raise GlueError(
                "--ray local cannot restrict Ray to loopback, because Ray was already imported. "
                "Import it later, or start a cluster yourself and pass its address."
            )
        try:
            ray.init(address, **init_options)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            cause = " ".join(str(error).split())[:_MAX_CAUSE_LENGTH].rstrip(".")
            raise GlueError(
                f"Could not reach Ray at {address} ({cause}). Pass the address that "
                "`ray start --head` printed, or use --ray local."
            ) from error
    return ray


@cache
def _get_auth_token() -> str:
    """Return this process's random token. It is cached, because Ray reads it once per process."""
    return secrets.token_hex(32)


@contextmanager
def _patch_environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment `variables` within the `with` block, and then restore the environment.

    The processes that Ray starts inherit them, but the driver's own downloads must not use them.
    """
    original_environment = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original_environment)
