"""The check that all nodes round alike, on given builds and without Ray processes."""

from dataclasses import replace

import pytest

from gguf_glue.engine.executors.ray_cluster import _require_uniform_builds
from gguf_glue.engine.llama.devices import BuildInfo
from gguf_glue.errors import GlueError

BUILD = BuildInfo(backend="CUDA", gpu_backends=("CUDA",), gpus=("A100",), library_digest="a" * 64)


def test_nodes_may_have_different_numbers_of_one_gpu_model():
    builds = {"one": BUILD, "two": replace(BUILD, gpus=("A100", "A100"))}
    _require_uniform_builds(builds, compare_gpus=True)


@pytest.mark.parametrize(
    "changes", [{"library_digest": "b" * 64}, {"kernel_variables": (("GGML_X", "1"),)}]
)
def test_different_libraries_or_kernel_variables_are_rejected(changes):
    builds = {"node-1": BUILD, "node-2": replace(BUILD, **changes)}
    with pytest.raises(GlueError, match=r"node-1.*node-2"):
        _require_uniform_builds(builds, compare_gpus=False)


@pytest.mark.parametrize("gpus_by_node", [[("A100",), ("H100",)], [("A100", "H100")]])
def test_mixed_gpu_models_are_rejected_only_if_gpus_are_used(gpus_by_node):
    builds = {f"node-{index}": replace(BUILD, gpus=gpus) for index, gpus in enumerate(gpus_by_node)}
    _require_uniform_builds(builds, compare_gpus=False)
    with pytest.raises(GlueError, match=r"A100.*H100"):
        _require_uniform_builds(builds, compare_gpus=True)
