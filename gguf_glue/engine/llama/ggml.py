"""Bind the functions of ggml that llama-cpp-python leaves unbound."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llama_cpp._ctypes_extensions import load_shared_library
from llama_cpp.llama_cpp import _base_path, _lib

# A wheel contains copies instead of symbolic links, so loading "libggml.so" would create a second
# instance beside the one that libllama uses. libllama's handle resolves the symbols of its
# dependencies, except on Windows. There a DLL has only one name, so it is safe to load directly.
_LIBRARIES = (
    [load_shared_library(name, _base_path) for name in ("ggml", "ggml-base")]
    if sys.platform == "win32"
    else [_lib]
)
_LIBRARY_NAME_PATTERN = re.compile(r"(lib)?(llama|ggml[\w-]*)\.(so|dylib|dll)")


def list_library_files() -> list[Path]:
    """Return the paths of libllama, ggml and its back ends, without their versioned copies."""
    paths = Path(_base_path).iterdir()
    return sorted(path for path in paths if _LIBRARY_NAME_PATTERN.fullmatch(path.name))


def bind_function(name: str, return_type: Any, *argument_types: Any) -> Callable[..., Any]:
    """Return ggml's C function `name`, declared with the given ctypes types."""
    function: Any = next(library[name] for library in _LIBRARIES if hasattr(library, name))
    function.restype = return_type
    function.argtypes = argument_types
    return function  # type: ignore[no-any-return]
