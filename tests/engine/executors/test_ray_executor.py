"""Sweeps on real Ray processes, always in a network namespace that has only loopback."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

# Brings up `lo` (SIOCSIFFLAGS with IFF_UP), signals readiness, and runs until its stdin closes.
NAMESPACE_HOLDER_SCRIPT = (
    "import fcntl, socket, struct, sys\n"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))\n"
    "print(flush=True); sys.stdin.read()"
)
HEAD_PORT = 6399
HEAD_ADDRESS = f"127.0.0.1:{HEAD_PORT}"
GGUF_GLUE_COMMAND = sys.executable, "-m", "gguf_glue"
RAY_COMMAND = sys.executable, "-m", "ray.scripts.scripts"
RAY_OUTPUT_OPTIONS = "--json", "--predictions", "ray.jsonl"
WAIT_TIMEOUT_SECONDS = 120
# As /proc/net/tcp encodes them.
TCP_LISTEN_STATE = "0A"
LOOPBACK_HEX = "0100007F"


class NetworkNamespace:
    """The network namespace of `holder_process`. Every process in it was started by the test."""

    def __init__(self, holder_process):
        self._holder_pid = holder_process.pid
        self._namespace_id = read_namespace_id(holder_process.pid)
        assert self._namespace_id != read_namespace_id(os.getpid())

    def start_process(self, *command, environment=()):
        """Start `command` in the namespace, with the extra variables in `environment`."""
        full_command = ["nsenter", "-t", self._holder_pid, "-n", *command]
        return subprocess.Popen(
            list(map(str, full_command)),
            env=os.environ | dict(environment),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def list_processes(self, command_substring=""):
        """Return the processes, except the holder, whose command line has `command_substring`."""
        processes = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                if (
                    process.pid != self._holder_pid
                    and read_namespace_id(process.pid) == self._namespace_id
                    and command_substring in str(process.cmdline())
                ):
                    processes.append(process)
        return processes

    def list_listening_addresses(self):
        """Return the last 32 bits, in /proc's hex format, of each listening TCP socket's IP."""
        table, _ = self.start_process("cat", "/proc/net/tcp", "/proc/net/tcp6").communicate()
        addresses = set()
        for line in table.splitlines():
            _, local_address, _, state, *_ = line.split()
            if state == TCP_LISTEN_STATE:
                ip_hex, _, _ = local_address.partition(":")
                addresses.add(ip_hex[-8:])
        return addresses


def read_namespace_id(pid):
    """Return the identifier of the network namespace of process `pid`."""
    return Path(f"/proc/{pid}/ns/net").readlink()


@pytest.fixture
def namespace(monkeypatch):
    """A new loopback-only NetworkNamespace. Its processes are killed after the test."""
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)  # so that each core gets a worker
    if not shutil.which("unshare") or subprocess.call(["unshare", "-n", "true"]) != 0:
        pytest.skip("needs permission to create a network namespace")
    command = ["unshare", "-n", sys.executable, "-c", NAMESPACE_HOLDER_SCRIPT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder_process:
        holder_process.stdout.readline()
        network_namespace = NetworkNamespace(holder_process)
        yield network_namespace
        for process in network_namespace.list_processes():
            with contextlib.suppress(psutil.Error):
                process.kill()


@pytest.fixture
def sweep_arguments(tiny_model, glue_data):
    task_options = "--tasks", "rte,wnli", "--data", glue_data, "--shots", 2
    text_options = "--text", "chat", "--text-tokens", 200
    return "sweep", tiny_model, "--quants", "Q8_0,Q4_0", *task_options, *text_options


def wait_until(get_value):
    """Poll `get_value` and return its first truthy result. Fail after WAIT_TIMEOUT_SECONDS."""
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def list_results_files():
    return list(Path("results").glob("*.sqlite"))


def wait_for_engine_process(namespace):
    """Wait until a block is saved, and return an engine process that a Ray task has started."""

    def list_engine_processes():
        ray_workers = namespace.list_processes("ray::evaluate_job")
        return [child for ray_worker in ray_workers for child in ray_worker.children()]

    wait_until(list_results_files)
    return wait_until(list_engine_processes)[0]


def assert_matches_local_executor(cli, sweep_arguments, ray_process):
    """Assert that `ray_process` succeeds with the predictions and comparisons of a local sweep."""
    stdout, stderr = ray_process.communicate(timeout=300)
    assert ray_process.returncode == 0, stderr
    local_summary = cli.get_json(*sweep_arguments, "--out", "local", "--predictions", "local.jsonl")
    assert Path("ray.jsonl").read_bytes() == Path("local.jsonl").read_bytes()
    assert json.loads(stdout)["comparisons"] == local_summary["comparisons"]


@pytest.mark.slow
def test_ray_local_listens_only_on_loopback_and_recovers_from_a_killed_ray_worker(
    namespace, cli, sweep_arguments
):
    process = namespace.start_process(
        *GGUF_GLUE_COMMAND, *sweep_arguments, "--ray", "local", *RAY_OUTPUT_OPTIONS
    )
    wait_for_engine_process(namespace).parent().kill()
    assert namespace.list_processes("gcs_server")[0].environ()["RAY_AUTH_MODE"] == "token"
    assert namespace.list_listening_addresses() == {LOOPBACK_HEX}
    assert_matches_local_executor(cli, sweep_arguments, process)
    wait_until(lambda: not namespace.list_processes())


@pytest.mark.slow
def test_sigint_stops_all_processes_and_local_run_resumes_the_results(
    namespace, cli, sweep_arguments
):
    process = namespace.start_process(*GGUF_GLUE_COMMAND, *sweep_arguments, "--ray", "local")
    wait_for_engine_process(namespace)
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=60)
    assert "Traceback" not in stderr
    wait_until(lambda: not namespace.list_processes())

    interrupted_files = set(list_results_files())
    resumed_runs = cli.get_json(*sweep_arguments)["runs"]
    assert interrupted_files <= {Path(run["results_file"]) for run in resumed_runs}


@pytest.mark.slow
def test_two_nodes_without_shared_output_directory_quantize_their_own_copies(
    namespace, cli, sweep_arguments, tiny_model
):
    environment = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "0" * 64,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    }

    def start_node(*options):
        """Start a one-CPU node in a mount namespace where results/ is empty."""
        hide_results = "unshare", "-m", "sh", "-c", 'mount -t tmpfs none results && exec "$@"', "sh"
        ray_start = "start", "--block", "--num-cpus", 1, "--node-ip-address", "127.0.0.2"
        namespace.start_process(
            *hide_results, *RAY_COMMAND, *ray_start, *options, environment=environment
        )

    def start_driver(*arguments):
        """Start gguf-glue with `arguments` on the cluster."""
        return namespace.start_process(
            *GGUF_GLUE_COMMAND, *arguments, "--ray", HEAD_ADDRESS, environment=environment
        )

    def get_driver_error(*arguments):
        """Return the error message of a gguf-glue command that must fail on the cluster."""
        driver = start_driver(*arguments)
        _, stderr = driver.communicate()
        assert driver.returncode == 1
        return stderr.partition("Error: ")[2]

    Path("results").mkdir()
    start_node("--head", "--port", HEAD_PORT, "--include-dashboard=false")
    wait_until(lambda: namespace.list_processes("raylet/raylet"))
    start_node("--address", HEAD_ADDRESS)
    wait_until(lambda: len(namespace.list_processes("raylet/raylet")) > 1)

    hidden_path = Path(shutil.copy(tiny_model, "results"))
    visibility_error = get_driver_error("run", hidden_path, "--tasks", "demo")
    assert f"cannot see {hidden_path.absolute()}" in visibility_error
    gpu_error = get_driver_error(*sweep_arguments, "--gpu-layers", "all")
    assert "--gpu-layers all" in gpu_error
    assert HEAD_ADDRESS in gpu_error

    process = start_driver(*sweep_arguments, *RAY_OUTPUT_OPTIONS)
    wait_for_engine_process(namespace).kill()
    assert_matches_local_executor(cli, sweep_arguments, process)
    assert list(Path(".cache/gguf-glue/node/models").glob("*Q4_0.gguf"))
