"""The engine digest and the memory checks of `Machine`."""

from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from gguf_glue.engine.llama.devices import BuildInfo
from gguf_glue.errors import ResourceError
from gguf_glue.pipeline.machine import Machine
from gguf_glue.records import ModelFile

GIB = 1 << 30


def get_engine_digest():
    with closing(Machine({})) as machine:
        return machine.engine_digest


def test_cublas_compute_type_changes_the_engine_digest(monkeypatch):
    default_digest = get_engine_digest()
    assert get_engine_digest() == default_digest
    monkeypatch.setenv("GGML_CUDA_CUBLAS_COMPUTE_TYPE", "f32")
    assert get_engine_digest() != default_digest


def test_unified_memory_gpu_rejects_weights_above_free_system_memory(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10 * GIB))
    with closing(Machine({})) as machine:
        machine.executor.build_info = BuildInfo("", ("MTL",), ("Apple M2 (MTL)",), True)
        machine.require_system_memory(ModelFile(Path("m"), "", "decoder", {"w": 9 * GIB}))
        with pytest.raises(ResourceError, match=r"15\.00 GiB.*10\.00 GiB"):
            machine.require_system_memory(ModelFile(Path("m"), "", "decoder", {"w": 15 * GIB}))


def test_engine_digest_of_scoring_version_1_equals_that_of_the_previous_release(monkeypatch):
    """Otherwise, a baseline that the release saved would be reported as another back end."""
    monkeypatch.setattr("gguf_glue.common.scoring_version.SCORING_VERSION", 1)
    build_info = SimpleNamespace(library_digest="libraries", kernel_variables=())
    monkeypatch.setattr(Machine, "build_info", build_info)
    assert get_engine_digest() == "5f43958e216395b4"  # computed with that release
