"""The checks that check_gpu.py runs. Each runs gguf-glue as a subprocess on a random model."""

import json
import random
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import random_model
from numpy.typing import NDArray

from gguf_glue.common.formatting import format_bytes
from gguf_glue.defaults import GPU_HEADROOM_BYTES
from gguf_glue.tasks import registry

_SCRIPTS_DIRECTORY = Path(__file__).resolve().parent
# The input files, relative to the work directory.
_MODEL_FILE = "model.gguf"
_DATA_FILE = "rows.jsonl"
_TASK_FILE = "reviews.yaml"

_MAX_LOGPROB_DIFFERENCE = 0.1  # between the GPU and the CPU: about five times the rounding error
_MAX_KV_TYPE_KL = 0.01  # between an F16 and an F32 KV cache
_MIN_PLANNED_MEMORY_FRACTION = 0.9  # that a run must really use
_FIT_CONTEXT_TOKENS = 8192
_FIT_RELATIVE_TOLERANCE = 0.05
_POLL_INTERVAL_SECONDS = 0.02
_STDERR_TAIL_CHARACTERS = 500


class CheckFailedError(Exception):
    """A check's condition is false, or one of its subprocesses failed."""


def _require_condition(condition: bool, message: str) -> str:
    """Return `message` if `condition` is true, and otherwise raise CheckFailedError with it."""
    if not condition:
        raise CheckFailedError(message)
    return message


def _write_random_task(directory: Path, row_count: int) -> None:
    """Write a data file of random sentences with alternating labels, and a task file for it."""
    rng = random.Random(0)
    words = registry.load_filler_text().split()
    lines = []
    for row_index in range(row_count):
        sentence = " ".join(rng.choices(words, k=rng.randint(5, 40)))
        lines.append(json.dumps({"sentence": sentence, "label": row_index % 2}))
    (directory / _DATA_FILE).write_text("\n".join(lines))
    (directory / _TASK_FILE).write_text(f"extends: sst2\ndata: {{file: {_DATA_FILE}}}")


