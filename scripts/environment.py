"""Create the project's virtual environment from the lock file, and run programs in it.

Run it directly to set up without doing anything else. It installs a prebuilt llama.cpp if one works
here, unless --compile is passed or CMAKE_ARGS is set. It needs only the standard library.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import urlopen

PROJECT_ROOT = Path(__file__).resolve().parent.parent
VENV_DIRECTORY = PROJECT_ROOT / ".venv"
VENV_PYTHON = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LOCK_FILE = PROJECT_ROOT / "requirements.lock"

if sys.version_info < (3, 11):  # noqa: UP036 - runs before anything has checked the version
    sys.exit("gguf-glue needs Python 3.11 or later.")
sys.path.insert(0, str(PROJECT_ROOT))

from gguf_glue.install import wheels  # noqa: E402

_COMPILE_FLAG = "--compile"
_REQUEST_TIMEOUT_SECONDS = 5
_STDERR_DESCRIPTOR = 2
_SIGINT_EXIT_CODE = 130
# Loads llama.cpp, and prints the GPUs that it detects.
_PROBE_CODE = (
    "from gguf_glue.engine.llama.devices import get_build_info; "
    "print(*get_build_info().gpus, sep=', ')"
)


class _UnusableWheelError(Exception):
    """A wheel cannot be installed or does not work on this machine. The message is the cause."""


def ensure_environment(*, from_source: bool = False) -> None:
    """Create or update .venv, unless it already matches the lock file and pyproject.toml.

    A llama.cpp that loads is kept, whoever installed it. The exception is that `from_source`
    replaces a prebuilt wheel that this script installed.
    """
    digest_file = VENV_DIRECTORY / "installed.sha256"
    prebuilt_marker = VENV_DIRECTORY / "prebuilt"
    dependency_files = LOCK_FILE.read_bytes() + (PROJECT_ROOT / "pyproject.toml").read_bytes()
    expected_digest = hashlib.sha256(dependency_files).hexdigest()
    is_up_to_date = digest_file.exists() and digest_file.read_text() == expected_digest
    should_replace_wheel = from_source and prebuilt_marker.exists()
    if is_up_to_date and not should_replace_wheel:
        return

    _log_info("Setting up .venv.")
    digest_file.unlink(missing_ok=True)
    venv.create(VENV_DIRECTORY, with_pip=True, symlinks=os.name != "nt")
    _install_locked_packages()
    if should_replace_wheel or not _can_load_llama():
        prebuilt_marker.unlink(missing_ok=True)
        wheel = install_llama(from_source=from_source or bool(os.environ.get("CMAKE_ARGS")))
        if wheel:
            prebuilt_marker.write_text(wheel.name)
    digest_file.write_text(expected_digest)


def run_module(module: str, *arguments: str, cwd: Path | None = None) -> int:
    """Set up .venv, run `python -m module arguments` in it, and return the exit code.

    A --compile in `arguments` applies to the set-up, and is not passed on.
    """
    ensure_environment(from_source=_COMPILE_FLAG in arguments)
    module_arguments = [argument for argument in arguments if argument != _COMPILE_FLAG]
    try:
        return subprocess.call([VENV_PYTHON, "-m", module, *module_arguments], cwd=cwd)
    except KeyboardInterrupt:
        return _SIGINT_EXIT_CODE


def _install_locked_packages() -> None:
    """Install the lock file's packages except llama-cpp-python, then this project as editable."""
    lock_lines = LOCK_FILE.read_text().splitlines()
    requirements = [line for line in lock_lines if not line.startswith(wheels.LLAMA_PACKAGE)]
    requirements_file = VENV_DIRECTORY / "requirements.txt"
    requirements_file.write_text("\n".join(requirements))
    for option, path in (("--requirement", requirements_file), ("--editable", PROJECT_ROOT)):
        if not _try_pip_install("--no-deps", option, str(path)):
            sys.exit(
                f"Set-up failed in `pip install {option} {path}`: see pip's message above. "
                "It needs network access."
            )


