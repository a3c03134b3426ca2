"""Select the prebuilt llama-cpp-python wheels that suit this machine.

scripts/environment.py imports this before any dependency is installed, so it may use only the
standard library.
"""

import os
import platform
import subprocess
from pathlib import Path
from shutil import which
from typing import NamedTuple

LLAMA_PACKAGE = "llama-cpp-python"
LLAMA_VERSION = "0.3.38"
LLAMA_REQUIREMENT = f"{LLAMA_PACKAGE}=={LLAMA_VERSION}"
INDEX_VARIABLE = "GGUF_GLUE_WHEEL_INDEX"  # the environment variable that names a mirror

_UPSTREAM_INDEX_URL = "https://abetlen.github.io/llama-cpp-python/whl"
_DRM_DIRECTORY = Path("/sys/class/drm")  # where Linux lists graphics devices
_AMD_PCI_VENDOR_ID = "0x1002"
_NVIDIA_SMI_TIMEOUT_SECONDS = 10
_MAX_CUDA_WHEELS = 2  # to try before Vulkan


class Wheel(NamedTuple):
    """One prebuilt variant of llama-cpp-python."""

    name: str  # its subdirectory in the wheel index, such as cu124
    backend: str | None  # None for the CPU
    runtime_requirements: tuple[
        str, ...
    ] = ()  # packages with the libraries that it does not bundle

    @property
    def index_url(self) -> str:
        """The URL of the package index that serves this variant."""
        base_url = os.environ.get(INDEX_VARIABLE, _UPSTREAM_INDEX_URL)
        return f"{base_url.rstrip('/')}/{self.name}"

    @property
    def pip_arguments(self) -> list[str]:
        """The arguments of `pip install` for this wheel alone, never built from source."""
        return [
            "--no-deps",
            *("--only-binary", LLAMA_PACKAGE),
            *("--index-url", self.index_url),
            LLAMA_REQUIREMENT,
        ]


CPU_WHEEL = Wheel("cpu", backend=None)
_VULKAN_WHEEL = Wheel("vulkan", backend="Vulkan")
_METAL_WHEEL = Wheel("metal", backend="Metal")


class _NvidiaGpu(NamedTuple):
    driver_version: int  # the major version
    compute_capability: float


class _CudaBuild(NamedTuple):
    """A CUDA wheel's oldest supported driver, and the compute capabilities it has kernels for."""

    cuda_version: str
    min_driver_version: int
    min_capability: float
    max_capability: float

    def supports_gpu(self, gpu: _NvidiaGpu) -> bool:
        """Return whether this build runs with the driver and compute capability of `gpu`."""
        return (
            gpu.driver_version >= self.min_driver_version
            and self.min_capability <= gpu.compute_capability <= self.max_capability
        )

    def to_wheel(self) -> Wheel:
        """Return the wheel, with NVIDIA's CUDA runtime and cuBLAS packages as its requirements."""
        major_version = self.cuda_version.partition(".")[0]
        package_suffix = "" if major_version == "13" else f"-cu{major_version}"
        # The minor versions of cuBLAS 11 do not follow CUDA's.
        cublas_version = "11" if major_version == "11" else self.cuda_version
        return Wheel(
            name=f"cu{self.cuda_version.replace('.', '')}",
            backend="CUDA",
            runtime_requirements=(
                f"nvidia-cuda-runtime{package_suffix}=={self.cuda_version}.*",
                f"nvidia-cublas{package_suffix}=={cublas_version}.*",
            ),
        )


_CUDA_BUILDS = (  # newest first
    _CudaBuild("13.0", min_driver_version=580, min_capability=7.5, max_capability=99.0),
    _CudaBuild("12.4", min_driver_version=550, min_capability=6.0, max_capability=99.0),
    _CudaBuild("12.1", min_driver_version=530, min_capability=6.0, max_capability=9.0),
    _CudaBuild("11.8", min_driver_version=520, min_capability=6.0, max_capability=8.9),
)


def select_gpu_wheels() -> list[Wheel]:
    """Return the wheels for this machine's GPUs in order of preference, or [] if none is detected.

    Only the first detected vendor counts: NVIDIA (by running nvidia-smi), Apple silicon, then AMD.
    Vulkan is the fallback for NVIDIA and AMD.
    """
    if nvidia_gpus := _query_nvidia_gpus():
        cuda_wheels = [
            build.to_wheel()
            for build in _CUDA_BUILDS
            if all(build.supports_gpu(gpu) for gpu in nvidia_gpus)
        ]
        return [*cuda_wheels[:_MAX_CUDA_WHEELS], _VULKAN_WHEEL]
    if platform.system() == "Darwin":
        # Unlike platform.machine(), the kernel version contains ARM64 under Rosetta too.
        return [_METAL_WHEEL] if "ARM64" in platform.version() else []
    if _has_amd_gpu():
        rocm_wheel = Wheel("hip-radeon" if os.name == "nt" else "rocm72", backend="ROCm")
        return [rocm_wheel, _VULKAN_WHEEL] if which("hipconfig") else [_VULKAN_WHEEL]
    return []


def _has_amd_gpu() -> bool:
    """Return whether Linux lists an AMD graphics device, or Windows has AMD's HIP runtime."""
    vendor_ids = [path.read_text().strip() for path in _DRM_DIRECTORY.glob("card?/device/vendor")]
    windows_directory = Path(os.environ.get("WINDIR", "/"))
    return _AMD_PCI_VENDOR_ID in vendor_ids or any(windows_directory.glob("System32/amdhip64*.dll"))


def _query_nvidia_gpus() -> list[_NvidiaGpu]:
    """Return the GPUs that nvidia-smi lists, or [] if it is missing, fails or lists none."""
    command = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        output = subprocess.check_output(command, timeout=_NVIDIA_SMI_TIMEOUT_SECONDS)
        gpus = []
        for line in output.splitlines():
            driver_version, compute_capability = line.split(b",")
            gpus.append(_NvidiaGpu(int(driver_version.split(b".")[0]), float(compute_capability)))
    except (OSError, ValueError, subprocess.SubprocessError):
        return []
    return gpus