class GpuChecks:
    """Each check returns a summary of its measurements, or raises CheckFailedError.

    A check raises subprocess.TimeoutExpired once the deadline has passed.
    """

    def __init__(
        self,
        work_directory: Path,
        deadline: float,
        programs_directory: Path | None,
        has_real_gpu: bool,
    ) -> None:
        """Write the model and the task to `work_directory`. `deadline` is in time.monotonic()."""
        self._work_directory = work_directory
        self._deadline = deadline
        self._programs_directory = programs_directory
        self._row_count = 3000 if has_real_gpu else 300
        random_model.write_model("1b" if has_real_gpu else "small", work_directory / _MODEL_FILE)
        _write_random_task(work_directory, self._row_count)

    def get_checks_by_title(self) -> dict[str, Callable[[], str]]:
        """Return the checks in the order in which they run, by their titles on the page."""
        return {
            "Full offload matches the CPU": self.check_full_offload,
            "Partial offload matches the CPU": self.check_partial_offload,
            "Automatic offload under --max-vram": self.check_vram_limit,
            "Planned memory": self.check_planned_memory,
            "Memory estimate of --fit": self.check_fit_estimate,
            "Resuming a killed run": self.check_resume_after_kill,
            "Chat and free replies": self.check_generation,
            "Speed": self.run_benchmark,
        }

    def check_full_offload(self) -> str:
        """Check that the log-probabilities with all layers on the GPU match the CPU's."""
        return self._compare_with_cpu("all")

    def check_partial_offload(self) -> str:
        """Check that the log-probabilities with half of the layers on the GPU match the CPU's."""
        layer_count = self._score_task("all")["model"]["layers"]
        return self._compare_with_cpu(layer_count // 2)

    def check_vram_limit(self) -> str:
        """Check that --gpu-layers auto offloads some layers and stays within --max-vram."""
        full_offload_bytes = self._get_planned_gpu_bytes()[0]
        limit_bytes = GPU_HEADROOM_BYTES + full_offload_bytes * 3 // 4
        run = self._score_task("auto", "--max-vram", f"{limit_bytes >> 20}M")
        used_bytes = sum(run["footprint"]["gpu_bytes"])
        offloaded_layers = run["settings"]["gpu_layers"]
        return _require_condition(
            offloaded_layers > 0 and used_bytes <= limit_bytes,
            f"{offloaded_layers} layers in {format_bytes(used_bytes)} "
            f"of {format_bytes(limit_bytes)}",
        )

    def check_planned_memory(self) -> str:
        """Check that a full offload uses about as much GPU memory as `gguf-glue info` plans."""
        planned_bytes = sum(self._get_planned_gpu_bytes())
        used_bytes = sum(self._score_task("all")["footprint"]["gpu_bytes"])
        min_bytes = _MIN_PLANNED_MEMORY_FRACTION * planned_bytes
        max_bytes = planned_bytes + GPU_HEADROOM_BYTES  # the plan omits the driver's scratch pools
        return _require_condition(
            min_bytes <= used_bytes <= max_bytes,
            f"{format_bytes(planned_bytes)} planned, {format_bytes(used_bytes)} used",
        )

    def check_fit_estimate(self) -> str:
        """Check that the memory estimate behind --fit matches what llama.cpp allocates."""
        needs = self._score_task("all", "--out", "all")["footprint"]["needs"]
        index = needs["contexts"].index(_FIT_CONTEXT_TOKENS)
        estimated_bytes = needs["weights"] + needs["kv_cache"][index] + needs["others"][index]
        script = _SCRIPTS_DIRECTORY / "measure_gpu_allocation.py"
        allocated_bytes = int(self._run_python(script, _MODEL_FILE, _FIT_CONTEXT_TOKENS))
        return _require_condition(
            abs(estimated_bytes - allocated_bytes) <= _FIT_RELATIVE_TOLERANCE * allocated_bytes,
            f"{format_bytes(estimated_bytes)} estimated at {_FIT_CONTEXT_TOKENS:,} tokens, "
            f"{format_bytes(allocated_bytes)} allocated",
        )

    def check_resume_after_kill(self) -> str:
        """Check that a run that is killed and resumed predicts exactly as an uninterrupted one."""
        arguments = ["run", _MODEL_FILE, "--tasks", _TASK_FILE, "--shots", "2"]
        self._run_cli(*arguments, "--out", "uninterrupted", "--predictions", "uninterrupted.jsonl")
        saved_block_count = self._kill_after_first_block(arguments, output_directory="killed")
        self._run_cli(*arguments, "--out", "killed", "--predictions", "resumed.jsonl")
        expected = (self._work_directory / "uninterrupted.jsonl").read_bytes()
        actual = (self._work_directory / "resumed.jsonl").read_bytes()
        return _require_condition(
            actual == expected,
            f"killed after {saved_block_count} of its blocks, and its predictions "
            f"{'equal' if actual == expected else 'differ from'} an uninterrupted run's",
        )

    def check_generation(self) -> str:
        """Check that free replies run, and that an F32 KV cache has almost no KL on chat text."""
        summary = self._run_cli(
            *("compare", _MODEL_FILE, f"{_MODEL_FILE}@kv=f32"),
            *("--tasks", _DATA_FILE, "--answers", "number", "--max-tokens", 16, "--limit", 40),
            *("--text", "chat", "--text-tokens", 500),
        )
        kl = summary["comparisons"][0]["text"]["chat"]["kl"]
        return _require_condition(
            kl < _MAX_KV_TYPE_KL, f"a KL of {kl:.5f} between an F16 and an F32 KV cache"
        )

    def run_benchmark(self) -> str:
        """Run benchmark.py on the task, and return its Markdown table after a blank line."""
        arguments: list[object] = [
            *("--model", _MODEL_FILE, "--tasks", _TASK_FILE, "--shots", "all"),
            *("--slots", 32, "--sample", 16, "--peer-examples", self._row_count // 10),
        ]
        if self._programs_directory:
            arguments += ["--programs", self._programs_directory]
        return "\n\n" + self._run_python(_SCRIPTS_DIRECTORY / "benchmark.py", *arguments)

    def _compare_with_cpu(self, gpu_layers: int | str) -> str:
        """Check that --gpu-layers `gpu_layers` offloads, and gives the CPU's log-probabilities."""
        offloaded_layers = self._score_task(gpu_layers)["settings"]["gpu_layers"]
        self._score_task(gpu_layers=0)
        max_difference = np.abs(self._read_logprobs(gpu_layers) - self._read_logprobs(0)).max()
        return _require_condition(
            offloaded_layers > 0 and max_difference < _MAX_LOGPROB_DIFFERENCE,
            f"{offloaded_layers} layers, log-probabilities within {max_difference:.4f}",
        )

    def _score_task(self, gpu_layers: int | str, *extra_options: object) -> Any:
        """Score a few examples with --gpu-layers `gpu_layers`, and return the run's JSON."""
        summary = self._run_cli(
            *("run", _MODEL_FILE, "--tasks", _TASK_FILE),
            *("--limit", 12, "--wordings", 1, "--shots", 2),
            *("--gpu-layers", gpu_layers, "--predictions", f"{gpu_layers}.jsonl"),
            *extra_options,
        )
        return summary["runs"][0]

    def _read_logprobs(self, gpu_layers: int | str) -> NDArray[np.float64]:
        """Return the log-probabilities, a row per example, that `_score_task(gpu_layers)` wrote."""
        lines = (self._work_directory / f"{gpu_layers}.jsonl").read_text().splitlines()
        return np.array([json.loads(line)["logprobs"] for line in lines])

    def _get_planned_gpu_bytes(self) -> list[int]:
        """Return the memory per device in the offload plan that `gguf-glue info` reports."""
        return list(self._run_cli("info", _MODEL_FILE)["models"][0]["gpu_bytes"])

    def _kill_after_first_block(self, arguments: list[str], output_directory: str) -> int:
        """Start gguf-glue, kill it once it has saved a block, and return the saved block count."""
        command = [sys.executable, "-m", "gguf_glue", *arguments, "--out", output_directory]
        with subprocess.Popen(
            command, cwd=self._work_directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            while True:
                block_count = self._count_saved_blocks(output_directory)
                has_exited = process.poll() is not None
                if block_count > 0 or has_exited or time.monotonic() > self._deadline:
                    break
                time.sleep(_POLL_INTERVAL_SECONDS)
            process.kill()
        _require_condition(process.returncode != 0, "the run finished before it could be killed")
        return block_count

    def _count_saved_blocks(self, output_directory: str) -> int:
        """Return the block count of the results file in `output_directory`; 0 until it opens."""
        for path in (self._work_directory / output_directory).glob("*.sqlite"):
            with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as connection:
                return int(connection.execute("SELECT count(*) FROM blocks").fetchone()[0])
        return 0

    def _run_cli(self, *arguments: object) -> Any:
        """Run gguf-glue with `arguments` and --json, and return its parsed output."""
        return json.loads(self._run_python("-m", "gguf_glue", *arguments, "--json"))

    def _run_python(self, *arguments: object) -> str:
        """Run Python in the work directory and return its stdout. A nonzero exit code raises."""
        process = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self._work_directory,
            capture_output=True,
            text=True,
            timeout=self._deadline - time.monotonic(),
        )
        stderr_tail = " ".join(process.stderr.split())[-_STDERR_TAIL_CHARACTERS:]
        _require_condition(process.returncode == 0, stderr_tail)
        return process.stdout
