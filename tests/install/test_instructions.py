"""The install instructions that a CPU-only or mismatched llama-cpp-python prints."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from mock_executables import write_executable

from gguf_glue.engine.llama import devices
from gguf_glue.install.instructions import format_compile_command
from gguf_glue.install.wheels import LLAMA_VERSION

WINDOWS_PYTHON = r"C:\a b\py.exe"


@pytest.fixture(autouse=True)
def _simulate_cpu_only_build(monkeypatch):
    monkeypatch.setattr(devices, "get_build_info", lambda: devices.BuildInfo("CPU", (), ()))


@pytest.fixture
def run_arguments(tiny_model, glue_data):
    return "run", tiny_model, "--data", glue_data, "--tasks", "wnli"


def test_with_gpu_every_command_prints_same_instructions_unless_gpu_layers_is_0(cli, run_arguments):
    write_executable("nvidia-smi", "echo '581.15, 8.6'")
    instructions = cli.get_error(*run_arguments, "--gpu-layers", "all").partition("\n")[2]
    assert "/whl/cu130 llama-cpp-python==0.3.38" in instructions
    assert "'nvidia-cublas==13.0.*'" in instructions
    assert f"CMAKE_ARGS=-DGGML_CUDA=on {shlex.quote(sys.executable)} -m pip install" in instructions
    assert "ROCm" not in instructions

    auto_result = cli(*run_arguments)
    assert auto_result.exit_code == 0
    assert auto_result.stderr.count(instructions) == 1
    assert instructions in cli("info").stdout
    assert "CUDA" not in cli(*run_arguments, "--gpu-layers", 0).stderr


def test_without_gpu_auto_is_silent_and_explicit_gpu_layers_lists_every_backend(cli, run_arguments):
    write_executable("nvidia-smi", "echo 'No devices were found'")
    assert "GPU" not in cli(*run_arguments).stderr
    message = cli.get_error(*run_arguments, "--gpu-layers", 3)
    for cmake_option in ("GGML_CUDA", "GGML_HIP", "GGML_VULKAN"):
        assert f"-D{cmake_option}=on" in message


def test_other_llama_version_is_rejected_with_command_that_installs_the_pinned_one(start_cli):
    Path("llama_cpp.py").write_text("__version__ = '0.3.34'")
    process = start_cli("info")
    _, stderr = process.communicate()
    assert process.returncode == 1
    assert stderr.startswith("Error: ")
    assert "0.3.34" in stderr.splitlines()[0]
    assert stderr.strip().endswith(f"llama-cpp-python=={LLAMA_VERSION}")


def test_posix_compile_command_runs_with_special_characters_in_python_path():
    file_name = "it's $a python"
    write_executable(file_name, 'echo "$CMAKE_ARGS $*"')
    command = format_compile_command("Metal", "posix", "pip", f"{os.curdir}/{file_name}")
    assert subprocess.check_output(command, shell=True, text=True) == (
        "-DGGML_METAL=on -m pip install --force-reinstall --no-cache-dir --no-deps "
        "llama-cpp-python==0.3.38\n"
    )


@pytest.mark.parametrize(
    ("shell", "installer", "expected_prefix"),
    [
        (
            "powershell",
            "pip",
            f"""$env:CMAKE_ARGS = "-DGGML_CUDA=on"; & '{WINDOWS_PYTHON}' -m pip""",
        ),
        ("cmd", "pip", f'set "CMAKE_ARGS=-DGGML_CUDA=on" && "{WINDOWS_PYTHON}" -m pip install'),
        (
            "cmd",
            "uv",
            f'set "CMAKE_ARGS=-DGGML_CUDA=on" && uv pip install --python "{WINDOWS_PYTHON}"',
        ),
    ],
)
def test_windows_compile_command_uses_syntax_of_shell_and_installer(
    shell, installer, expected_prefix
):
    command = format_compile_command("CUDA", shell, installer, WINDOWS_PYTHON)
    assert command.startswith(expected_prefix)
