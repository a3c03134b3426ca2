"""Query the installed llama.cpp build for its back ends, its devices and their memory."""

import os
import platform
import re
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass

import llama_cpp

from gguf_glue.common.digests import compute_digest
from gguf_glue.common.file_hashes import hash_file
from gguf_glue.engine.llama.ggml import bind_function, list_library_files
from gguf_glue.engine.llama.log import capture_log
from gguf_glue.engine.offload.planner import Gpu

# Values of ggml's `enum ggml_backend_dev_type`.
_DEVICE_TYPE_CPU = 0
_DEVICE_TYPE_DISCRETE_GPU = 1
_DEVICE_TYPE_INTEGRATED_GPU = 2

_KERNEL_VARIABLE_PATTERN = re.compile(r"GGML_(?!NO_BACKTRACE|.*VISIBLE_DEVICES).*|LLAMA_.*_DISABLE")
_NON_GPU_BACKENDS = {"CPU", "BLAS", "RPC", "ZenDNN"}

_get_backend_count = bind_function("ggml_backend_reg_count", c_size_t)
_get_backend = bind_function("ggml_backend_reg_get", c_void_p, c_size_t)
_get_backend_name = bind_function("ggml_backend_reg_name", c_char_p, c_void_p)
_get_device_count = bind_function("ggml_backend_dev_count", c_size_t)
_get_device = bind_function("ggml_backend_dev_get", c_void_p, c_size_t)
_get_device_by_type = bind_function("ggml_backend_dev_by_type", c_void_p, c_int)
_get_device_by_name = bind_function("ggml_backend_dev_by_name", c_void_p, c_char_p)
_get_device_name = bind_function("ggml_backend_dev_name", c_char_p, c_void_p)
_get_device_description = bind_function("ggml_backend_dev_description", c_char_p, c_void_p)
_get_device_type = bind_function("ggml_backend_dev_type", c_int, c_void_p)
_get_device_backend = bind_function("ggml_backend_dev_backend_reg", c_void_p, c_void_p)
_get_device_memory = bind_function(
    "ggml_backend_dev_memory", None, c_void_p, POINTER(c_size_t), POINTER(c_size_t)
)


@dataclass(frozen=True)
class BuildInfo:
    """The properties of a llama.cpp build and its environment that can affect the logits."""

    backend: str  # the version and the instruction sets, which determine how kernels round
    gpu_backends: tuple[str, ...]  # those compiled in, whether or not they detect a device
    gpus: tuple[str, ...]  # the descriptions of the usable GPUs
    shares_memory: bool = False  # whether the GPUs use system memory
    library_digest: str = ""  # two builds of one version can round differently
    # The (name, value) of each environment variable that selects kernels.
    kernel_variables: tuple[tuple[str, str], ...] = ()


def get_build_info() -> BuildInfo:
    """Return the installed build's properties. Unlike `list_gpus`, it allocates no GPU memory."""
    with capture_log():
        features = llama_cpp.llama_print_system_info().decode().strip(" |")
        backend = f"llama-cpp-python {llama_cpp.__version__}; {features}"
        backend_names = [
            _get_backend_name(_get_backend(index)).decode() for index in range(_get_backend_count())
        ]
        kernel_variables = [
            (name, value)
            for name, value in os.environ.items()
            if _KERNEL_VARIABLE_PATTERN.fullmatch(name)
        ]
        gpu_handles = _list_gpu_handles()
        return BuildInfo(
            backend=backend,
            gpu_backends=tuple(name for name in backend_names if name not in _NON_GPU_BACKENDS),
            gpus=tuple(map(_describe_gpu, gpu_handles)),
            shares_memory=any(b"Apple" in _get_device_description(gpu) for gpu in gpu_handles),
            library_digest=compute_digest(backend, list(map(hash_file, list_library_files()))),
            kernel_variables=tuple(sorted(kernel_variables)),
        )


def list_gpus() -> list[Gpu]:
    """Return the usable GPUs, sorted by their current free memory in descending order."""
    with capture_log():
        gpus = [_query_gpu(handle) for handle in _list_gpu_handles()]
    return sorted(gpus, key=lambda gpu: -gpu.free)


def describe_host() -> str:
    """Return this machine's CPU model, operating system and architecture as one line."""
    cpu_model = _read_description(_get_device_by_type(_DEVICE_TYPE_CPU))
    return f"{cpu_model}, {platform.system()} {platform.machine()}"


def read_free_bytes(gpu: Gpu) -> int:
    """Return the current free memory of `gpu`. `gpu.free` is the value when it was listed."""
    return _query_gpu(get_device_handle(gpu)).free


def get_device_handle(gpu: Gpu) -> int:
    """Return the `ggml_backend_dev_t` pointer of `gpu`."""
    return int(_get_device_by_name(gpu.name.encode()))


def _list_gpu_handles() -> list[int]:
    """Return the device handles of the discrete GPUs, or if there are none, the integrated ones.

    Only one back end's devices are returned, because two back ends would list the same GPU twice.
    """
    handles = [_get_device(index) for index in range(_get_device_count())]
    for device_type in (_DEVICE_TYPE_DISCRETE_GPU, _DEVICE_TYPE_INTEGRATED_GPU):
        gpu_handles = [handle for handle in handles if _get_device_type(handle) == device_type]
        if gpu_handles:
            backend = _get_device_backend(gpu_handles[0])
            return [handle for handle in gpu_handles if _get_device_backend(handle) == backend]
    return []


def _read_description(handle: int) -> str:
    """Return the product name of the device `handle`."""
    description: bytes = _get_device_description(handle)
    return description.decode(errors="replace").strip()


def _describe_gpu(handle: int) -> str:
    """Return the product name and back end of the device `handle`, as in "NVIDIA H100 (CUDA)"."""
    backend_name = _get_backend_name(_get_device_backend(handle)).decode()
    return f"{_read_description(handle)} ({backend_name})"


def _query_gpu(handle: int) -> Gpu:
    """Return the name, description and current memory of the device `handle`."""
    free_bytes = c_size_t()
    total_bytes = c_size_t()
    _get_device_memory(handle, byref(free_bytes), byref(total_bytes))
    return Gpu(
        name=_get_device_name(handle).decode(),
        description=_describe_gpu(handle),
        free=free_bytes.value,
        total=total_bytes.value,
    )
