"""Time `gguf-glue run` as a complete process, for the benchmarks."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from huggingface_hub.constants import HF_HOME

from gguf_glue.records import Run
from gguf_glue.store.reader import read_run


@dataclass(frozen=True)
class TimedRun:
    """A run, and the wall-clock time of the process that produced it."""

    run: Run
    process_seconds: float

    @property
    def scoring_seconds(self) -> float:
        return sum_scoring_seconds(self.run)


def sum_scoring_seconds(run: Run) -> float:
    """Return the time that `run` spent scoring blocks, which excludes start-up and loading."""
    return sum(result.seconds for result in run.results.values())


def time_uncached_run(model_path: Path, run_options: list[str]) -> TimedRun:
    """Run `gguf-glue run MODEL run_options` with no saved results or file hashes, and time it."""
    with TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "gguf_glue", "run", str(model_path), "--json"]
        command += ["--out", output_directory, *run_options]
        # XDG_CACHE_HOME holds the file hashes. HF_HOME keeps the downloaded datasets available.
        env = os.environ | {"XDG_CACHE_HOME": output_directory, "HF_HOME": HF_HOME}
        start_time = perf_counter()
        stdout = subprocess.check_output(command, env=env)
        process_seconds = perf_counter() - start_time
        results_path = Path(json.loads(stdout)["runs"][0]["results_file"])
        return TimedRun(read_run(results_path), process_seconds)
