"""Command-line options and fixtures for all tests."""

import json
import os
import shutil
import subprocess
import sys

import llama_source
import pytest
import simulated_gpu
from click.testing import CliRunner
from fake_glue import write_glue
from hypothesis import HealthCheck, settings
from tiny_models import train_sentencepiece, write_model

from gguf_glue.cli import main
from gguf_glue.engine.worker_process import Worker
from gguf_glue.models import demo_model
from gguf_glue.models.workspace import Workspace

# Property tests try the same examples on every run. Examples share their test's fixtures.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="count a skipped test as failed")
    parser.addoption(
        "--all", action="store_true", help="add the slow tests and those that need torch"
    )
    parser.addoption(
        "--benchmark-directory",
        metavar="DIR",
        help="add the tests on real benchmark data in DIR; see CONTRIBUTING.md",
    )
    parser.addoption(
        "--record-golden", action="store_true", help="write the golden outputs that are missing"
    )


def pytest_configure(config):
    if getattr(config.option, "numprocesses", None):
        # llama.cpp's threads busy-wait, which starves parallel tests. So each xdist worker defaults
        # to one thread, and the threads of a test that asks for more sleep while they wait.
        os.environ.update(LOKY_MAX_CPU_COUNT="1", OMP_WAIT_POLICY="PASSIVE")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "converter" and not config.getoption("--all")) or None


def pytest_collection_modifyitems(config, items):
    def is_selected(item):
        if item.get_closest_marker("slow") and not config.getoption("--all"):
            return False
        needs_benchmarks = "benchmark_directory" in item.fixturenames
        return not needs_benchmarks or bool(config.getoption("--benchmark-directory"))

    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and session.config.getoption("--fail-on-skip"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def benchmark_directory(pytestconfig):
    """Real benchmark data under data/, and lm-evaluation-harness outputs under reference/."""
    return pytestconfig.invocation_params.dir / pytestconfig.getoption("--benchmark-directory")


@pytest.fixture(scope="session")
def llama_cpp_source():
    return llama_source.fetch_source()


@pytest.fixture(scope="session")
def smollm_model(tmp_path_factory):
    """The path of SmolLM2-135M-Instruct in F16, from the demo's converter."""
    directory = tmp_path_factory.mktemp("smollm")
    yield demo_model.ensure_f16_model(Workspace(directory))
    shutil.rmtree(directory)


@pytest.fixture(scope="session")
def sentencepiece():
    return train_sentencepiece()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, sentencepiece):
    """The path of a random-weight F16 Llama with a SentencePiece vocabulary and a chat template."""
    return write_model(tmp_path_factory.mktemp("tiny") / "tiny-F16.gguf", sentencepiece)


@pytest.fixture
def make_model(tmp_path, sentencepiece):
    """A function that writes a tiny model, given any keyword arguments of `write_model`."""

    def write_tiny_model(name="other.gguf", **changes):
        return write_model(tmp_path / name, sentencepiece, **changes)

    return write_tiny_model


@pytest.fixture(scope="session")
def glue_data(tmp_path_factory):
    """A directory for --data, with synthetic rows in the layout of nyu-mll/glue."""
    return write_glue(tmp_path_factory.mktemp("snapshots") / "glue")


@pytest.fixture(autouse=True)
def _isolate_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))  # holds the models' hashes
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))


@pytest.fixture(autouse=True)
def _run_engine_in_process(request, monkeypatch):
    """Skip the worker process, unless the test is marked `processes`, so that patches apply."""

    def stream_in_process(_worker, _subject, generator, *args, **kwargs):
        return generator(*args, **kwargs)

    if not request.node.get_closest_marker("processes"):
        monkeypatch.setattr(Worker, "stream", stream_in_process)


@pytest.fixture(scope="session")
def simulated_gpu_library(tmp_path_factory):
    return simulated_gpu.build_library(tmp_path_factory.mktemp("gpu"))


@pytest.fixture
def simulate_gpus(simulated_gpu_library, monkeypatch, tmp_path):
    """A function that gives new processes one simulated GPU per memory size."""
    monkeypatch.syspath_prepend(simulated_gpu.SITE_DIRECTORY)

    def set_gpu_variables(*memory_sizes, **variables):
        default_variables = {
            "library": simulated_gpu_library,
            "memory": ",".join(map(str, memory_sizes)),
            "usage": tmp_path / "usage",
        }
        for name, value in (default_variables | variables).items():
            monkeypatch.setenv(f"GPU_{name.upper()}", str(value))

    return set_gpu_variables


@pytest.fixture
def start_cli():
    """A function that starts gguf-glue as a shell would, in its own process group."""
    processes = []

    def start_process(*arguments, env=(), **popen_options):
        process = subprocess.Popen(
            [sys.executable, "-m", "gguf_glue", *map(str, arguments)],
            env={**os.environ, **dict(env)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **popen_options,
        )
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


class Cli:
    """Invokes gguf-glue in this process."""

    def __call__(self, *arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    def get_json(self, *arguments):
        """Return the parsed --json output of a command that must succeed."""
        result = self(*arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def get_error(self, *arguments, exit_code=1):
        """Return the message of a command that must fail with one error and no output."""
        result = self(*arguments)
        assert (result.exit_code, result.stdout) == (exit_code, "")
        assert result.stderr.count("Error: ") == 1
        return result.stderr.partition("Error: ")[2]


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture
def decoded_batch_sizes(monkeypatch):
    """A list that receives the token count of each batch that reaches llama.cpp."""
    import llama_cpp

    batch_sizes = []
    original_decode = llama_cpp.llama_decode

    def record_decode(context, batch):
        batch_sizes.append(batch.n_tokens)
        return original_decode(context, batch)

    monkeypatch.setattr(llama_cpp, "llama_decode", record_decode)
    return batch_sizes


@pytest.fixture
def llama_calls(monkeypatch):
    """A call log: "(" starts a batch, ")" waits, "-" removes a sequence, "r" reduces logits."""
    import llama_cpp

    from gguf_glue.engine.llama import context
    from gguf_glue.engine.methods import sparse_kl

    calls = []

    def log_calls(module, function_name, symbol):
        function = getattr(module, function_name)

        def call_and_log(*arguments):
            calls.append(symbol)
            return function(*arguments)

        monkeypatch.setattr(module, function_name, call_and_log)

    log_calls(llama_cpp, "llama_decode", "(")
    log_calls(llama_cpp, "llama_synchronize", ")")
    log_calls(llama_cpp, "llama_memory_seq_rm", "-")
    log_calls(context, "compute_logprobs", "r")
    log_calls(sparse_kl, "summarize_reference_logits", "r")
    return calls
