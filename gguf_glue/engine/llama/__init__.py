"""The only package that calls llama.cpp: models, contexts, vocabularies, devices and the log.

Importing it loads libllama and checks the version of llama-cpp-python.
"""

import ctypes
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from gguf_glue.errors import GlueError
from gguf_glue.install import instructions, wheels

_CUDA_LIBRARY_NAMES = ("cudart", "cublasLt", "cublas")  # each depends on those before it


def _find_package_directories(package_name: str) -> list[Path]:
    """Return the directories of an installed package without importing it, or [] if absent."""
    spec = find_spec(package_name)
    return list(map(Path, spec.submodule_search_locations or [])) if spec else []


def _preload_cuda_libraries() -> None:
    """Load the libraries of NVIDIA's pip packages, if llama-cpp-python is a CUDA build.

    That build links to them, but they are outside the dynamic loader's search path.
    """
    llama_directories = _find_package_directories("llama_cpp")
    if not any(any(directory.glob("lib/*ggml-cuda*")) for directory in llama_directories):
        return
    for name in _CUDA_LIBRARY_NAMES:
        for directory in _find_package_directories("nvidia"):
            paths = [*directory.glob(f"*/lib/lib{name}.so.*"), *directory.rglob(f"{name}64_*.dll")]
            for path in paths:
                with suppress(OSError):  # a system-wide CUDA toolkit may provide the library
                    ctypes.CDLL(str(path))


try:
    _preload_cuda_libraries()
    import llama_cpp
except (RuntimeError, OSError) as error:
    raise GlueError(
        f"llama.cpp could not be loaded ({error}). A GPU build needs its toolkit's libraries.\n"
        + instructions.format_install_instructions(wheels.select_gpu_wheels())
    ) from error

# The engine fills C structs, whose layout changes between versions.
if llama_cpp.__version__ != wheels.LLAMA_VERSION:
    raise GlueError(
        f"llama-cpp-python {llama_cpp.__version__} is installed, and gguf-glue needs "
        f"{wheels.LLAMA_VERSION}.\n"
        + instructions.format_wheel_instructions(*wheels.select_gpu_wheels()[:1])
    )
