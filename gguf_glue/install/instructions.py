"""Format the commands that install llama-cpp-python, for the user's GPU, shell and installer."""

import os
import platform
import shlex
import sys
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, distribution
from typing import Literal, NamedTuple

from gguf_glue.install.wheels import CPU_WHEEL, LLAMA_PACKAGE, LLAMA_REQUIREMENT, Wheel

Shell = Literal["posix", "powershell", "cmd"]


class _BuildRequirements(NamedTuple):
    cmake_option: str
    prerequisites: str  # what the user must install first, besides a compiler


_BUILD_REQUIREMENTS_BY_BACKEND = {
    "CUDA": _BuildRequirements("GGML_CUDA", "the CUDA Toolkit (check that `nvcc --version` works)"),
    "Metal": _BuildRequirements(
        "GGML_METAL", "Xcode's tools (`xcode-select --install`) and an arm64 Python"
    ),
    "ROCm": _BuildRequirements("GGML_HIP", "ROCm (check that `hipconfig --version` works)"),
    "Vulkan": _BuildRequirements(
        "GGML_VULKAN", "the Vulkan SDK (check that `glslc --version` works)"
    ),
}
# The prefix that sets CMAKE_ARGS for the command that follows it.
_CMAKE_ARGS_TEMPLATES: dict[Shell, str] = {
    "posix": "CMAKE_ARGS=-D{option}=on",
    "powershell": '$env:CMAKE_ARGS = "-D{option}=on";',
    "cmd": 'set "CMAKE_ARGS=-D{option}=on" &&',
}


def format_install_instructions(wheels: list[Wheel]) -> str:
    """Return how to install the first of `wheels`, and how to compile for its back end.

    If `wheels` is empty, return how to compile for each GPU back end of this operating system.
    """
    if wheels:
        compile_instructions = _format_compile_instructions(str(wheels[0].backend))
        return f"{format_wheel_instructions(wheels[0])}\n{compile_instructions}"
    backends = ["Metal"] if platform.system() == "Darwin" else ["CUDA", "ROCm", "Vulkan"]
    return "\n".join(map(_format_compile_instructions, backends))


def format_wheel_instructions(wheel: Wheel = CPU_WHEEL) -> str:
    """Return a heading and the commands that install `wheel` and its runtime requirements."""
    shell = _detect_shell()
    pip_command = _format_pip_command(shell, _detect_installer(), sys.executable)
    lines = [
        f"For a prebuilt {wheel.backend or 'CPU'} build, run:",
        f"  {pip_command} {_join_arguments(wheel.pip_arguments, shell)}",
    ]
    if wheel.runtime_requirements:
        lines.append(f"  {pip_command} {_join_arguments(wheel.runtime_requirements, shell)}")
    return "\n".join(lines)


def _format_compile_instructions(backend: str) -> str:
    """Return the prerequisites and the command for compiling llama-cpp-python with `backend`."""
    is_windows = os.name == "nt"
    compiler = "Visual Studio's C++ build tools" if is_windows else "a C++ compiler"
    long_paths_step = ", turn on Windows' long paths" if is_windows else ""
    prerequisites = _BUILD_REQUIREMENTS_BY_BACKEND[backend].prerequisites
    command = format_compile_command(backend, _detect_shell(), _detect_installer(), sys.executable)
    return (
        f"To compile for {backend}, install {compiler} and {prerequisites}{long_paths_step}, "
        f"then run:\n  {command}"
    )


def format_compile_command(backend: str, shell: Shell, installer: str, python_path: str) -> str:
    """Return a command line for `shell` that builds and installs llama-cpp-python for `backend`.

    It installs into the environment of `python_path`, with uv if `installer` is "uv" and otherwise
    with pip.
    """
    cmake_option = _BUILD_REQUIREMENTS_BY_BACKEND[backend].cmake_option
    assignment = _CMAKE_ARGS_TEMPLATES[shell].format(option=cmake_option)
    pip_command = _format_pip_command(shell, installer, python_path)
    return f"{assignment} {pip_command} --no-deps {LLAMA_REQUIREMENT}"


def _format_pip_command(shell: Shell, installer: str, python_path: str) -> str:
    """Return the pip or uv command, without packages, that reinstalls and bypasses the cache.

    It names `python_path`, so it works whether or not that environment is activated.
    """
    quoted_python = _quote_argument(python_path, shell)
    if installer == "uv":
        return f"uv pip install --python {quoted_python} --reinstall --no-cache"
    call_operator = "& " if shell == "powershell" else ""
    return f"{call_operator}{quoted_python} -m pip install --force-reinstall --no-cache-dir"


def _join_arguments(arguments: Iterable[str], shell: Shell) -> str:
    """Return `arguments` quoted for `shell` and separated by spaces."""
    return " ".join(_quote_argument(argument, shell) for argument in arguments)


def _quote_argument(argument: str, shell: Shell) -> str:
    """Return `argument` quoted for `shell`, or unchanged if it has no special characters."""
    posix_quoted = shlex.quote(argument)
    if shell == "posix" or posix_quoted == argument:
        return posix_quoted
    if shell == "cmd":
        return f'"{argument}"'
    escaped = argument.replace("'", "''")
    return f"'{escaped}'"


def _detect_installer() -> str:
    """Return the name of the tool that installed llama-cpp-python; "pip" if it is not installed.

    Return "" if its metadata names no installer.
    """
    try:
        return (distribution(LLAMA_PACKAGE).read_text("INSTALLER") or "").strip()
    except PackageNotFoundError:
        return "pip"


def _detect_shell() -> Shell:
    """Return the user's shell, inferred from the operating system and environment variables."""
    if os.name != "nt" or "MSYSTEM" in os.environ:  # Git Bash sets MSYSTEM
        return "posix"
    return "cmd" if "PROMPT" in os.environ else "powershell"
