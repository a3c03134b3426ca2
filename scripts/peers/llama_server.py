"""Time llama-server. Each slot gets consecutive prompts, so that its prefix cache hits."""

import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
import httpx2

from peers.workload import PeerConfig, PeerResult, TaskWorkload, TokenIds

_HOST = "127.0.0.1"
_POLL_INTERVAL_SECONDS = 0.05
# An equal bias on every answer keeps their order, and is the cheapest way to exclude other tokens.
_ANSWER_LOGIT_BIAS = 100


def time_workload(
    programs_directory: Path, config: PeerConfig, workload: TaskWorkload, slot_count: int
) -> PeerResult:
    """Start a server with `slot_count` slots, and time it on all prompts of `workload`."""
    answer_tokens = workload.first_answer_tokens
    parameters = {
        "n_predict": 1,
        "logit_bias": [[token, _ANSWER_LOGIT_BIAS] for token in answer_tokens],
        "return_tokens": True,
        "response_fields": ["tokens"],
    }

    def predict_slot_labels(prompts: list[TokenIds], slot_index: int) -> list[int]:
        """Return the labels of the contiguous range of `prompts` that belongs to one slot."""
        start = slot_index * len(prompts) // slot_count
        stop = (slot_index + 1) * len(prompts) // slot_count
        completions = (
            request_greedy_completion(client, prompt, id_slot=slot_index, **parameters)
            for prompt in prompts[start:stop]
        )
        return [answer_tokens.index(completion["tokens"][0]) for completion in completions]

    def predict_labels(prompts: list[TokenIds]) -> list[int]:
        """Return the label of each prompt, running all slots concurrently."""
        labels_by_slot = pool.map(partial(predict_slot_labels, prompts), range(slot_count))
        return [label for labels in labels_by_slot for label in labels]

    with (
        start_server(programs_directory, config, slot_count) as client,
        ThreadPoolExecutor(slot_count) as pool,
    ):
        return workload.time_predictions(predict_labels)


def request_greedy_completion(client: httpx2.Client, prompt: TokenIds, **parameters: object) -> Any:
    """Post `prompt` and `parameters` to /completion with greedy sampling, and return the JSON."""
    body = {"prompt": prompt, "samplers": ["top_k"], "top_k": 1, **parameters}
    return client.post("/completion", json=body).raise_for_status().json()


@contextmanager
def start_server(
    programs_directory: Path, config: PeerConfig, slot_count: int
) -> Iterator[httpx2.Client]:
    """Start llama-server on a free port, yield a client once it is ready, and kill it on exit."""
    executable = programs_directory / "llama-server"
    port = _find_free_port()
    command = [
        str(executable),
        *config.llama_cpp_options,
        *("--port", str(port)),
        *("-np", str(slot_count)),
        *("-c", str(slot_count * (config.max_sequence_tokens + 1))),
        # Saving slots to RAM only costs time here: no slot returns to an earlier prompt.
        *("--cache-ram", "0"),
        "--log-disable",
    ]
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
        httpx2.Client(
            base_url=f"http://{_HOST}:{port}", timeout=None, trust_env=False, limits=httpx2.Limits()
        ) as client,
    ):
        try:
            while not _is_server_ready(client):
                if process.poll() is not None:
                    raise click.ClickException(
                        f"{executable} exited with code {process.returncode} while starting. "
                        f"Try a value of --slots below {slot_count}."
                    )
                time.sleep(_POLL_INTERVAL_SECONDS)
            yield client
        finally:
            process.kill()


def _find_free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _is_server_ready(client: httpx2.Client) -> bool:
    """Return whether the server accepts connections and has loaded its model."""
    try:
        return client.get("/health").is_success
    except httpx2.TransportError:
        return False
