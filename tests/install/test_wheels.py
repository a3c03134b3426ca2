"""The selection of prebuilt wheels for a machine's GPUs."""

from importlib.metadata import requires
from pathlib import Path

import pytest
from mock_executables import write_executable

from gguf_glue.install import wheels


def select_wheel_names():
    return [wheel.name for wheel in wheels.select_gpu_wheels()]


@pytest.mark.parametrize(
    ("nvidia_smi_output", "expected_names"),
    [
        ("580.65.06, 12.0", ["cu130", "cu124", "vulkan"]),
        ("580.65.06, 8.9\\n580.65.06, 6.1", ["cu124", "cu121", "vulkan"]),
        ("535.183.01, 8.6", ["cu121", "cu118", "vulkan"]),
        ("525.60, 5.2", ["vulkan"]),
        ("No devices were found", []),
    ],
)
def test_cuda_wheels_support_the_driver_and_every_gpu(nvidia_smi_output, expected_names):
    write_executable("nvidia-smi", f"printf '{nvidia_smi_output}'")
    assert select_wheel_names() == expected_names


def test_amd_gpu_gets_rocm_wheel_only_if_rocm_is_installed():
    Path("drm/card0/device").mkdir(parents=True)
    Path("drm/card0/device/vendor").write_text("0x1002\n")
    assert select_wheel_names() == ["vulkan"]
    write_executable("hipconfig", "")
    assert select_wheel_names() == ["rocm72", "vulkan"]


def test_apple_silicon_gets_metal_wheel(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.version", lambda: "root:xnu-11215/RELEASE_ARM64_T6020")
    assert select_wheel_names() == ["metal"]


def test_wheel_version_equals_the_pinned_dependency():
    assert f"llama-cpp-python=={wheels.LLAMA_VERSION}" in requires("gguf-glue")
