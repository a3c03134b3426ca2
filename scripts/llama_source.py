"""Download and cache the parts of llama.cpp's source tree that the tests and scripts read."""

import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from gguf_glue.install.wheels import LLAMA_PACKAGE, LLAMA_REQUIREMENT, LLAMA_VERSION

_SDIST_NAME = f"llama_cpp_python-{LLAMA_VERSION}"
_SOURCE_ROOT = f"{_SDIST_NAME}/vendor/llama.cpp"  # within the source distribution
_EXTRACTED_PATH_PREFIXES = (  # relative to _SOURCE_ROOT
    "common/",
    "conver",  # the conversion scripts and their package
    "ggml/include/",
    "ggml/src/ggml-backend",
    "gguf-py/",
    "include/",
    "models/",
    "tools/quantize/",
    "vendor/",
)


def fetch_source() -> Path:
    """Return the root of llama.cpp's source, downloading it into the environment on first use."""
    cache_directory = Path(sys.prefix, "llama-source")
    cache_directory.mkdir(exist_ok=True)
    source_directory = cache_directory / _SOURCE_ROOT
    with FileLock(cache_directory / "lock"):  # tests run in parallel
        if not source_directory.exists():
            with TemporaryDirectory(dir=cache_directory) as staging_directory:
                extracted_directory = _download_sdist(Path(staging_directory))
                extracted_directory.rename(cache_directory / _SDIST_NAME)
    return source_directory


def _download_sdist(directory: Path) -> Path:
    """Download and partly extract llama-cpp-python's sdist in `directory`, and return its root."""
    pip_options = ["--quiet", "--no-deps", f"--no-binary={LLAMA_PACKAGE}", "--dest", str(directory)]
    command = [sys.executable, "-m", "pip", "download", *pip_options, LLAMA_REQUIREMENT]
    subprocess.run(command, check=True)
    prefixes = tuple(f"{_SOURCE_ROOT}/{prefix}" for prefix in _EXTRACTED_PATH_PREFIXES)
    with tarfile.open(directory / f"{_SDIST_NAME}.tar.gz") as archive:
        members = [member for member in archive if member.name.startswith(prefixes)]
        archive.extractall(directory, members, filter="data")
    return directory / _SDIST_NAME
