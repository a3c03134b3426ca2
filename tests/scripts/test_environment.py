"""Set-up with real pip, in a temporary environment, against a local index of stub wheels.

Importing a stub wheel prints the GPUs that the real build would detect.
"""

import os
import socket
import subprocess
import sys
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from unittest.mock import Mock

import environment
import pytest
from mock_executables import write_executable

from gguf_glue.install import wheels

CUDA_STUB_CODE = "import nvidia_cublas, nvidia_cuda_runtime; print('Test GPU')"


def write_wheel(directory, name, version, module_code, tag="py3-none-any"):
    """Write a wheel that holds one module, `name`, into `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    dist_info = f"{name}-{version}.dist-info"
    contents_by_path = {
        f"{name}.py": module_code,
        f"{dist_info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{dist_info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{dist_info}/RECORD": "",
    }
    with zipfile.ZipFile(directory / f"{name}-{version}-{tag}.whl", "w") as archive:
        for path, contents in contents_by_path.items():
            archive.writestr(path, contents)


def add_llama_stub(wheel_name, module_code, version=wheels.LLAMA_VERSION, **wheel_options):
    """Add a stub of llama-cpp-python to the local index, as the variant `wheel_name`."""
    directory = Path("index", wheel_name, wheels.LLAMA_PACKAGE)
    write_wheel(directory, "llama_cpp_python", version, module_code, **wheel_options)


def find_log_line(stderr, wheel_name):
    """Return the only line of `stderr` in which set-up reports on the variant `wheel_name`."""
    (line,) = (line for line in stderr.splitlines() if f"the {wheel_name} build" in line)
    return line


@pytest.fixture(scope="module")
def venv_python(tmp_path_factory):
    directory = tmp_path_factory.mktemp("venv")
    venv.create(directory, with_pip=True, symlinks=True)
    return directory / "bin/python"


@pytest.fixture
def index_url(tmp_path):
    """The URL of a local server for index/, with stubs of NVIDIA's packages in packages/."""
    for name in ("nvidia_cuda_runtime", "nvidia_cublas"):
        write_wheel(tmp_path / "index/packages" / name.replace("_", "-"), name, "13.0.1", "")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def compile_mock(venv_python, index_url, tmp_path, monkeypatch):
    """The mock that replaces compiling. The machine has an NVIDIA GPU and only the local index."""
    write_executable("nvidia-smi", "echo '581.15, 8.6'")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", f"{index_url}/packages")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv(wheels.INDEX_VARIABLE, index_url)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(environment, "VENV_PYTHON", venv_python)
    monkeypatch.setattr(environment, "_PROBE_CODE", "import llama_cpp_python")
    mock = Mock()
    monkeypatch.setattr(environment, "_compile_llama", mock)
    return mock


def test_nvidia_gpu_gets_cuda_wheel_and_its_runtime_packages(compile_mock, capfd):
    add_llama_stub("cu130", CUDA_STUB_CODE)
    add_llama_stub("cpu", "")
    assert environment.install_llama(from_source=False).name == "cu130"
    compile_mock.assert_not_called()
    assert "Test GPU" in find_log_line(capfd.readouterr().err, "cu130")


def test_fallback_to_cpu_wheel_logs_why_each_gpu_wheel_was_skipped(compile_mock, capfd):
    add_llama_stub("cu130", "", tag="py3-none-win_arm64")
    add_llama_stub("cu124", "print('Test GPU')", version="0.3.1")
    add_llama_stub("vulkan", "")
    add_llama_stub("cpu", "")
    assert environment.install_llama(from_source=False) == wheels.CPU_WHEEL
    compile_mock.assert_not_called()
    stderr = capfd.readouterr().err
    assert "pip" in find_log_line(stderr, "cu130")
    assert wheels.LLAMA_VERSION in find_log_line(stderr, "cu124")
    assert "no GPU" in find_log_line(stderr, "vulkan")


def test_compiles_if_no_wheel_loads(compile_mock, capfd):
    add_llama_stub("cu124", "raise OSError")
    add_llama_stub("cpu", "import os; os.abort()")
    assert environment.install_llama(from_source=False) is None
    compile_mock.assert_called_once()
    stderr = capfd.readouterr().err
    assert "nvidia-cublas-cu12==12.4.*" in find_log_line(stderr, "cu124")
    assert "exit code -6" in find_log_line(stderr, "cpu")


def test_compiles_after_first_failed_connection_to_index(compile_mock, capfd, monkeypatch):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        port = non_listening_socket.getsockname()[1]
        monkeypatch.setenv(wheels.INDEX_VARIABLE, f"http://127.0.0.1:{port}")
        assert environment.install_llama(from_source=False) is None
    compile_mock.assert_called_once()
    assert capfd.readouterr().err.count("cannot be reached") == 1


def test_from_source_sends_no_request_to_index(compile_mock, capfd):
    add_llama_stub("cpu", "")
    assert environment.install_llama(from_source=True) is None
    compile_mock.assert_called_once()
    assert "GET" not in capfd.readouterr().err  # the server logs each request


def test_probe_code_runs_against_the_real_package(monkeypatch):
    """The other tests replace this code, and no static check reads it."""
    monkeypatch.setattr(environment, "VENV_PYTHON", sys.executable)
    probe = environment._probe_llama()
    assert probe.returncode == 0, probe.stderr


def test_script_imports_with_only_the_standard_library():
    """-S removes site-packages from the path."""
    command = [sys.executable, "-S", "-c", "import environment"]
    subprocess.run(command, cwd=Path(environment.__file__).parent, check=True)
