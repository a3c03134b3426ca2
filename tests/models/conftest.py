"""Fixtures for the tests that use a mock hub or an Ollama store."""

import json
import os
import socket
from pathlib import Path
from typing import NamedTuple

import pytest
from mock_hub import MockHub
from ollama_store import add_ollama_model

from gguf_glue.engine.llama.quantize import quantize


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def document(self):
        """The parsed --json output."""
        return json.loads(self.stdout)

    @property
    def model_names(self):
        return [run["model"]["name"] for run in self.document["runs"]]

    @property
    def error_message(self):
        return self.stderr.partition("Error: ")[2]


@pytest.fixture
def mock_hub():
    """A mock hub with no repos."""
    with MockHub() as hub:
        yield hub


@pytest.fixture
def run_with_hub(mock_hub, start_cli, tmp_path, monkeypatch):
    """A function that runs a command with --json against `mock_hub`, or another loopback `port`.

    Each command gets a new process, because huggingface_hub reads HF_ENDPOINT on import.
    """
    for name in list(os.environ):
        if name.startswith("HF_"):
            monkeypatch.delenv(name)

    def run_command(*arguments, port=mock_hub.server_port):
        endpoint = f"http://127.0.0.1:{port}"
        environment = {
            "HF_ENDPOINT": endpoint,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            # `datasets` also contacts other hosts. As the proxy, the mock gets those requests too.
            "http_proxy": endpoint,
            "https_proxy": endpoint,
            "no_proxy": "",
            "NO_PROXY": "",
        }
        process = start_cli(*arguments, "--json", env=environment)
        stdout, stderr = process.communicate(timeout=60)
        return CommandResult(process.returncode, stdout, stderr)

    return run_command


@pytest.fixture
def unserved_socket():
    """A loopback socket that refuses connections, or after `listen()` never answers them."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket


@pytest.fixture
def q4_model(tiny_model):
    """The path of `tiny_model` quantized to Q4_0."""
    path = Path("q4")
    quantize(tiny_model, path, "Q4_0", {}, 1)
    return path


@pytest.fixture
def _ollama_store(tiny_model, q4_model, tmp_path, monkeypatch):
    """Install tiny:1b-fp16 and tiny:latest in Ollama's store, and hide the user's other stores."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    add_ollama_model("tiny:1b-fp16", model=tiny_model)
    add_ollama_model("tiny:latest", model=q4_model)
