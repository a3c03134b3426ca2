"""Simulated GPUs, which exercise llama.cpp's real offload on any machine with a C compiler.

backend.c lists the environment variables that configure them.
"""

import subprocess
import sys
from pathlib import Path

import llama_source

# A new Python process with this directory on its path registers the back end in $GPU_LIBRARY.
SITE_DIRECTORY = Path(__file__).with_name("site")
_BACKEND_SOURCE = Path(__file__).with_name("backend.c")


def build_library(output_directory: Path) -> Path:
    """Compile the simulated back end into `output_directory`, and return the library's path."""
    ggml_directory = llama_source.fetch_source() / "ggml"
    include_flags = [f"-I{ggml_directory / 'include'}", f"-I{ggml_directory / 'src'}"]
    # ggml's symbols stay undefined until the library is loaded.
    platform_flag = "-Wl,-undefined,dynamic_lookup" if sys.platform == "darwin" else "-fPIC"
    library_path = output_directory / "simulated_gpu.so"
    subprocess.run(
        ["cc", "-shared", platform_flag, *include_flags, _BACKEND_SOURCE, "-o", library_path],
        check=True,
    )
    return library_path
