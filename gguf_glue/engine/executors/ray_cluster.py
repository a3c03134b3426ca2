"""Select the Ray nodes that run tasks, and check that all of them compute the same numbers."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gguf_glue.common.digests import compute_digest
from gguf_glue.engine.executors.ray_connection import RayConnection, build_node_affinity_options
from gguf_glue.engine.llama import devices
from gguf_glue.engine.offload.planner import Gpu
from gguf_glue.errors import GlueError

T = TypeVar("T")

_REQUIRED_PACKAGES = ("gguf-glue", "llama-cpp-python")


class Node(NamedTuple):
    node_id: str
    label: str  # the host name and a short ID, for error messages
    cpu_count: int
    gpu_count: int


class RayCluster:
    """The live nodes that run tasks: those with GPUs if any are usable, or else all with CPUs."""

    def __init__(self, connection: RayConnection, use_gpus: bool) -> None:
        """Query `connection` for the live nodes that have CPUs, and store them in `nodes`.

        If `use_gpus` is true and any of them has a GPU, only those with GPUs are kept.
        """
        self._connection = connection
        with connection.acquire_ray() as ray:
            cpu_nodes = [
                node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")
            ]
        gpu_nodes = [node for node in cpu_nodes if use_gpus and node["Resources"].get("GPU")]
        self.has_gpus = bool(gpu_nodes)
        self.nodes = [_parse_node(node) for node in gpu_nodes or cpu_nodes]

    def require_same_code(self) -> None:
        """Raise if a node's package versions or gguf-glue source differ from the driver's."""

        # Ray pickles a nested function by value, so even a node without gguf-glue can run this.
        def list_installed_packages() -> list[str]:
            """Return "NAME VERSION" for each installed distribution."""
            from importlib.metadata import distributions

            return [f"{dist.name} {dist.version}".replace("_", "-") for dist in distributions()]

        required_packages = [f"{name} {version(name)}" for name in _REQUIRED_PACKAGES]
        for label, node_packages in self._run_on_all_nodes(list_installed_packages).items():
            for package in required_packages:
                if package not in node_packages:
                    raise GlueError(
                        f"The node {label} lacks {package}. Install that version there."
                    )
        driver_digest = compute_source_digest()
        for label, node_digest in self._run_on_all_nodes(compute_source_digest).items():
            if node_digest != driver_digest:
                raise GlueError(
                    f"The source code of gguf-glue on the node {label} differs from this "
                    "machine's. Install the same code there."
                )

    def query_build_info(self) -> devices.BuildInfo:
        """Return the llama.cpp build that all nodes share, with no GPUs listed unless `has_gpus`.

        Raises GlueError if the builds or GPUs differ, or if the build cannot use the nodes' GPUs.
        """
        builds = self._run_in_node_workers(devices.get_build_info)
        _require_uniform_builds(builds, compare_gpus=self.has_gpus)
        build = next(iter(builds.values()))
        if not self.has_gpus:
            return replace(build, gpus=(), gpu_backends=())
        if not build.gpus:
            raise GlueError(
                "The cluster has GPUs, but its llama.cpp build cannot use them. Run `gguf-glue "
                "info` on a node for install instructions, or use --gpu-layers 0."
            )
        return build

    def query_smallest_gpu_set(self) -> list[Gpu]:
        """Return the GPUs of the node with the fewest GPUs, so a plan for them fits every node.

        Of several such nodes, the one that has the GPU with the least free memory is chosen.
        """
        gpus_by_node = self._run_in_node_workers(devices.list_gpus)
        return list(min(gpus_by_node.values(), key=lambda gpus: (len(gpus), gpus[-1].free)))

    def require_file(self, path: Path) -> None:
        """Raise if any node has no file at the absolute `path`."""
        for label, is_file in self._run_on_all_nodes(Path.is_file, path).items():
            if not is_file:
                raise GlueError(
                    f"The node {label} cannot see {path}. Put it at that path on every node, or "
                    "pass the model as a Hugging Face repo."
                )

    def _run_in_node_workers(self, function: Callable[[], T]) -> dict[str, T]:
        """Return the result of `function` in a worker process on each node, by node label."""
        from gguf_glue.engine.executors import ray_node  # imports ray, so it must follow ray.init

        return self._run_on_all_nodes(ray_node.call_in_worker, function)

    def _run_on_all_nodes(self, function: Callable[..., T], *arguments: Any) -> dict[str, T]:
        """Return the result of `function(*arguments)` on each node, by node label."""
        with self._connection.acquire_ray() as ray:
            task = ray.remote(lambda: function(*arguments))
            object_refs = {
                node.label: task.options(**build_node_affinity_options(node.node_id)).remote()
                for node in self.nodes
            }
        return {label: self._connection.wait_for_result(ref) for label, ref in object_refs.items()}


def compute_source_digest() -> str:
    """Return a digest of this package's source, to check that all nodes run the same code."""
    package_directory = Path(__file__).parents[2]
    source_paths = sorted(package_directory.rglob("*.py"), key=Path.as_posix)
    return compute_digest([path.read_text(encoding="utf-8") for path in source_paths])


def _parse_node(node_info: dict[str, Any]) -> Node:
    """Return the Node for one entry of `ray.nodes()`."""
    return Node(
        node_id=node_info["NodeID"],
        label=f"{node_info['NodeName']} ({node_info['NodeID'][:6]})",
        cpu_count=int(node_info["Resources"]["CPU"]),
        gpu_count=int(node_info["Resources"].get("GPU", 0)),
    )


def _require_uniform_builds(builds: dict[str, devices.BuildInfo], *, compare_gpus: bool) -> None:
    """Raise if `builds`, by node label, differ in their libraries or kernel variables.

    With `compare_gpus`, also raise unless every GPU in the cluster is the same model.
    """
    kernel_sets = {(build.library_digest, build.kernel_variables) for build in builds.values()}
    gpu_models = {frozenset(build.gpus) for build in builds.values()}
    has_mixed_gpus = len(gpu_models) > 1 or any(len(models) > 1 for models in gpu_models)
    if len(kernel_sets) > 1 or (compare_gpus and has_mixed_gpus):
        node_descriptions = "; ".join(
            f"{label}: {', '.join(build.gpus) or 'CPU'}, build {build.library_digest[:8]}"
            for label, build in builds.items()
        )
        raise GlueError(
            f"The nodes differ in their GPU or their build of llama.cpp ({node_descriptions}), and "
            "would round differently. Use nodes with one GPU model and one llama-cpp-python wheel."
        )