def install_llama(*, from_source: bool) -> wheels.Wheel | None:
    """Install llama-cpp-python, and return the wheel that was used, or None if it was compiled.

    Unless `from_source` is set, this tries the GPU's wheels and then the CPU's before compiling.
    """
    candidate_wheels = [] if from_source else [*wheels.select_gpu_wheels(), wheels.CPU_WHEEL]
    for wheel in candidate_wheels:
        try:
            devices = _install_wheel(wheel)
        except _UnusableWheelError as error:
            _log_info(f"Skipping the {wheel.name} build of llama.cpp: {error}.")
        except OSError as error:
            _log_info(f"The index of prebuilt wheels cannot be reached ({error}).")
            break
        else:
            _log_info(f"Installed the {wheel.name} build of llama.cpp, for {devices}.")
            return wheel
    _compile_llama()
    return None


def _install_wheel(wheel: wheels.Wheel) -> str:
    """Install `wheel`, check that it works, and return a description of the devices that it uses.

    Raises _UnusableWheelError if it does not work, and OSError if the index cannot be reached.
    """
    if not _is_published(wheel):
        raise _UnusableWheelError(f"the index has no wheel of version {wheels.LLAMA_VERSION}")
    if not _try_pip_install("--force-reinstall", *wheel.pip_arguments):
        raise _UnusableWheelError("pip could not install it on this system")
    needs_runtime = bool(wheel.runtime_requirements) and not _can_load_llama()
    if needs_runtime and not _try_pip_install(*wheel.runtime_requirements):
        requirements = ", ".join(wheel.runtime_requirements)
        raise _UnusableWheelError(f"pip could not install its CUDA libraries ({requirements})")

    probe = _probe_llama()
    if probe.returncode != 0:
        error_line = probe.stderr.partition("GlueError: ")[2].partition("\n")[0]
        cause = error_line or f"exit code {probe.returncode}"
        raise _UnusableWheelError(f"it fails to load ({cause})")
    gpu_descriptions = probe.stdout.strip()
    if wheel.backend and not gpu_descriptions:
        raise _UnusableWheelError("it detects no GPU. Check the driver")
    return gpu_descriptions or "the CPU"


def _is_published(wheel: wheels.Wheel) -> bool:
    """Return whether the index lists the pinned version of `wheel`. pip is far slower to fail."""
    url = f"{wheel.index_url}/{wheels.LLAMA_PACKAGE}/"
    try:
        with urlopen(url, timeout=_REQUEST_TIMEOUT_SECONDS) as response:
            return f"-{wheels.LLAMA_VERSION}-".encode() in response.read()
    except HTTPError:
        return False


def _compile_llama() -> None:
    """Build llama-cpp-python from source with the user's CMAKE_ARGS, and exit if that fails."""
    _log_info("Compiling llama.cpp, which takes minutes.")
    # The vision library is not used, and omitting it shortens the build.
    variables = {"CMAKE_ARGS": f"-DLLAVA_BUILD=OFF {os.environ.get('CMAKE_ARGS', '')}"}
    # Under the default temporary directory, some paths exceed Windows' limit of 260 characters.
    parent_directory = Path.home().anchor if os.name == "nt" else None
    with TemporaryDirectory(dir=parent_directory) as build_directory:
        variables |= dict.fromkeys(("TMP", "TEMP", "TMPDIR"), build_directory)
        arguments = ["--force-reinstall", "--no-deps", wheels.LLAMA_REQUIREMENT]
        if not _try_pip_install(*arguments, extra_env=variables):
            sys.exit(
                f"Set-up failed to compile {wheels.LLAMA_REQUIREMENT}: see pip's message above. "
                "It needs a C++ compiler."
            )


def _probe_llama() -> subprocess.CompletedProcess[str]:
    """Load llama.cpp in a process of the environment, which prints the GPUs that it detects."""
    command = [str(VENV_PYTHON), "-c", _PROBE_CODE]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def _can_load_llama() -> bool:
    return _probe_llama().returncode == 0


def _try_pip_install(*arguments: str, extra_env: dict[str, str] | None = None) -> bool:
    """Run `pip install arguments` in the environment, and return whether it succeeded."""
    command = [str(VENV_PYTHON), "-m", "pip", "install", "--quiet", *arguments]
    env = os.environ | (extra_env or {})
    return subprocess.call(command, env=env, stdout=_STDERR_DESCRIPTOR) == 0


def _log_info(message: str) -> None:
    """Print `message` to stderr."""
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    if sys.argv[1:] not in ([], [_COMPILE_FLAG]):
        sys.exit(__doc__)
    ensure_environment(from_source=_COMPILE_FLAG in sys.argv)
